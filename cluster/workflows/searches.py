"""Start or resume a search. Both end in the same driver loop over the run record."""

from contextlib import nullcontext
from dataclasses import replace
from time import monotonic
from typing import Any

from optuna.samplers import BaseSampler

from cluster.backends.backend import Backend
from cluster.logs import get_logger
from cluster.run.create import add_plan, new_record, refuse_existing
from cluster.run.inputs import keep_tables
from cluster.run.lease import Lease, driving, removed_if_unused
from cluster.run.record import RunRecord
from cluster.run.resume.changes import refuse_changed_data
from cluster.run.resume.overrides import apply_overrides, stored_spec
from cluster.run.resume.rerun import spec_changes
from cluster.run.seen import save_chosen
from cluster.run.transfer_history import collect_history, save_history
from cluster.run.upgrade.data import upgrade_data
from cluster.run.warm_start import inherit
from cluster.search.driver import Driver
from cluster.search.limits import LimitFilter
from cluster.search.observer import Observer, notifying
from cluster.spec.plan import Plan, make_plan
from cluster.spec.spec import Spec, load_spec
from cluster.tracking.forwarder import refuse_missing_trackers, tracking
from cluster.workflows.fit import Fit
from cluster.workflows.model_costs import measure_costs
from cluster.workflows.untuned import score_untuned
from qa_models.errors import InputError
from search_spaces.overrides import Overrides
from trainables.storage import Folder
from trainables.system.signals import deferred_signals

logger = get_logger(__name__)


def check_sampler(sampler: object) -> None:
    if sampler is not None and not isinstance(sampler, BaseSampler):
        raise InputError(
            f"sampler={sampler!r}: is not an Optuna sampler, such as optuna.samplers.TPESampler(). "
            "To choose one by name, set search.sampler."
        )


def refuse_trained_validation(spec: Spec) -> None:
    if spec.data.train_on_validation:
        raise spec.place("data.train_on_validation").error(
            "data.train_on_validation is for `train`: a search needs questions that it does not "
            "train on. Set it to false."
        )


def start(
    spec: Spec,
    folder: Folder,
    backend: Backend,
    observer: Observer,
    sampler: Any = None,
    fit: Fit | None = None,
) -> RunRecord:
    """`sampler` is an Optuna sampler, in place of the spec's."""
    refuse_trained_validation(spec)
    refuse_existing(folder)
    refuse_missing_trackers(spec)
    if spec.search.start_from:
        RunRecord.open(spec.search.start_from)
    histories = collect_history(spec)
    with notifying(observer), backend:
        plan = _planned(spec, folder, backend, observer, fit)
        costs = measure_costs(plan, backend)
        backend.warm_up(plan)
        with removed_if_unused(folder), driving(folder) as lease:
            refuse_existing(folder)
            record = new_record(plan.spec, folder)
            record.info.costs = costs
            with deferred_signals():
                save_history(folder, histories)
                if fit:
                    fit.budget.save(folder)
                record.save_info()
            _drive(replace(plan, sampler=sampler), record, lease, backend, observer, fit)
    return record


def resume(
    folder: Folder,
    backend: Backend,
    observer: Observer,
    trials: int | None = None,
    time: str | float | None = None,
    overrides: Overrides = (),
    given: Spec | None = None,
    sampler: Any = None,
    fit: Fit | None = None,
) -> RunRecord:
    """`trials` is the new total, and `time` is added. `given` is the spec of `search --resume`."""
    with notifying(observer), driving(RunRecord.open(folder.location).folder) as lease, backend:
        record = RunRecord.open(folder.location)
        for note in record.notes:
            logger.warning(note)
        if given:
            overrides, record.info.given = spec_changes(record, given)
        spec = apply_overrides(record, trials, time, overrides)
        refuse_missing_trackers(spec)
        if record.info.finished and not record.info.error:
            if not fit:  # whose final training checks it
                _check_data(record, make_plan(spec))
            record.save_info()
            with tracking(spec, record, observer):  # a tracker may have been named only now
                pass
            if fit:
                fit.finish(record, lease, backend)
            return record
        backend.stop_asked = lambda: lease.stop_asked
        is_unsized = fit and not fit.budget.search  # as a submitted run is
        plan = _planned(spec, folder, backend, observer, fit)
        if is_unsized and fit and (size := fit.budget.search):
            record.info.spec = load_spec(record.info.spec, size.overrides()).plain()
        _check_data(record, plan)
        _drive(replace(plan, sampler=sampler), record, lease, backend, observer, fit)
    return record


def _check_data(record: RunRecord, plan: Plan) -> None:
    warnings = upgrade_data(record.info, plan)
    refuse_changed_data(record, plan, apart_from={"test"})
    for warning in warnings:
        logger.warning(warning)


def _planned(
    spec: Spec, folder: Folder, backend: Backend, observer: Observer, fit: Fit | None
) -> Plan:
    backend.inspect(spec, folder)
    plan = make_plan(spec)
    backend.admit(plan, folder)
    plan = fit.size(plan, backend) if fit else plan
    observer.planned(plan)
    for note in plan.notes:
        logger.warning(note)
    return plan


def _drive(
    plan: Plan,
    record: RunRecord,
    lease: Lease,
    backend: Backend,
    observer: Observer,
    fit: Fit | None,
) -> None:
    keep_tables(record.folder, plan.spec.data)
    if not record.info.rungs:  # no driver has got as far as starting trials
        record.info.costs = record.info.costs or measure_costs(plan, backend)
        allows, began = LimitFilter(plan, record.info.costs).allows, monotonic()
        record.info.untuned = score_untuned(plan, backend, allows)
        record.info.seconds += monotonic() - began if record.info.untuned else 0
        save_chosen(record, plan)
        add_plan(record, plan)
        plan = replace(plan, spec=plan.spec.without_starts(record.info.dropped))
        if earlier := plan.spec.search.start_from:
            record.trials.clear()
            logger.info(inherit(plan, record, RunRecord.open(earlier), allows))
            plan = replace(plan, spec=stored_spec(record))
    if record.info.sampler and not plan.sampler:
        logger.warning(
            f"This run was searched with a {record.info.sampler}, and now goes on with "
            f"`{plan.spec.search.sampler}`. To keep that, give it to qatune.resume as sampler=."
        )
    record.info.sampler = type(plan.sampler).__name__ if plan.sampler else ""
    with tracking(plan.spec, record, observer) as tracked:
        driver = Driver(plan, record, lease, tracked)
        with fit.searching(driver) if fit else nullcontext():
            backend.drive(driver)
    if fit:
        fit.finish(record, lease, backend)
