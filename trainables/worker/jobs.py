"""What a worker does for a driver: an attempt of one trial, or scoring a finished one."""

import socket
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel

from qa_models import devices
from qa_models.data.batching.corpus import Corpus
from qa_models.data.examples.questions import Question
from qa_models.dataset import cache
from qa_models.dataset.prepared import PreparedData
from qa_models.inference.answers import Prediction, answer_all, apply_threshold, choose_threshold
from trainables.state.causes import ProcessDied, Raised, TooLarge
from trainables.state.config import TrialConfig
from trainables.state.progress import Progress
from trainables.state.reports import Report
from trainables.storage import open_folder
from trainables.system import heartbeat
from trainables.system.process import limit_gpu_memory, training_process
from trainables.system.secrets import redacted
from trainables.training import checkpoints
from trainables.training.data_parallel import RankDied
from trainables.training.multi_seed import MultiSeedTrainer
from trainables.training.trainer import Trainer

# Gives the files of the prepared data, to a node that does not have them yet.
Fetch = Callable[[], Mapping[str, bytes]]


class Job(BaseModel):
    config: dict[str, Any]
    data: str  # an entry of the node's cache, or its full path
    rungs: list[int]
    folder: str = ""  # the trial's
    attempt: int = 0
    threads: int  # of each process
    gpus: float
    processes: int = 1
    seeds: int = 1  # how many it is trained on, counting up from its own
    # Seconds without progress after which it has hung: in general, and when a stage is new.
    patience: float = 120.0
    first_patience: float = 600.0

    def build_trainer(self, fetch: Fetch | None, later_seed: int = 0) -> Trainer:
        data = PreparedData(cache.fetch_entry(self.data, fetch))
        limit_gpu_memory(self.gpus / self.processes)
        heartbeat.beat("building")
        seed = (self.config.get("train.seed", 0) + later_seed) % 2**63
        config = TrialConfig.from_flat(self.config | {"train.seed": seed})
        return Trainer(config, data, self.rungs, self.threads, self.gpus > 0, self.processes)

    def load_finished(self, fetch: Fetch | None) -> Trainer:
        training = self.model_copy(update={"processes": 1}).build_trainer(fetch)
        folder = open_folder(self.folder) / "checkpoints"
        if not checkpoints.restore(training, folder) or training.progress.state != "completed":
            raise FileNotFoundError(f"{folder}: the last checkpoint is damaged. Retrain again.")
        return training


def reports(job: Job, fetch: Fetch | None = None) -> Generator[Report]:
    """Train from the newest checkpoint, with a report after each piece, until one is the last."""
    pieces = _pieces(job, fetch)
    while True:
        try:
            report = Report(progress=next(pieces).model_copy(deep=True))
        except Exception as error:
            report = _failure(error)
        yield report
        if report.last:
            return


def _pieces(job: Job, fetch: Fetch | None) -> Iterator[Progress]:
    """What it prints goes into the trial's log."""
    heartbeat.rest()
    folder, host = open_folder(job.folder), socket.gethostname()
    if not folder.has("trial.json"):
        raise OSError(f"{host} cannot see {folder}. Every node must share the run's folder.")
    start = partial(job.build_trainer, fetch)
    training = MultiSeedTrainer(start, job.seeds) if job.seeds > 1 else start()
    restored = checkpoints.restore(training, folder / "checkpoints")
    progress = training.progress
    processes = f" in each of {job.processes} processes" if job.processes > 1 else ""
    print(
        f"From step {progress.step} on {host}, {progress.device}, "
        f"{job.threads} thread(s){processes}."
    )
    if restored:  # the checkpoint may be past a rung that the driver never heard of
        yield progress
    logged = len(progress.evaluations)
    for _ in checkpoints.train_with_checkpoints(training, folder / "checkpoints"):
        heartbeat.rest()
        folder.write_json("history.json", training.report()["history"], indent=None)
        for scores in progress.evaluations[logged:]:
            print(f"Step {scores.step}: F1 {scores.f1:.1f}, loss {scores.loss:.3f}.")
        logged = len(progress.evaluations)
        if progress.state != "running":
            print(f"Ended as {progress.state} at step {progress.step}. {progress.reason}".strip())
        yield progress


def _failure(error: Exception) -> Report:
    if isinstance(error, RankDied):
        return Report(error=ProcessDied(how=error.how), trace=redacted(traceback.format_exc()))
    raised = Raised(exception=type(error).__name__, message=redacted(str(error)))
    if devices.is_out_of_memory(error):
        progress = Progress()
        progress.break_down(TooLarge(what="model", message=str(raised).splitlines()[0]))
        return Report(progress=progress)
    trace = redacted(traceback.format_exc())
    # A file that the config's own code cannot open is the config's fault.
    outside = isinstance(error, OSError) and heartbeat.is_resting()
    return Report(error=raised, trace=trace, outside=outside)


def answers(
    job: Job, fetch: Fetch | None, corpora: dict[str, Corpus], questions: list[Question]
) -> list[Prediction]:
    """What a fully trained trial answers. `corpora` holds the questions for each start."""
    training = job.load_finished(fetch)
    model = training.config.model.for_new_questions(training.reader.position_limit)
    corpus = corpora[training.config.start]
    with training_process(job.threads, training.device):
        found = answer_all(training.scored_reader, model, corpus, questions)
    return apply_threshold(found, training.threshold)


def untuned_answers(
    job: Job, fetch: Fetch | None, corpora: dict[str, Corpus], questions: list[Question]
) -> list[Prediction]:
    """What a trial answers before its first step. It may abstain, as a trained one does."""
    training = job.model_copy(update={"processes": 1}).build_trainer(fetch)
    reader, model, data = training.reader, training.config.model, training.data
    validation, threshold = data.validation_questions, None
    with training_process(job.threads, training.device):
        if any(question.unanswerable for question in validation):
            validated = answer_all(reader, model, data.validation, validation)
            threshold = choose_threshold(validation, validated)
        model = model.for_new_questions(reader.position_limit)
        found = answer_all(reader, model, corpora[training.config.start], questions)
    return apply_threshold(found, threshold)
