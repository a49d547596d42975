"""`status`, `stop` and `logs`."""

from cluster.ray_runtime.jobs_api import SubmittedJob
from cluster.run.record import RunRecord
from cluster.workflows import status as run_status
from cluster.workflows.status import Status
from qa_models.errors import InputError
from trainables.logs import read_log
from trainables.storage import Location, open_folder


def status(run: Location) -> Status:
    """How a run is doing, wherever it is driven from."""
    return run_status.status(open_folder(run))


def stop(run: Location) -> bool:
    """Interrupt a run so that `resume` can continue it. Returns whether it was going."""
    return run_status.stop(open_folder(run))


def logs(run: Location, trial: int | None = None) -> str:
    """A trial's output and tracebacks, or with no trial, the output of a submitted run's job."""
    record = RunRecord.open(run)
    if trial is None:
        if job := SubmittedJob.of(record.folder):
            return job.output()
        raise InputError(f"{run}: was not submitted, so it has no job's output. Name a trial.")
    found = [each for each in record.trials if each.number == trial]
    if not found:
        raise InputError(f"{run}: has no trial {trial}. It has {len(record.trials)}, from 0 up.")
    return read_log(record.trial_folder(found[0]))
