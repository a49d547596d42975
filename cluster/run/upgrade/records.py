"""Convert the JSON files of earlier releases to today's format as they are read.

Files are rewritten only when the run is resumed.
"""

import re
from copy import copy
from typing import Any

from cluster.run.trial import Trial
from qa_models.scoring.rules import RULES
from trainables.state.causes import RATE_TOO_HIGH, Sentence

FORMAT = 2
# The key in a run's data summary that keeps the fingerprints as format 1 stored them.
FORMAT1_FINGERPRINTS = "format1_fingerprints"
# The key there that holds a warning if today's parsers give the run other questions than it had.
READING_DIFFERENCE = "reading_difference"
# Matches the notes of reading steps that change labels, and that format 1 did not have.
RELABELLED = re.compile("labellers disagree|and are read so|either of two dates")


def upgrade_info(stored: Any) -> Any:
    """Upgrade the content of a `run.json`. Anything but well-formed format 1 is left as it is."""
    match stored:
        case {"format": 1, "spec": {"data": dict() as data, "model": dict() as model}}:
            stored["format"], data["version"] = FORMAT, 1
            data.setdefault("columns", None)
            data.setdefault("language", None)
            if isinstance(search := stored["spec"].get("search"), dict):
                search.setdefault("seeds", 1)
            if stored.get("rungs") and isinstance(summary := stored.get("data"), dict):
                if "needs" not in summary:  # the run is from before the data decided any default
                    _drop_default_max_answer(model, model.get("name"))
                summary.setdefault("needs", {})
                summary.setdefault("notes", [])
                summary[FORMAT1_FINGERPRINTS] = copy(stored.get("fingerprints", {}))
    return stored


def _drop_default_max_answer(model: dict[str, Any], name: Any) -> None:
    """The default was written into the spec, where it would now read as the user's own value."""
    name = model.get("name", name)
    if model.get("max_answer") == (30 if name == "pretrained" else 15):
        del model["max_answer"]
    branches = model.get("one_of")
    for branch in branches if isinstance(branches, list) else []:
        if isinstance(branch, dict):
            _drop_default_max_answer(branch, name)


def next_spec_changes(content: bytes, plain: Any) -> dict[str, Any]:
    """Overrides for a `next.yaml` of format 1, whose trials were scored on data of version 1."""
    header, second, *_ = [*content.splitlines(), b"", b""]
    is_format1 = header.startswith(b"# Suggested by `qatune audit`") and b"Checksum" not in second
    match plain:
        case {"data": dict() as data} if is_format1 and "version" not in data:
            return {"data.version": 1}
    return {}


def upgrade_trial(trial: Trial) -> Trial:
    """Derive `cause` for a trial that stored only the text of its `reason`."""
    if trial.reason and trial.cause is None:
        trial.cause = Sentence(text=trial.reason, group=_cause_group(trial))
        trial.model_fields_set.discard("cause")
    return trial


def _cause_group(trial: Trial) -> str:
    if trial.state == "out_of_memory":
        return "too large"
    if trial.state == "diverged":
        return RATE_TOO_HIGH
    if trial.state == "collapsed":
        signs = {"too high": RATE_TOO_HIGH, "too low": "rate too low"}
        return next((signs[sign] for sign in signs if sign in trial.reason), "no signal")
    return trial.reason.partition(":")[0]


def version1_reading(summary: dict[str, Any], is_split: bool) -> tuple[Any, ...]:
    """Stands in for the validation digest, which a run with `data.version: 1` may lack.

    Two runs on one source differ in it if only one of them was scored on today's reading.
    """
    role = "data.train" if is_split else "data.validation"
    notes = [note for note in summary.get("notes", []) if note.startswith(role)]
    return (
        summary.get("train_questions") if is_split else None,
        any(map(RELABELLED.search, notes)),
        READING_DIFFERENCE in summary,
    )


def named_rule(spec: dict[str, Any]) -> str:
    """The scoring rule of a run that did not store one, when only `data.language` chose it."""
    return RULES.get(str(spec.get("data", {}).get("language")), RULES[""]).name


def upgrade_result(stored: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the content of a retrained model's `result.json`. `spec` is its run's."""
    if "candidates" in stored:
        stored.setdefault("validation_rule", named_rule(spec))
        stored.setdefault("test_rule", named_rule(spec) if stored.get("test") else None)
        stored.setdefault("baselines", [])
        stored.setdefault("compute", None)
        stored.setdefault("lengths", [])
        stored.setdefault("averaged", None)
        stored.setdefault("no_answer", None)
        stored.setdefault("decisions", [])
        stored.setdefault("refit_questions", None)
        stored.setdefault("best_f1", None)
        stored.setdefault("flags", [])
        stored.setdefault("config", None)
        stored.setdefault("train_questions", None)
        stored.setdefault("test_note", None)
        for candidate in stored["candidates"]:
            candidate.setdefault("unfinished", [])
    return stored
