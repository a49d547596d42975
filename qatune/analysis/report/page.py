"""Putting the report together."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from cluster.run.record import RunRecord
from cluster.spec.settings import show_duration
from cluster.text import printable
from cluster.workflows.retraining.verdicts import retraining_sentences
from qatune.analysis import audit, views
from qatune.analysis.evidence import Evidence
from qatune.analysis.report import charts
from qatune.analysis.retrained import read_best
from qatune.analysis.suggesting import next_spec
from search_spaces.loading import dump

_HEALTH_CURVES = 4  # of the best trials, and as many of those that broke
_FEWEST_FOR_SETTINGS = 20


def report_html(record: RunRecord) -> str:
    evidence = Evidence(record.info, record.info.ranked(record.trials))
    importance = views.importance(evidence, None)
    rung = evidence.usual_rung(_FEWEST_FOR_SETTINGS)
    sound = [trial for trial in evidence.trials if not trial.broken][:_HEALTH_CURVES]
    broken = [trial for trial in evidence.trials if trial.broken][:_HEALTH_CURVES]
    histories = [(trial, history) for trial in sound + broken if (history := record.history(trial))]
    result, breakdown = (read_best(record.folder, stem) for stem in ("result", "breakdown"))
    scored, by_importance = bool(evidence.field(0)), [row["setting"] for row in importance.rows]

    shown: dict[str, list[charts.Chart]] = {"health": charts.health(histories) if histories else []}
    if scored:
        shown["progress"] = [charts.best_so_far(evidence), charts.learning_curves(evidence)]
    if scored and record.info.searched:
        shown["parallel"] = [charts.parallel_coordinates(evidence, rung)]
        shown["slices"] = charts.slices(evidence, rung)
        shown["heat"] = charts.heat_maps(evidence, rung, by_importance)
    if any(spell.node for trial in evidence.trials for spell in trial.spells):
        shown["timeline"] = [charts.timeline(evidence)]
    if breakdown:
        shown["groups"] = [charts.scores_by_group(*item) for item in breakdown["groups"].items()]

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return templates.get_template("page.html").render(
        info=record.info,
        trial_count=len(record.trials),
        duration=show_duration(record.info.seconds),
        findings=audit.findings(evidence),
        retrained=retraining_sentences(result) if result and "seeds" in result else [],
        samples=[each | {"parts": _marked(each)} for each in (breakdown or {}).get("samples", [])],
        charts=shown,
        where=evidence.where(rung),
        importance=importance,
        funnel=views.funnel(evidence),
        failures=views.failures(evidence),
        trials=views.leaderboard(evidence, None),
        next_spec=dump(next_spec(evidence, str(record.folder))),
        plotly=get_plotlyjs(),
    )


def _marked(sample: dict[str, Any]) -> list[tuple[str, str]]:
    """The context in parts, each with the names of the spans that cover it."""
    context, spans = sample["context"], sample["spans"]
    cuts = sorted({0, len(context), *(edge for span in spans.values() for edge in span)})
    return [
        (context[start:end], " ".join(name for name, (a, b) in spans.items() if a <= start < b))
        for start, end in pairwise(cuts)
    ]
