"""The winner's score beside those of the untuned model and of one default training."""

import math
from dataclasses import dataclass
from typing import Any

from cluster.run.paired import Mean, paired_gap
from cluster.run.trial import Trial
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
    is_winner: bool = False  # for a baseline: whether it is the very training that won


def winner_score(evidence: Evidence, trial: Trial, result: dict[str, Any] | None) -> Score:
    """Its compute is that of the whole search and the retraining."""
    seconds = sum(each.seconds for each in evidence.trials if each.origin is None)
    if result:
        seconds += (result["compute"] or {}).get("retraining_seconds", result["seconds"])
        where = result["scored_on"]
        return Score("the model", result[where]["f1"], where, seconds, result["interval"]["f1"])
    f1, scores = trial.evaluations[-1].f1, question_scores.unpack(trial.question_f1)
    # A question's F1 is mostly 0 or 100, so the binomial error is close, and never too small.
    binomial = math.sqrt(max(0, f1 * (100 - f1)) / evidence.info.data["validation_questions"])
    low, high = (Mean.of(scores, f1) if len(scores) > 1 else Mean(f1, binomial)).interval
    return Score(f"trial {trial.number}", f1, "validation", seconds, [max(0, low), min(100, high)])


def baseline_scores(evidence: Evidence, trial: Trial, result: dict[str, Any] | None) -> list[Score]:
    """Those that the retraining scored, and otherwise the search's own, on validation."""
    found = _of_search(evidence, trial, result)
    for each in result["baselines"] if result else ():
        assert result
        role, where = "untuned" if each["against"] == "untuned" else "default", result["scored_on"]
        name = UNTUNED if role == "untuned" else _name(evidence, each["against"] == "reference")
        if each["verdict"] == "same":
            found[role] = Score(name, result[where]["f1"], where, result["seconds"], is_winner=True)
        elif "gain" in each:
            seconds = 0 if role == "untuned" else each.get("seconds")
            found[role] = Score(name, each["f1"], where, seconds, each["interval"], each["gain"])
    return [found[role] for role in ("untuned", "default") if role in found]


def _of_search(evidence: Evidence, trial: Trial, result: dict[str, Any] | None) -> dict[str, Score]:
    info, found = evidence.info, {}
    digest = info.data.get("validation_digest")
    if result and result.get("validation_digest", digest) != digest:
        return {}
    f1 = result["validation"]["f1"] if result else trial.evaluations[-1].f1
    start = trial.config.get("train.init_from") or trial.config.get("model.encoder")
    if untuned := info.untuned.get(start or ""):
        found["untuned"] = Score(UNTUNED, untuned.f1, "validation", 0, gain=f1 - untuned.f1)
    complete = [each for each in evidence.trials if each.state == "completed"]
    defaults = [*filter(info.is_reference, complete), *(t for t in complete if t.recipe)]
    for default in defaults[:1]:
        theirs, gap = default.evaluations[-1].f1, None if result else paired_gap(trial, default)
        name = _name(evidence, info.is_reference(default))
        if result and result["evaluations"][-1]["examples"] != default.evaluations[-1].examples:
            name += " of a trial's length"
        found["default"] = Score(
            name,
            theirs,
            "validation",
            default.seconds,
            gap and gap.interval,
            f1 - theirs,
            is_winner=default is trial and f1 == theirs,
        )
    return found


def _name(evidence: Evidence, is_reference: bool) -> str:
    is_users = is_reference and evidence.info.spec["search"]["reference"]
    return "the reference" if is_users else _DEFAULT
