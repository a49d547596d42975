"""Starting a search, and continuing one. Both end in the same loop over the run record."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from cluster.driver import Driver
from cluster.errors import SearchFailed
from cluster.local_ray import local_ray, ray_is_running
from cluster.observer import Observer
from cluster.plan import Plan, make_plan
from cluster.preflight import check_resources
from cluster.record import RunInfo, RunRecord, driving
from cluster.settings import parse_duration
from cluster.spec import Spec, load_spec
from qa_models.errors import InputError
from trainables.storage import Folder

_PACKAGES = ("qatune", "torch", "ray", "optuna", "numpy")


def start(spec: Spec, out: Path, observer: Observer) -> RunRecord:
    folder = Folder(out.expanduser().absolute())
    _refuse_existing(folder, out)
    plan = _planned(spec, observer)
    with driving(folder):
        _refuse_existing(folder, out)
        record = RunRecord(folder, _describe(plan), [])
        record.save_info()
        _drive(plan, record, observer)
    return record


def resume(
    run: Path, trials: int | None, time: str | float | None, observer: Observer
) -> RunRecord:
    """`trials` is the new total, and `time` is added."""
    with driving(RunRecord.open(run).folder):
        record = RunRecord.open(run)
        info, search = record.info, record.info.spec["search"]
        if trials is not None:
            if trials < max(1, len(record.trials)):
                raise InputError(
                    f"--trials {trials}: is the total, and {run} already has {len(record.trials)}."
                )
            search["trials"] = trials
        if time is not None:
            try:
                search["time"] = max(search["time"] or 0, info.seconds) + parse_duration(time)
            except ValueError as error:
                raise InputError(f"--time {error}.") from None
        _lift_spent_limit(record, more_trials=trials is not None, more_time=time is not None)
        plan = _planned(load_spec(info.spec, label=str(run / "run.json")), observer)
        record.check_data(plan.fingerprints, apart_from={"test"})
        if not info.finished or trials is not None or time is not None:
            info.finished = False
            _drive(plan, record, observer)
    return record


def _lift_spent_limit(record: RunRecord, more_trials: bool, more_time: bool) -> None:
    """Asking for more of one limit would do nothing if the other is what ended the search."""
    search = record.info.spec["search"]
    spent_trials = len(record.trials) >= (search["trials"] or 0)
    if more_time and not more_trials and record.info.finished and spent_trials:
        search["trials"] = None
    if more_trials and not more_time and record.info.finished:
        search["time"] = None


def _refuse_existing(folder: Folder, out: Path) -> None:
    if folder.has("run.json"):
        raise InputError(
            f"{out}: holds a run already, and a run is never overwritten. Continue it with "
            f"`qatune resume {out}`, or choose another --out."
        )
    if folder.path.is_file() or folder.names():
        raise InputError(f"{out}: exists and is not an empty folder. Choose another --out.")


def _planned(spec: Spec, observer: Observer) -> Plan:
    if not ray_is_running():
        check_resources(spec)
    plan = make_plan(spec)
    observer.planned(plan)
    return plan


def _describe(plan: Plan) -> RunInfo:
    summary = plan.data.summary
    return RunInfo(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        spec=plan.spec.plain(),
        searched=plan.spec.space.searched_keys(),
        rungs=plan.rungs,
        data={k: v for k, v in summary.items() if k not in ("fingerprints", "vectors_entry")},
        fingerprints=plan.fingerprints,
        versions={name: metadata.version(name) for name in _PACKAGES},
    )


def _drive(plan: Plan, record: RunRecord, observer: Observer) -> None:
    driver = Driver(plan, record, observer)
    try:
        with local_ray(), _signals_interrupt(driver):
            from cluster import tuning  # Ray reads its environment on import

            check_resources(plan.spec, tuning.largest_node())
            tuning.run_on_tune(driver)
        record.info.finished = not driver.halted
    finally:
        driver.pause()
    if driver.interrupted:
        raise KeyboardInterrupt
    if driver.gave_up:
        first = driver.failures[0]
        raise SearchFailed(
            f"{record.folder}: {len(driver.failures)} trials in a row failed, so the search "
            f"stopped. The first was trial {first.number}: {first.reason} "
            f"(see {record.trial_folder(first)})"
        )
    if record.winner() is None:
        best = record.info.ranked(record.trials)[0]
        raise SearchFailed(
            f"{record.folder}: no trial could be trained to the end. Trial {best.number} "
            f"{best.state.replace('_', ' ')}: {best.reason}"
        )


@contextmanager
def _signals_interrupt(driver: Driver) -> Iterator[None]:
    """Ctrl-C and SIGTERM end the search between two writes. This must follow `ray.init`."""

    def interrupt(_number: int, _frame: Any) -> None:
        driver.interrupted = True

    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
