"""What a worker does for a driver: a spell of one trial, or scoring a finished one."""

import socket
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from qa_models import devices
from qa_models.answering import Prediction, abstaining, answer_all
from qa_models.data import cache
from qa_models.data.corpus import Corpus
from qa_models.data.prepared import PreparedData
from qa_models.data.questions import Question
from trainables import checkpoints
from trainables.causes import Raised, TooLarge
from trainables.config import TrialConfig
from trainables.logs import Log
from trainables.process import limit_gpu_memory, training_process
from trainables.progress import Progress
from trainables.secrets import redacted
from trainables.storage import open_folder
from trainables.training import Training

# Gives the files of the prepared data, to a node that does not have them yet.
Fetch = Callable[[], Mapping[str, bytes]]


class Job(BaseModel):
    config: dict[str, Any]
    data: str  # an entry of the node's cache, or its full path
    rungs: list[int]
    folder: str = ""  # the trial's
    spell: int = 0
    threads: int
    gpus: float

    def training(self, fetch: Fetch | None) -> Training:
        data = PreparedData(cache.fetched(self.data, fetch))
        limit_gpu_memory(self.gpus)
        config = TrialConfig.from_flat(self.config)
        return Training(config, data, self.rungs, self.threads, self.gpus > 0)

    def finished(self, fetch: Fetch | None) -> Training:
        training, folder = self.training(fetch), open_folder(self.folder) / "checkpoints"
        if not checkpoints.restore(training, folder) or training.progress.state != "completed":
            raise FileNotFoundError(f"{folder}: the last checkpoint is damaged. Retrain again.")
        return training


class Report(BaseModel):
    """Holds either `progress`, or the `error` that ended the spell."""

    progress: Progress | None = None
    error: Raised | None = None
    trace: str = ""
    outside: bool = False  # the error is that of a disk or a network, and not of the config

    @property
    def last(self) -> bool:
        return self.progress is None or self.progress.state != "running"


def reports(job: Job, fetch: Fetch | None = None) -> Generator[Report]:
    """Train from the newest checkpoint, with a report after each piece, until one is the last."""
    log = Log(open_folder(job.folder), job.spell)
    pieces = _pieces(job, fetch, log)
    while True:
        try:
            with log.capturing():
                report = Report(progress=next(pieces).model_copy(deep=True))
            log.save()
        except Exception as error:
            report = _failure(error)
            with suppress(OSError):
                log.save()
        yield report
        if report.last:
            return


def _pieces(job: Job, fetch: Fetch | None, log: Log) -> Iterator[Progress]:
    folder, host = open_folder(job.folder), socket.gethostname()
    if not folder.has("trial.json"):
        raise OSError(f"{host} cannot see {folder}. Every node must share the run's folder.")
    training = job.training(fetch)
    restored = checkpoints.restore(training, folder / "checkpoints")
    progress = training.progress
    log.add(f"From step {progress.step} on {host}, {progress.device}, {job.threads} thread(s).")
    if restored:  # the checkpoint may be past a rung that the driver never heard of
        yield progress
    logged = len(progress.evaluations)
    for _ in checkpoints.in_pieces(training, folder / "checkpoints"):
        folder.write_json("history.json", training.report()["history"], indent=None)
        for scores in progress.evaluations[logged:]:
            log.add(f"Step {scores.step}: F1 {scores.f1:.1f}, loss {scores.loss:.3f}.")
        logged = len(progress.evaluations)
        if progress.state != "running":
            log.add(f"Ended as {progress.state} at step {progress.step}. {progress.reason}".strip())
        yield progress


def _failure(error: Exception) -> Report:
    raised = Raised(exception=type(error).__name__, message=redacted(str(error)))
    if devices.is_out_of_memory(error):
        progress = Progress()
        progress.break_down(TooLarge(what="model", message=str(raised).splitlines()[0]))
        return Report(progress=progress)
    trace = redacted(traceback.format_exc())
    return Report(error=raised, trace=trace, outside=isinstance(error, OSError))


def answers(
    job: Job, fetch: Fetch | None, corpora: dict[str, Corpus], questions: list[Question]
) -> list[Prediction]:
    """What a fully trained trial answers. `corpora` holds the questions for each start."""
    training = job.finished(fetch)
    model, corpus = training.config.model, corpora[training.config.start]
    with training_process(job.threads, training.device):
        found = answer_all(training.scored_reader, model, corpus, questions)
    return abstaining(found, training.threshold)
