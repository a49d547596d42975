"""The verdict on a run: what it gave, whether that was worth it, and what to do next."""

import math
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cluster.run.best import read_best
from cluster.run.record import RunRecord, TrialReader
from cluster.run.time_budget import TimeBudget
from cluster.run.trial import Trial
from cluster.spec.settings import show_duration
from cluster.workflows.retraining.summary import model_name
from cluster.workflows.status import RETRAINING
from qa_models.errors import InputError
from qatune.analysis.audit.findings import earlier_peak
from qatune.analysis.audit.next_spec import widened_ranges
from qatune.analysis.audit.recommendation import Recommendation, Situation, recommend
from qatune.analysis.audit.scoreboard import UNTUNED, Score, baseline_scores, winner_score
from qatune.analysis.labels import settings_text, short
from qatune.analysis.stats.effects import effects
from qatune.analysis.stats.evidence import Evidence
from trainables.storage import Location

_MAX_LIST_WIDTH = 88  # of the settings, so that their line fits 100 columns
_READS_HIGH = "Validation chose it, so that score reads high."


@dataclass(frozen=True)
class Verdict:
    """The answers to three questions. As text, it has at most 12 lines."""

    result: list[str]
    worth: list[str]
    next: Recommendation
    scores: list[Score]  # the baselines, and then the winner

    def sections(self) -> dict[str, list[str]]:
        advice = [self.next.reason, *filter(None, [self.next.command])]
        found = {"Result": self.result, "Worth it?": self.worth, "Next": advice}
        return {label: lines for label, lines in found.items() if lines}

    def __str__(self) -> str:
        return "\n".join(
            f"{'' if number else label:<10} {line}"
            for label, lines in self.sections().items()
            for number, line in enumerate(lines)
        )

    __repr__ = __str__


def verdict(
    record: RunRecord, evidence: Evidence, model: tuple[Location, dict[str, Any]] | None = None
) -> Verdict:
    """`model` is the folder and the result of a retraining: by default, those of `RUN/best`."""
    folder, result = model or _present_model(record)
    advice = recommend(_situation(record, evidence, result))
    healthy = (t for t in evidence.trials if t.evaluations and not t.broken)
    trials = (t for t in evidence.trials if t.number == result["trial"]) if result else healthy
    if not (trial := next(trials, None)):
        return Verdict([f"None of the {len(evidence.trials)} trials has a score."], [], advice, [])
    winner = winner_score(evidence, trial, result)
    is_final = result or trial.state == "completed"
    baselines = baseline_scores(evidence, trial, result) if is_final else []
    what = _model_lines(folder, result) if result else _trial_lines(record, evidence, trial)
    config = (result and result["config"]) or trial.config
    named = {
        k: v.rpartition("/")[2] if isinstance(v, str) else v
        for k, v in config.items()
        if v is not None
    }
    settings = settings_text(named, evidence.settings or ["model.name"])
    lines = [what[0], _score_line(evidence, winner, result), _shortened(settings), *what[1:]]
    worth = [_compute_line(evidence, winner), *map(_baseline_line, baselines)]
    if (
        result
        and result["refit_questions"]
        and {e.scored_on for e in baselines} - {winner.scored_on}
    ):
        examples = result["evaluations"][-1]["examples"]
        worth.append(
            f"On validation, it was scored after {examples:,} examples, before its final training."
        )
    if all(each.name == UNTUNED for each in baselines) and is_final:
        worth.append("No default training was completed to compare it with.")
    if keys := _influential(evidence):
        worth.append(_shortened(f"What mattered: {', '.join(keys)}."))
    return Verdict(lines, worth, advice, [*baselines, winner])


def _situation(record: RunRecord, evidence: Evidence, result: dict[str, Any] | None) -> Situation:
    run, budget, retrainings = record.folder, None, []
    with suppress(InputError):  # a damaged file costs only some of the advice
        budget = TimeBudget.read(run)
        retrainings = TrialReader(run / RETRAINING).read([]) if result else []
    return Situation(evidence, _shown(run.location), result, budget, retrainings)


def _present_model(record: RunRecord) -> tuple[Location, dict[str, Any] | None]:
    """There is no result if the search has gone on since the retraining."""
    folder, result = (record.folder / "best").location, read_best(record, "result")
    if not (result and "seeds" in result):
        return folder, None
    if compute := result["compute"]:
        seconds = sum(trial.seconds for trial in record.trials if trial.origin is None)
        is_current = math.isclose(compute["search_seconds"], seconds)
    else:
        winner = record.winner()
        is_current = not winner or any(e["trial"] == winner.number for e in result["candidates"])
    return folder, result if is_current else None


