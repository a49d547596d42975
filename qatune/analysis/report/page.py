"""Render the HTML report from its charts, tables and findings."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from cluster.run.best import read_best
from cluster.run.record import RunRecord
from cluster.spec.settings import show_duration
from cluster.text import printable
from qatune.analysis.audit import findings, setting_findings
from qatune.analysis.audit.next_spec import next_spec
from qatune.analysis.audit.verdict import verdict
from qatune.analysis.report import charts, setting_charts
from qatune.analysis.report.traces import Chart
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.tables import views
from search_spaces.yaml_io import dump

_HEALTH_CURVES = 4  # of the best trials, and as many of those that broke


def report_html(record: RunRecord, reload_seconds: float | None = None) -> str:
    """The report of a run. With `reload_seconds`, the page reloads itself at that interval."""
    evidence = Evidence(record.info, record.info.ranked(record.trials))
    healthy = [trial for trial in evidence.trials if not trial.broken][:_HEALTH_CURVES]
    broken = [trial for trial in evidence.trials if trial.broken][:_HEALTH_CURVES]
    histories = [
        (trial, history) for trial in healthy + broken if (history := record.history(trial))
    ]
    breakdown, answers = read_best(record, "breakdown"), verdict(record, evidence)

    shown: dict[str, list[Chart]] = {"health": charts.health(histories) if histories else []}
    if answers.scores[1:]:
        shown["baselines"] = [charts.baselines(answers.scores)]
    if evidence.scored_at(0):
        shown["progress"] = [charts.best_so_far(evidence), charts.learning_curves(evidence)]
    rungs = []
    heat_maps = setting_charts.heat_maps(evidence) if evidence.settings else {}
    for rung, heat in heat_maps.items():
        shown[f"parallel-{rung}"] = [setting_charts.parallel_coordinates(evidence, rung)]
        shown[f"slices-{rung}"], shown[f"heat-{rung}"] = setting_charts.slices(evidence, rung), heat
        shown[f"fronts-{rung}"] = charts.fronts(evidence, rung)
        rungs.append(
            {
                "number": rung,
                "name": evidence.when(rung).capitalize(),
                "scored": f"{len(evidence.scored_at(rung)):,}",
                "importance": views.importance(evidence, rung),
                "answers": list(setting_findings.sentences(evidence, rung)),
            }
        )
    if any(attempt.node for trial in evidence.trials for attempt in trial.spells):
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
        findings=findings.findings(evidence),
        retrained=findings.best_sentences(record),
        verdict=answers,
        samples=[
            each | {"parts": _highlighted_parts(each)}
            for each in (breakdown or {}).get("samples", [])
        ],
        charts=shown,
        rungs=rungs,
        usual_rung=evidence.rung,
        reload_seconds=reload_seconds,
        funnel=views.funnel(evidence),
        failures=views.failures(evidence),
        trials=views.leaderboard(evidence, None),
        next_spec=dump(next_spec(evidence, str(record.folder))),
        plotly=get_plotlyjs(),
    )


def _highlighted_parts(sample: dict[str, Any]) -> list[tuple[str, str]]:
    """The context in parts, each with the names of the spans that cover it."""
    context, spans = sample["context"], sample["spans"]
    cuts = sorted({0, len(context), *(edge for span in spans.values() for edge in span)})
    return [
        (context[start:end], " ".join(name for name, (a, b) in spans.items() if a <= start < b))
        for start, end in pairwise(cuts)
    ]
