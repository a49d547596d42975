"""Starting a search, and continuing one. Both end in the same loop over the run record."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from cluster import inputs, versions
from cluster.changes import refuse_changed_data, refuse_changed_spec
from cluster.driver import Driver
from cluster.inheriting import inherit
from cluster.lease import Lease, driving
from cluster.observer import Observer
from cluster.plan import Plan, make_plan
from cluster.record import RunInfo, RunRecord
from cluster.settings import parse_duration
from cluster.sites import Site
from cluster.spec import Spec, load_spec
from qa_models.errors import InputError
from search_spaces.overrides import Overrides, read_overrides
from trainables.storage import Folder, LocalFolder


def start(spec: Spec, folder: Folder, site: Site, observer: Observer) -> RunRecord:
    refuse_existing(folder)
    if spec.search.start_from:
        RunRecord.open(spec.search.start_from)
    with site:
        plan = _planned(spec, folder, site, observer)
        with driving(folder) as lease:
            refuse_existing(folder)
            record = new_record(spec, folder)
            record.save_info()
            _drive(plan, record, lease, site, observer)
    return record


def resume(
    folder: Folder,
    site: Site,
    observer: Observer,
    trials: int | None = None,
    time: str | float | None = None,
    overrides: Overrides = (),
) -> RunRecord:
    """`trials` is the new total, and `time` is added."""
    with driving(RunRecord.open(folder.location).folder) as lease, site:
        record = RunRecord.open(folder.location)
        for note in record.notes:
            observer.noted(note)
        spec = amend(record, trials, time, overrides)
        if record.info.finished and not record.info.error:
            refuse_changed_data(record, make_plan(spec), apart_from={"test"})
            record.save_info()
            return record
        plan = _planned(spec, folder, site, observer)
        refuse_changed_data(record, plan, apart_from={"test"})
        _drive(plan, record, lease, site, observer)
    return record


def new_record(spec: Spec, folder: Folder) -> RunRecord:
    info = RunInfo(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        spec=spec.plain(),
        searched=spec.space.searched_keys(),
        versions=versions.recorded(),
    )
    return RunRecord(folder, info, [])


def add_plan(record: RunRecord, plan: Plan) -> None:
    hidden = ("fingerprints", "vectors_entry")
    record.info.data = {key: value for key, value in plan.data.summary.items() if key not in hidden}
    record.info.data["tokenizers"] = len(plan.spec.tokenizers())
    record.info.rungs, record.info.fingerprints = plan.rungs, plan.fingerprints


def stored_spec(record: RunRecord, overrides: Overrides = ()) -> Spec:
    """A run's spec as this machine can use it."""
    inputs.use_shipped_starts(record.folder)
    changes = [*read_overrides(inputs.shipped(record.folder)), *read_overrides(overrides)]
    return load_spec(record.info.spec, changes, str(record.folder / "run.json"))


def amend(
    record: RunRecord, trials: int | None, time: str | float | None, overrides: Overrides
) -> Spec:
    """Put a resume's changes into the record, not yet saved, and return the spec to go on with."""
    info, changes = record.info, read_overrides(overrides)
    changes += read_overrides(_new_budget(record, trials, time))
    inputs.use_shipped_starts(record.folder)
    amended = load_spec(info.spec, changes, str(record.folder / "run.json")).plain()
    refuse_changed_spec(record, amended)
    for key in inputs.shipped_roles(record.folder):
        if amended["data"][key] != info.spec["data"][key]:
            raise InputError(
                f"{record.folder}: data.{key} was {info.spec['data'][key]}, and is now "
                f"{amended['data'][key]}. A submitted run goes on with its own copy of the data."
            )
    if amended["search"] != info.spec["search"]:
        info.finished = False
    info.spec = amended
    return stored_spec(record)


def _new_budget(record: RunRecord, trials: int | None, time: str | float | None) -> dict[str, Any]:
    info, budget = record.info, dict[str, Any]()
    search, own = info.spec["search"], sum(trial.origin is None for trial in record.trials)
    # Asking for more of one limit would do nothing if the other is what ended the search.
    spent_trials = info.finished and own >= (search["trials"] or float("inf"))
    spent_time = info.seconds >= (search["time"] or float("inf"))
    if trials is not None:
        if trials < max(1, own):
            raise InputError(f"--trials {trials}: is the total, and {record.folder} has {own}.")
        budget["search.trials"] = trials
        if info.finished and trials > own and (not spent_trials or spent_time):
            budget["search.time"] = None
    if time is not None:
        try:
            left = 0 if info.finished else max(0, (search["time"] or 0) - info.seconds)
            budget["search.time"] = info.seconds + left + parse_duration(time)
        except ValueError as error:
            raise InputError(f"--time {error}.") from None
        if spent_trials and trials is None:
            budget["search.trials"] = None
    return budget


def refuse_existing(folder: Folder) -> None:
    try:
        is_run, names = folder.has("run.json"), folder.names()
    except OSError as error:
        raise InputError(f"{folder}: cannot be reached ({error.strerror}).") from None
    if is_run or names == ["run.backup.json"]:
        raise InputError(
            f"{folder}: holds a run already, and a run is never overwritten. Continue it with "
            "`qatune resume`, or choose another --out."
        )
    if names or (isinstance(folder, LocalFolder) and folder.path.is_file()):
        raise InputError(f"{folder}: exists and is not an empty folder. Choose another --out.")


def _planned(spec: Spec, folder: Folder, site: Site, observer: Observer) -> Plan:
    site.inspect(spec, folder, observer)
    plan = make_plan(spec)
    site.admit(plan, folder)
    observer.planned(plan)
    return plan


def _drive(plan: Plan, record: RunRecord, lease: Lease, site: Site, observer: Observer) -> None:
    if not record.info.rungs:  # no driver has got as far as starting trials
        add_plan(record, plan)
        if earlier := plan.spec.search.start_from:
            record.trials.clear()
            observer.noted(inherit(plan, record, RunRecord.open(earlier)))
            plan = replace(plan, spec=stored_spec(record))
    site.drive(Driver(plan, record, lease, observer))
