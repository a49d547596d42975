"""A worker's job, and one attempt at training it."""

import socket
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel

from qa_models import devices
from qa_models.dataset import cache
from qa_models.dataset.prepared import PreparedData
from trainables.state.causes import ProcessDied, Raised, TooLarge
from trainables.state.config import TrialConfig
from trainables.state.progress import Progress
from trainables.state.reports import Report
from trainables.storage import open_folder
from trainables.system import heartbeat
from trainables.system.process import limit_gpu_memory
from trainables.system.secrets import redacted
from trainables.training import checkpoints
from trainables.training.data_parallel import RankDied
from trainables.training.deadline import Deadline
from trainables.training.multi_trainer import MultiTrainer
from trainables.training.trainer import Trainer

# Gives the files of the prepared data, to a node that does not have them yet.
Fetch = Callable[[], Mapping[str, bytes]]


class Job(BaseModel):
    """All that a worker needs to train one trial. The driver sends it as JSON."""

    config: dict[str, Any]
    data: str  # an entry of the node's cache, or its full path
    rungs: list[int]
    folder: str = ""  # the trial's
    attempt: int = 0
    threads: int  # of each process
    gpus: float
    processes: int = 1
    seeds: int = 1  # how many it is trained on, counting up from its own
    deadline: float | None = None  # for the last step of a single training, as `time.time` counts
    averaged_with: list[str] = []  # once it is finished: the folders of other finished trainings
    trains_on_validation: bool = False  # then its validation scores mean nothing
    # Seconds without a heartbeat that count as a hang: in general, and in a stage's first units.
    patience: float = 120.0
    first_patience: float = 600.0

    def build_trainer(self, fetch: Fetch | None, seed_offset: int = 0, fold: int = 0) -> Trainer:
        entry = cache.fetch_entry(self.data, fetch)
        limit_gpu_memory(self.gpus / self.processes)
        heartbeat.beat("building")
        seed = (self.config.get("train.seed", 0) + seed_offset) % 2**63
        config = TrialConfig.from_flat(self.config | {"train.seed": seed})
        if fold:  # folds differ a little in size, and all train for as long as the first
            config = config.with_length(config.train.total_examples(len(PreparedData(entry).train)))
        data = PreparedData(entry, fold=fold)
        return Trainer(config, data, self.rungs, self.threads, self.gpus > 0, self.processes)

    def build_all(self, fetch: Fetch | None) -> Trainer | MultiTrainer:
        """The trainer of all the trial's seeds and folds."""
        entry = cache.fetch_entry(self.data, fetch)
        folds = range(PreparedData(entry).folds)
        if self.seeds == len(folds) == 1:
            trainer = self.build_trainer(fetch)
            trainer.deadline = Deadline(self.deadline) if self.deadline else None
            return trainer
        sizes = [len(PreparedData(entry, fold=fold).validation) for fold in folds]
        return MultiTrainer(partial(self.build_trainer, fetch), self.seeds, sizes)


def reports(job: Job, fetch: Fetch | None = None) -> Generator[Report]:
    """Run an attempt from the newest checkpoint, and yield a report after each interval."""
    updates = _train(job, fetch)
    while True:
        try:
            report = Report(progress=next(updates).model_copy(deep=True))
        except Exception as error:
            report = _error_report(error)
        yield report
        if report.last:
            return


def _train(job: Job, fetch: Fetch | None) -> Iterator[Progress]:
    """Train, and yield the progress after each interval. Its output goes into the trial's log."""
    heartbeat.pause()
    folder, host = open_folder(job.folder), socket.gethostname()
    if not folder.has("trial.json"):
        raise OSError(f"{host} cannot see {folder}. Every node must share the run's folder.")
    trainer = job.build_all(fetch)
    restored = checkpoints.restore(trainer, folder / "checkpoints")
    progress = trainer.progress
    processes = f" in each of {job.processes} processes" if job.processes > 1 else ""
    print(
        f"From step {progress.step} on {host}, {progress.device}, "
        f"{job.threads} thread(s){processes}."
    )
    if restored:  # the checkpoint may be past a rung that the driver never heard of
        yield progress
    logged = len(progress.evaluations)
    for _ in checkpoints.train_with_checkpoints(trainer, folder / "checkpoints"):
        heartbeat.pause()
        folder.write_json("history.json", trainer.report()["history"], indent=None)
        for scores in progress.evaluations[logged:]:
            if not job.trains_on_validation:
                print(f"Step {scores.step}: F1 {scores.f1:.1f}, loss {scores.loss:.3f}.")
        logged = len(progress.evaluations)
        if progress.state != "running":
            print(f"Ended as {progress.state} at step {progress.step}. {progress.reason}".strip())
        yield progress


def _error_report(error: Exception) -> Report:
    """The report of the exception that is being handled."""
    if isinstance(error, RankDied):
        return Report(error=ProcessDied(how=error.how), trace=redacted(traceback.format_exc()))
    raised = Raised(exception=type(error).__name__, message=redacted(str(error)))
    if devices.is_out_of_memory(error):
        progress = Progress()
        progress.mark_broken(TooLarge(what="model", message=str(raised).splitlines()[0]))
        return Report(progress=progress)
    trace = redacted(traceback.format_exc())
    # A file that the config's own code cannot open is the config's fault.
    infrastructure = isinstance(error, OSError) and heartbeat.is_paused()
    return Report(error=raised, trace=trace, infrastructure=infrastructure)
