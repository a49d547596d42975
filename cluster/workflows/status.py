"""How a run is doing, and stopping it. Ray is needed only for a run that was submitted."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from cluster.errors import SearchFailed
from cluster.ray_runtime.jobs_api import ACTIVE, SubmittedJob
from cluster.run import lease
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from qa_models.errors import InputError
from trainables.storage import Folder, Location

RETRAINING = "retraining"  # a run of its own, inside the run
_STOP_SECONDS = 120


@dataclass(frozen=True)
class Status:
    state: Literal["pending", "running", "retraining", "finished", "interrupted", "failed"]
    message: str
    seconds: float
    trials: dict[str, int]  # how many are in each state
    leader: dict[str, Any] | None  # trial, and its examples, f1, em and loss at its last rung
    job: dict[str, str] | None  # address, id and state

    @property
    def active(self) -> bool:
        return self.state in ("pending", "running", "retraining")


def open_as_it_stands(run: Location) -> RunRecord:
    """A killed driver leaves its trials marked as running, though they are not."""
    record = RunRecord.open(run)
    running = [trial for trial in record.trials if trial.state == "running"]
    if running and not lease.holder(record.folder):
        for trial in running:
            trial.interrupt()
    return record


def status(folder: Folder) -> Status:
    # The record is read last: a driver that ends in between has then written all it will.
    job = SubmittedJob.of(folder)
    job_state, job_message = _job_state(job)
    driven, retraining = lease.holder(folder), lease.holder(folder / RETRAINING)
    record = open_as_it_stands(folder.location)
    info, message = record.info, ""
    state: Any
    if driven or retraining:
        state = "running" if driven else "retraining"
    elif job_state in ACTIVE:
        state = job_state
    elif job and job_state == "failed":
        state, message = "failed", _last_error(job) or info.error or job_message
    elif info.error:
        state, message = "failed", info.error
    elif info.finished and (folder / RETRAINING).has("run.json"):
        error = RunRecord.open((folder / RETRAINING).location).info.error
        state = "failed" if error else "interrupted"
        message = f"Its retraining did not end; give `qatune retrain` again. {error}".strip()
    else:
        state = "finished" if info.finished else "interrupted"
    if job_state == "unknown":
        message = f"{message} The job's state is not known: {job_message}".strip()
    leaders = (t for t in info.ranked(record.trials) if t.evaluations and not t.broken)
    return Status(
        state=state,
        message=message,
        seconds=info.seconds,
        trials=dict(Counter(trial.state for trial in record.trials)),
        leader=next(map(_standing, leaders), None),
        job={"address": job.address, "id": job.id, "state": job_state} if job else None,
    )


def _standing(trial: Trial) -> dict[str, Any]:
    last = trial.evaluations[-1]
    return {"trial": trial.number, "examples": last.examples, **last.scores()}


def stop(folder: Folder) -> bool:
    """Interrupt whatever works on a run, and wait for it. Returns whether anything did."""
    RunRecord.open(folder.location)
    job, places = SubmittedJob.of(folder), (folder, folder / RETRAINING)
    by_job = job is not None and _job_state(job)[0] in ACTIVE
    if job and by_job:
        job.stop()
    elif not sum(map(lease.ask_to_stop, places)):
        return False
    deadline = time.monotonic() + _STOP_SECONDS
    while _job_state(job)[0] in ACTIVE if by_job else any(map(lease.holder, places)):
        if time.monotonic() > deadline:
            raise SearchFailed(f"{folder}: its driver was asked to stop, and has not yet.")
        time.sleep(0.5)
    return True


def _job_state(job: SubmittedJob | None) -> tuple[str, str]:
    try:
        return job.state() if job else ("", "")
    except InputError as error:
        return "unknown", str(error)


def _last_error(job: SubmittedJob) -> str:
    _, found, rest = job.output().rpartition("\nerror: ")
    return rest.strip() if found else ""
