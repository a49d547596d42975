"""`status`, `stop` and `logs`."""

from cluster.ray_runtime.jobs_api import SubmittedJob
from cluster.run.record import RunRecord
from cluster.workflows import status as run_status
from cluster.workflows.status import Status
from qa_models.errors import InputError
from trainables.storage import Location
from trainables.worker.logs import read_log


def status(run: Location, *, address: str | None = None) -> Status:
    """A run's state and progress, wherever its driver runs.

    `address` is that of the Jobs API, for a run that was submitted from another machine.
    """
    return next(run_status.statuses(run, address))


def stop(run: Location, *, address: str | None = None) -> bool:
    """Interrupt a run so that `resume` can continue it. Returns whether it was going."""
    return run_status.stop(run, address)


def logs(run: Location, trial: int | None = None, *, address: str | None = None) -> str:
    """A trial's output and tracebacks, or with no trial, the output of a submitted run's job."""
    record = RunRecord.open(run)
    if trial is None:
        if job := SubmittedJob.of(record.folder, address):
            return job.output()
        raise InputError(f"{run}: was not submitted, so it has no job's output. Name a trial.")
    found = [each for each in record.trials if each.number == trial]
    if not found:
        raise InputError(f"{run}: has no trial {trial}. It has {len(record.trials)}, from 0 up.")
    return read_log(record.trial_folder(found[0]))
