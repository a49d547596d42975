"""Submit a run to a cluster through Ray's Jobs API. The record is created here and run there."""

from contextlib import suppress

from cluster.ray_runtime import jobs_api
from cluster.ray_runtime.connection import is_submitted
from cluster.ray_runtime.jobs_api import SubmittedJob
from cluster.run import inputs
from cluster.run.create import new_record, refuse_existing
from cluster.run.lease import driving
from cluster.run.record import RunRecord
from cluster.run.resume.changes import refuse_changed_data
from cluster.run.resume.overrides import apply_overrides
from cluster.run.time_budget import TimeBudget, unfinished_fit
from cluster.run.transfer_history import collect_history, save_history
from cluster.run.upgrade.data import upgrade_data
from cluster.spec.plan import make_plan
from cluster.spec.spec import Spec
from qa_models.errors import InputError
from search_spaces.overrides import Overrides, read_overrides
from trainables.storage import Folder, Location, open_folder


def submit(spec: Spec, folder: Folder, address: str, fit_seconds: float | None = None) -> RunRecord:
    refuse_existing(folder)
    jobs_api.check_cluster(address)
    local, histories = inputs.local_inputs(spec.data), collect_history(spec)
    if spec.search.start_from:
        inputs.refuse_local_start(spec, str(folder))
        RunRecord.open(spec.search.start_from)
    with driving(folder):
        refuse_existing(folder)
        record = new_record(spec, folder)
        try:
            inputs.ship_starts(folder, spec)
            inputs.ship(folder, local)
            save_history(folder, histories)
            if fit_seconds:
                TimeBudget(command="fit", seconds=fit_seconds).save(folder)
            record.save_info()
        except BaseException:
            for name in folder.names():  # so that the same command can be given again
                (folder / name).delete()
            raise
    jobs_api.send(address, folder, spec.readers, "resume", [])
    return record


def resubmit(
    folder: Folder, address: str, trials: int | None, time: str | float | None, overrides: Overrides
) -> RunRecord:
    RunRecord.open(folder.location)
    jobs_api.check_cluster(address)
    refuse_active_job(folder)
    with driving(folder):
        record, budget = RunRecord.open(folder.location), unfinished_fit(folder, time)
        if budget:
            budget.save(folder)
        spec = apply_overrides(record, trials, None if budget else time, overrides)
        ship_if_local(record, spec)
        record.save_info()
    if budget or not record.info.finished or record.info.error:
        jobs_api.send(address, folder, spec.readers, "resume", [])
    return record


def ship_if_local(record: RunRecord, spec: Spec) -> None:
    """Copy the data into a run that began on this machine, so that a cluster can resume it."""
    if not inputs.has_shipped(record.folder):
        plan = make_plan(spec)
        upgrade_data(record.info, plan)  # the job repeats its warnings
        refuse_changed_data(record, plan, apart_from={"test"})
        inputs.ship_starts(record.folder, spec)
        inputs.ship(record.folder, inputs.local_inputs(spec.data))
        copies, known = inputs.shipped_digests(record.folder), record.info.fingerprints
        known |= {key: copies[key] for key in copies.keys() & known.keys()}
        record.save_info()


def shipped_files(run: Location) -> list[str]:
    """The user's files that went with a submitted run: code with its job, and data in the run."""
    folder = open_folder(run)
    job = SubmittedJob.of(folder)
    return [*(job.code if job else ()), *inputs.shipped_names(folder)]


def forget_job(folder: Folder, *commands: str) -> None:
    """Forget the run's submitted job for one of `commands`, before doing that work locally.

    Otherwise `status` would keep reporting how that job ended.
    """
    job = SubmittedJob.of(folder)
    if job and job.command in commands and not is_submitted():
        refuse_active_job(folder)
        jobs_api.forget(folder)


def refuse_other_data(overrides: Overrides) -> None:
    for key, node in read_overrides(overrides):
        if key in ("data", "data.train", "data.validation", "data.test", "data.vectors"):
            raise node.place.error("a job has only the data that its run was submitted with.")


def refuse_active_job(folder: Folder) -> None:
    job, state = SubmittedJob.of(folder), ""
    with suppress(InputError):  # its cluster may be long gone, or not the user's
        state = job.state()[0] if job else ""
    if job and state in jobs_api.ACTIVE:
        raise InputError(f"{folder}: its job {job.id} is still {state}. Wait, or stop it.")
