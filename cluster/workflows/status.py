"""Report a run's status, and stop it. Ray is needed only for a run that was submitted."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from cluster.errors import SearchFailed
from cluster.ray_runtime.jobs_api import ACTIVE, SubmittedJob
from cluster.run import lease
from cluster.run.record import RunRecord, TrialReader, open_run_folder, read_info
from cluster.run.time_budget import unfinished_fit
from cluster.run.trial import Trial
from qa_models.errors import InputError
from trainables.storage import Folder, Location

RETRAINING = "retraining"  # the subfolder that holds the retraining's own run record
CONCLUDED = "concluded.json"  # written there once the retraining has saved its model
_STOP_SECONDS = 120


@dataclass(frozen=True)
class Status:
    state: Literal["pending", "running", "retraining", "finished", "interrupted", "failed"]
    message: str
    seconds: float
    trials: dict[str, int]  # how many are in each state
    leader: dict[str, Any] | None  # trial, and its examples, f1, em, loss and rule at its last rung
    job: dict[str, str] | None  # address, id and state

    @property
    def active(self) -> bool:
        return self.state in ("pending", "running", "retraining")


def open_for_reading(run: Location) -> RunRecord:
    """Open a run for reading. Trials that a killed driver left running show as interrupted."""
    return _mark_orphaned_trials(RunRecord.open(run))


def _mark_orphaned_trials(record: RunRecord) -> RunRecord:
    """Mark running trials as interrupted, in memory, if no driver holds the lease."""
    running = [trial for trial in record.trials if trial.state == "running"]
    if running and not lease.holder(record.folder):
        for trial in running:
            trial.interrupt()
    return record


def statuses(run: Location, address: str | None = None) -> Iterator[Status]:
    """Yield the current status at each iteration. Unchanged trials are read only once."""
    folder = open_run_folder(run)
    reader = TrialReader(folder)
    while True:
        yield _status(folder, reader, SubmittedJob.of(folder, address))


def _status(folder: Folder, reader: TrialReader, job: SubmittedJob | None) -> Status:
    # The record is read last: a driver that ends in between has then written all it will.
    job_state, job_message = _job_state(job)
    driven, retraining = lease.holder(folder), lease.holder(folder / RETRAINING)
    record = _mark_orphaned_trials(RunRecord.read(folder, reader))
    info, message = record.info, ""
    state: Any
    if driven or retraining:
        state = "retraining" if retraining else "running"
    elif job_state in ACTIVE:
        state = job_state
    elif job and job_state == "failed":
        state, message = "failed", _last_error(job) or info.error or job_message
    elif info.error:
        state, message = "failed", info.error
    elif info.finished and unfinished_fit(folder):
        state, message = "interrupted", "Its final training did not end; give `qatune resume`."
    elif info.finished and _has_unfinished_retraining(folder):
        error = read_info(folder / RETRAINING).error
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
        leader=next((_last_scores(trial) | {"rule": info.rule} for trial in leaders), None),
        job={"address": job.address, "id": job.id, "state": job_state} if job else None,
    )


def _has_unfinished_retraining(folder: Folder) -> bool:
    return (folder / RETRAINING).has("run.json") and not (folder / RETRAINING).has(CONCLUDED)


def _last_scores(trial: Trial) -> dict[str, Any]:
    last = trial.evaluations[-1]
    return {"trial": trial.number, "examples": last.examples, **last.scores()}


def stop(run: Location, address: str | None = None) -> bool:
    """Interrupt the run's driver or job, and wait for it. Returns whether there was one."""
    folder = open_run_folder(run)
    read_info(folder)
    job, places = SubmittedJob.of(folder, address), (folder, folder / RETRAINING)
    by_job = job is not None and _job_state(job)[0] in ACTIVE
    if job and by_job:
        job.stop()
    elif not sum(map(lease.ask_to_stop, places)):
        if job and not _has_ended(folder, job):
            job.checked_address()  # a job that cannot be asked may be waiting to start
        return False
    deadline = time.monotonic() + _STOP_SECONDS
    # It is asked again and again, since a fit's final training may only just be taking its lease.
    while _job_state(job)[0] in ACTIVE if by_job else sum(map(lease.ask_to_stop, places)):
        if time.monotonic() > deadline:
            raise SearchFailed(f"{folder}: its driver was asked to stop, and has not yet.")
        time.sleep(0.5)
    return True


def _has_ended(folder: Folder, job: SubmittedJob) -> bool:
    """Whether the run's own files show that the job's work is over."""
    if job.command == "retrain":
        return (folder / "best").has("model.json") and not _has_unfinished_retraining(folder)
    info = read_info(folder)
    return (info.finished and not unfinished_fit(folder)) or bool(info.error)


def _job_state(job: SubmittedJob | None) -> tuple[str, str]:
    try:
        return job.state() if job else ("", "")
    except InputError as error:
        return "unknown", str(error)


def _last_error(job: SubmittedJob) -> str:
    _, found, rest = job.output().rpartition("\nerror: ")
    return rest.strip() if found else ""