def _trial_lines(record: RunRecord, evidence: Evidence, trial: Trial) -> list[str]:
    if trial.state != "completed":
        return [f"Trial {trial.number} leads {evidence.when(len(trial.evaluations) - 1)}."]
    lines = [f"Trial {trial.number} won.", _READS_HIGH]
    if peak := earlier_peak(evidence, trial):
        lines.append(f"It fell from {peak.f1:.1f} F1 after {peak.examples:,} examples.")
    if (best := record.folder / "best").has("model.json"):
        lines.append(f"A model from earlier in the search is in {_shown(best.location)}")
    return lines


def _model_lines(folder: Location, result: dict[str, Any]) -> list[str]:
    """At most four lines."""
    lines = [f"{model_name(result)}, saved in {_shown(folder)}"]
    if parts := result["no_answer"]:
        answerable, others, never = (
            parts[name]["f1"] for name in ("answerable", "unanswerable", "always_abstaining")
        )
        lines.append(
            f"Answerable {answerable:.1f}, unanswerable {others:.1f}; never answering {never:.1f}."
        )
    if result["scored_on"] == "validation":
        count = result["refit_questions"]
        before = (
            f"Validation chose it, and that was before its training on all {count or 0:,} labels."
        )
        lines.append(before if count else _READS_HIGH)
    if result["best_f1"] is not None:
        lines.append(f"The run's best model stays, with {result['best_f1']:.1f} F1 on validation.")
    return lines


def _score_line(evidence: Evidence, winner: Score, result: dict[str, Any] | None) -> str:
    low, high = winner.interval or (0, 100)
    rule = result[f"{winner.scored_on}_rule"] if result else evidence.info.rule
    seeds = f", mean of {len(result['seeds'])} seeds" if result and result["spread"] else ""
    return (
        f"{winner.f1:.1f} F1 ({low:.1f} to {high:.1f}) on {winner.scored_on}{seeds}, "
        f"by the rules of {rule}."
    )


def _compute_line(evidence: Evidence, winner: Score) -> str:
    own = [trial for trial in evidence.trials if trial.origin is None]
    broken = f" ({count} broke)" if (count := sum(trial.broken for trial in own)) else ""
    searching = sum(trial.seconds for trial in own)
    text = (
        f"Compute: {show_duration(searching)} in {len(own):,} trial{'s' * (len(own) != 1)}{broken}"
    )
    retraining = (winner.seconds or 0) - searching
    return text + (f", and {show_duration(retraining)} of retraining." if retraining >= 1 else ".")


def _baseline_line(baseline: Score) -> str:
    cost = f", {show_duration(baseline.seconds)}" if baseline.seconds else ""
    scores = f"({baseline.f1:.1f} on {baseline.scored_on}{cost})"
    if baseline.verdict == "same" or baseline.gain is None:
        return f"No: it is {baseline.name} {scores}."
    leads = {"real": "Yes: ", "worse": "No, worse: ", "noise": "Within noise: "}
    leads["unknown"] = "Probably: " if baseline.gain > 0 else "Probably worse: "
    ends = " ({:+.1f} to {:+.1f})".format(*baseline.interval) if baseline.interval else ""
    lead = leads.get(baseline.verdict, "")
    return f"{lead}{baseline.gain:+.1f} F1{ends} over {baseline.name} {scores}."


def _influential(evidence: Evidence) -> list[str]:
    found = effects(evidence, evidence.rung).values()
    notes = {each.key: "" for each in found if each.matters}
    notes |= {each.key: " (early on)" for each in found if each.verdict == "mattered early"}
    for edge, _ in widened_ranges(evidence):
        notes[edge.key] = f" (best at the {'top' if edge.high else 'bottom'} of its range)"
    return [short(key) + note for key, note in notes.items()]


def _shown(location: Location) -> str:
    """A path below the working folder is relative, as it was most likely typed."""
    if isinstance(location, Path) and location.is_relative_to(Path.cwd()):
        relative = str(location.relative_to(Path.cwd()))
        return f"./{relative}" if relative.startswith(("-", "~")) else relative
    return str(location)


def _shortened(text: str) -> str:
    return (
        text
        if len(text) <= _MAX_LIST_WIDTH
        else textwrap.shorten(text, _MAX_LIST_WIDTH, placeholder=" ...")
    )
