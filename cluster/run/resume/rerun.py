"""`search --resume`: which run a spec continues, and what the spec changes in it."""

import itertools
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from cluster.run.create import adjustable_settings
from cluster.run.integrity import Allowlist
from cluster.run.moves import locate_starts, under_stored_names
from cluster.run.record import RunRecord
from cluster.run.resume.changes import refuse_changed_spec
from cluster.run.time_budget import unfinished_fit
from cluster.run.upgrade.specs import presumed_given
from cluster.spec.auto_encoder import ENGLISH, MULTILINGUAL, encoder_names
from cluster.spec.settings import Resources, SearchSettings
from cluster.spec.spec import Spec, slug_of
from qa_models.errors import InputError
from search_spaces.errors import SpecError

_RUNS = Path("runs")
# The values assumed for settings that a run did not record.
_DEFAULTS = {"search": SearchSettings().model_dump(), "resources": Resources().model_dump()}


def new_run_folder(spec: Spec) -> Path:
    """The first of `runs/NAME`, `runs/NAME-2` and so on that is free."""
    names = (spec.slug if n == 1 else f"{spec.slug}-{n}" for n in itertools.count(1))
    return next(_RUNS / name for name in names if not (_RUNS / name).exists())


def run_to_continue(spec: Spec) -> Path | None:
    """Pick among the runs with the spec's name: unfinished first, then compatible, then newest."""
    ranked = []
    for path in _RUNS.glob(f"{spec.slug}*"):
        named = re.fullmatch(rf"{spec.slug}(?:-([0-9]+))?", path.name)
        if not named or not any(path.glob("run.*json")):
            continue
        record = RunRecord.open(path)
        info = record.info
        if slug_of(str(info.spec.get("name"))) == spec.slug:  # "a-2" may be a name of its own
            unfinished = not info.finished or bool(info.error or unfinished_fit(record.folder))
            ranked.append(
                (unfinished, _is_compatible(record, spec), info.created, int(named[1] or 1), path)
            )
    return max(ranked)[-1] if ranked else None


def _is_compatible(record: RunRecord, spec: Spec) -> bool:
    with suppress(InputError, SpecError):
        return bool(spec_changes(record, spec))
    return False


def spec_changes(record: RunRecord, spec: Spec) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the overrides for `resume` and the new `RunInfo.given`, or refuse the spec.

    A setting counts as changed if it differs from what `search` was given last time. So a restarted
    job does not undo a budget that `resume` has extended in between.
    """
    locate_starts(record)
    info, given = record.info, under_stored_names(record, spec)
    if spec.is_encoder_auto:
        _keep_encoders(given, info.spec, "rung_metric" in spec.root.value["search"].value)
    if others := Allowlist(info.spec).own_readers() - Allowlist(given).own_readers():
        raise InputError(
            f"{record.folder}: cannot go on with a changed spec: it has the reader {min(others)}, "
            "and this spec does not."
        )
    defaults = adjustable_settings(_DEFAULTS)
    now, before = adjustable_settings(given), info.given
    if before is None:
        before = presumed_given(
            adjustable_settings(info.spec), now, spec.root.value["search"].value
        )
    changes = {key: value for key, value in now.items() if before.get(key, defaults[key]) != value}
    if "version" not in spec.data.model_fields_set:
        given["data"]["version"] = info.spec["data"]["version"]
    kept = {
        key: value for key, value in info.spec["search"].items() if f"search.{key}" not in changes
    }
    refuse_changed_spec(record, given | {"search": given["search"] | kept})
    done = sum(trial.origin is None for trial in record.trials)
    if (changes.get("search.trials") or done) < done:
        raise spec.place("search.trials").error(
            f"search.trials: is the total, and {record.folder} has {done} already."
        )
    return changes | {"data": given["data"]}, now


def _keep_encoders(given: dict[str, Any], stored: dict[str, Any], has_rung_metric: bool) -> None:
    """`auto` goes on standing for the models that could be had when the run began."""
    ours, theirs = (
        set(encoder_names(each["model"].get("encoder"))) - ENGLISH.keys() - MULTILINGUAL.keys()
        for each in (given, stored)
    )
    if ours == theirs and "encoder" in given["model"].keys() & stored["model"].keys():
        given["model"]["encoder"] = stored["model"]["encoder"]
        if not has_rung_metric:  # its default depends on the number of tokenizers
            given["search"]["rung_metric"] = stored["search"]["rung_metric"]
