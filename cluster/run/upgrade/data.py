"""Check the data of a format 1 run against today's parsers, and adopt today's fingerprints.

Today's parsers recover dates that a spreadsheet rewrote and settle disagreements between labellers,
so an unchanged file can give other questions than those the run's trials were scored on. Format 1
did not record those questions. The counts and notes that it did record show whether they differ.
"""

import math
import re
from pathlib import Path
from typing import Any, Protocol

from cluster.run.upgrade.fingerprints import format1_fingerprint, is_recomputable
from cluster.run.upgrade.records import FORMAT1_FINGERPRINTS, READING_DIFFERENCE, RELABELLED
from cluster.spec.plan import Plan
from qa_models.data.examples.repairs import repair

_ROLES = ("train", "validation", "test")
_SPLIT_SETTINGS = ("validation_limit", "columns", "language", "version")


class StoredRun(Protocol):
    """The fields of `RunInfo` that describe a run's data."""

    spec: dict[str, Any]
    rungs: list[int]
    data: dict[str, Any]
    fingerprints: dict[str, str]


def has_format1_fingerprint(run: StoredRun, role: str, source: str) -> bool:
    """Whether the run holds a format 1 fingerprint for `role`, and `source` matches it."""
    return _is_format1(run, role) and run.fingerprints[role] == format1_fingerprint(source, role)


def upgrade_data(run: StoredRun, plan: Plan) -> list[str]:
    """Give the run today's fingerprints and validation digest, in memory, and return warnings.

    A source that has provably changed keeps its old fingerprint, so that the caller refuses it. If
    the questions are read differently now, the run gets a validation digest that matches no other,
    so its scores are never reused by a retraining or by `search.start_from`.
    """
    if FORMAT1_FINGERPRINTS not in run.data:
        return []
    data, unverified = plan.spec.data, set()
    for role in _ROLES:
        now = plan.fingerprints.get(role)
        if not now or not _is_format1(run, role) or run.fingerprints[role] == now:
            continue
        source, *others = data.paths()[role]
        if others:  # format 1 had no lists
            continue
        if has_format1_fingerprint(run, role, source):
            run.fingerprints[role] = now
        elif _has_same_name(run, role, source) and not is_recomputable(data, role):
            run.fingerprints[role] = now
            unverified.add(role)
    if "validation_digest" not in run.data and _has_same_sources(run, plan):
        digest = plan.data.summary["validation_digest"]
        if unverified - {"test"} or _is_read_differently(run, plan):
            run.data[READING_DIFFERENCE] = _warning(run, plan, bool(unverified - {"test"}))
            run.data["notes"] = [*run.data["notes"], run.data[READING_DIFFERENCE]]
            digest = f"before {digest}"
            # A length in epochs follows the number of questions, and the last rung is that length.
            if plan.rungs[-1] > max(run.rungs[:-1], default=0):
                run.rungs = [*run.rungs[:-1], plan.rungs[-1]]
        run.data["validation_digest"] = digest
    return [run.data[READING_DIFFERENCE]] if READING_DIFFERENCE in run.data else []


def _is_format1(run: StoredRun, role: str) -> bool:
    stored = run.data.get(FORMAT1_FINGERPRINTS, {})
    return role in stored and stored[role] == run.fingerprints.get(role)


def _has_same_name(run: StoredRun, role: str, source: str) -> bool:
    return Path(str(run.spec["data"][role])).name == Path(source).name


def _has_same_sources(run: StoredRun, plan: Plan) -> bool:
    """Whether the plan prepares the run's own data with the run's own settings."""
    stored, data = run.spec["data"], plan.spec.data
    keys = _SPLIT_SETTINGS if "validation" in run.fingerprints else (*_SPLIT_SETTINGS, "validation")
    return all(stored[key] == getattr(data, key) for key in keys) and all(
        run.fingerprints.get(role) == plan.fingerprints.get(role)
        for role in ("train", "validation")
    )


def _is_read_differently(run: StoredRun, plan: Plan) -> bool:
    before, now, data = run.data, plan.data.summary, plan.spec.data
    sizes = ("train_questions", "validation_questions", "chance_loss")
    if not all(math.isclose(before[key], now[key]) for key in sizes):
        return True
    role = "validation" if "validation" in run.fingerprints else "train"
    reading = data.read(role)
    if any(map(RELABELLED.search, reading.notes)):
        return True
    pattern = rf"data\.{role}: ([\d,]+) of [\d,]+ questions have no answer in their context"
    stated = re.search(pattern, "\n".join(before["notes"]))
    unusable = int(stated[1].replace(",", "")) if stated else 0
    return unusable != len(repair(reading.questions).unusable)


def _warning(run: StoredRun, plan: Plan, may_have_changed: bool) -> str:
    before, now = (
        f"{each['train_questions']:,} training and {each['validation_questions']:,} validation"
        for each in (run.data, plan.data.summary)
    )
    cause = "has changed, or is read differently" if may_have_changed else "is read differently"
    return (
        f"This run began under qatune 0.1.0, and its data {cause} now: {before} questions then, "
        f"{now} now, and their answers may differ. Validation scores from before and after the "
        "upgrade are not comparable. `qatune retrain --top 5` scores the best trials again, all "
        "on the same questions."
    )
