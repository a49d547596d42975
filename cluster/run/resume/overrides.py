"""Load a stored run's spec, and apply the overrides and new budget of a resume."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from cluster.run import inputs, moves
from cluster.run.integrity import verify_spec, verify_trials
from cluster.run.record import RunRecord
from cluster.run.resume.changes import refuse_changed_spec
from cluster.run.time_budget import seconds_of
from cluster.spec.data_defaults import DataDefaults
from cluster.spec.spec import Spec, load_spec
from qa_models.errors import InputError
from search_spaces.overrides import Overrides, read_overrides


def stored_spec(record: RunRecord, overrides: Overrides = ()) -> Spec:
    """Load a run's spec, with its data and base models resolved to paths on this machine."""
    verify_spec(record)
    moves.locate_starts(record)
    changes = [*read_overrides(moves.locate_data(record)), *read_overrides(overrides)]
    spec = load_spec(record.info.spec, changes, str(record.folder / "run.json"))
    verify_trials(record)
    spec = replace(spec, space=spec.space.with_fixed(_stored_fixed(record)))
    return replace(spec.without_starts(record.info.dropped), needs=_stored_defaults(record))


def _stored_fixed(record: RunRecord) -> list[dict[str, Any]]:
    """The settings of each variant that the spec searches and the run does not."""
    fixed = record.info.data.get("fixed", [])
    if not isinstance(fixed, list) or not all(isinstance(each, dict) for each in fixed):
        raise InputError(f"{record.folder / 'run.json'}: is damaged (data.fixed).")
    return fixed


def _stored_defaults(record: RunRecord) -> DataDefaults | None:
    """The defaults that were derived from the data when the run began."""
    if not record.info.rungs:  # no driver has seen the data yet
        return None
    try:
        return DataDefaults.model_validate(record.info.data.get("needs", {}))
    except ValidationError:
        raise InputError(f"{record.folder / 'run.json'}: is damaged (data.needs).") from None


def apply_overrides(
    record: RunRecord, trials: int | None, time: str | float | None, overrides: Overrides
) -> Spec:
    """Apply a resume's changes to the record, without saving it, and return the new spec."""
    verify_spec(record)
    info, changes = record.info, read_overrides(overrides)
    changes += read_overrides(_new_budget(record, trials, time))
    moves.locate_starts(record)
    label = str(record.folder / "run.json")
    changed = moves.under_stored_names(record, load_spec(info.spec, changes, label))
    refuse_changed_spec(record, changed)
    for key in inputs.shipped_roles(record.folder):
        if changed["data"][key] != info.spec["data"][key]:
            raise InputError(
                f"{record.folder}: data.{key} was {info.spec['data'][key]}, and is now "
                f"{changed['data'][key]}. A submitted run goes on with its own copy of the data."
            )
    if changed["search"] != load_spec(info.spec, label=label).search.model_dump():
        info.finished = False
    info.spec = changed
    spec = stored_spec(record)
    moves.refuse_lost_data(record, spec)
    return spec


def _new_budget(record: RunRecord, trials: int | None, time: str | float | None) -> dict[str, Any]:
    """Overrides for `--trials`, a new total, and `--time`, which is added to what is left."""
    info, budget = record.info, dict[str, Any]()
    search, own = info.spec["search"], sum(trial.origin is None for trial in record.trials)
    # If the other limit ended the search, it is lifted: raising one alone would have no effect.
    spent_trials = info.finished and own >= (search["trials"] or float("inf"))
    spent_time = info.seconds >= (search["time"] or float("inf"))
    if trials is not None:
        if trials < max(1, own):
            raise InputError(f"--trials {trials}: is the total, and {record.folder} has {own}.")
        budget["search.trials"] = trials
        if info.finished and trials > own and (not spent_trials or spent_time):
            budget["search.time"] = None
    if time is not None:
        left = 0 if info.finished else max(0, (search["time"] or 0) - info.seconds)
        budget["search.time"] = info.seconds + left + seconds_of(time)
        if spent_trials and trials is None:
            budget["search.trials"] = None
    return budget
