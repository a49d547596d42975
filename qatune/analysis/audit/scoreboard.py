"""The winner's score beside those of the untuned model and of one default training."""

import math
from dataclasses import dataclass
from typing import Any

from cluster.run.paired import Mean, is_clearly_better, paired_gap
from cluster.run.trial import Trial
from cluster.workflows.retraining.bootstrap import widened_at_ends
from qatune.analysis.stats.evidence import Evidence
from trainables.state import question_scores

UNTUNED = "the untuned model"
_DEFAULT = "one default training"


@dataclass(frozen=True)
class Score:
    name: str
    f1: float
    scored_on: str  # "test" or "validation"
    seconds: float | None = None  # of compute, if that is known
    interval: list[float] | None = None  # 95%; for a baseline, of the gain
    gain: float | None = None  # for a baseline: the winner's F1 on the same questions, less its own
    # For a baseline, as in a retraining's result: real, noise, worse, unknown or same.
    verdict: str = ""


def is_comparable(evidence: Evidence, result: dict[str, Any]) -> bool:
    """Whether the retraining was validated on the search's questions."""
    digest = evidence.info.data.get("validation_digest")
    return result.get("validation_digest", digest) == digest


def winner_score(evidence: Evidence, trial: Trial, result: dict[str, Any] | None) -> Score:
    """Its compute is that of the whole search and the retraining."""
    seconds = sum(each.seconds for each in evidence.trials if each.origin is None)
    if result:
        seconds += (result["compute"] or {}).get("retraining_seconds", result["seconds"])
        where = result["scored_on"]
        return Score("the model", result[where]["f1"], where, seconds, result["interval"]["f1"])
    f1, scores = trial.evaluations[-1].f1, question_scores.unpack(trial.question_f1)
    # A question's F1 is mostly 0 or 100, so the binomial error is close, and never too small.
    questions = evidence.info.data["validation_questions"]
    binomial = Mean(f1, math.sqrt(max(0, f1 * (100 - f1)) / questions))
    ends = (Mean.of(scores, f1) if len(scores) > 1 else binomial).interval
    return Score(
        f"trial {trial.number}", f1, "validation", seconds, widened_at_ends(ends, questions)
    )


def baseline_scores(evidence: Evidence, trial: Trial, result: dict[str, Any] | None) -> list[Score]:
    """Those that the retraining scored, and otherwise the search's own, on validation."""
    found = _of_search(evidence, trial, result)
    for each in result["baselines"] if result else ():
        assert result
        role, where = "untuned" if each["against"] == "untuned" else "default", result["scored_on"]
        name = UNTUNED if role == "untuned" else _name(evidence, each["against"] == "reference")
        if each["verdict"] == "same":
            found[role] = Score(name, result[where]["f1"], where, result["seconds"], verdict="same")
        elif "gain" in each:
            seconds = 0 if role == "untuned" else each.get("seconds")
            compared = each["interval"], each["gain"], each["verdict"]
            found[role] = Score(name, each["f1"], where, seconds, *compared)
    return [found[role] for role in ("untuned", "default") if role in found]


def _of_search(evidence: Evidence, trial: Trial, result: dict[str, Any] | None) -> dict[str, Score]:
    info, found = evidence.info, {}
    if result and not is_comparable(evidence, result):
        return {}
    f1 = result["validation"]["f1"] if result else trial.evaluations[-1].f1
    start = trial.config.get("train.init_from") or trial.config.get("model.encoder")
    if untuned := info.untuned.get(start or ""):
        found["untuned"] = Score(UNTUNED, untuned.f1, "validation", 0, gain=f1 - untuned.f1)
    complete = [each for each in evidence.trials if each.state == "completed"]
    defaults = [*filter(info.is_reference, complete), *(t for t in complete if t.recipe)]
    for default in defaults[:1]:
        theirs, gap = default.evaluations[-1].f1, None if result else paired_gap(trial, default)
        name = _name(evidence, True) if info.is_reference(default) else "the model's recipe"
        if result and result["evaluations"][-1]["examples"] != default.evaluations[-1].examples:
            name += " at a trial's length"
        verdict = "same" if default is trial and f1 == theirs else ""
        if gap and not verdict:  # the winner is the best of several, on these very questions
            is_clear = is_clearly_better([trial], [default], max(1, len(complete) - 1))
            verdict = "unknown" if is_clear else "noise"
        compared = gap.interval if gap else None, f1 - theirs, verdict
        found["default"] = Score(name, theirs, "validation", default.seconds, *compared)
    return found


def _name(evidence: Evidence, is_reference: bool) -> str:
    is_users = is_reference and evidence.info.spec["search"]["reference"]
    return "the reference" if is_users else _DEFAULT
