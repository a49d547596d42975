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
    trains_on_validation: bool = False  # then its validation scores mean nothing
    # Seconds without a heartbeat that count as a hang: in general, and in a stage's first units.
    patience: float = 120.0
    first_patience: float = 600.0

    def build_trainer(self, fetch: Fetch | None, seed_offset: int = 0) -> Trainer:
        data = PreparedData(cache.fetch_entry(self.data, fetch))
        limit_gpu_memory(self.gpus / self.processes)
        heartbeat.beat("building")
        seed = (self.config.get("train.seed", 0) + seed_offset) % 2**63
        config = TrialConfig.from_flat(self.config | {"train.seed": seed})
        return Trainer(config, data, self.rungs, self.threads, self.gpus > 0, self.processes)

    def load_finished(self, fetch: Fetch | None) -> Trainer:
        """The trainer of a completed trial, restored from its last checkpoint."""
        trainer = self.model_copy(update={"processes": 1}).build_trainer(fetch)
        folder = open_folder(self.folder) / "checkpoints"
        if not checkpoints.restore(trainer, folder) or trainer.progress.state != "completed":
            raise FileNotFoundError(f"{folder}: the last checkpoint is damaged. Retrain again.")
        return trainer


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
    build = partial(job.build_trainer, fetch)
    trainer = MultiSeedTrainer(build, job.seeds) if job.seeds > 1 else build()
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


def answers(
    job: Job, fetch: Fetch | None, corpora: dict[str, Corpus], questions: list[Question]
) -> list[Prediction]:
    """A fully trained trial's predictions, before any threshold.

    `corpora` has the questions tokenised by base model.
    """
    trainer = job.load_finished(fetch)
    model = trainer.config.model.for_new_questions(trainer.reader.position_limit)
    corpus = corpora[trainer.config.start]
    with training_process(job.threads, trainer.device):
        return answer_all(trainer.scored_reader, model, corpus, questions)


def untuned_answers(
    job: Job, fetch: Fetch | None, corpora: dict[str, Corpus], questions: list[Question]
) -> list[Prediction]:
    """A trial's predictions before its first step. It may abstain, as a trained one does."""
    trainer = job.model_copy(update={"processes": 1}).build_trainer(fetch)
    reader, model, data = trainer.reader, trainer.config.model, trainer.data
    validation, threshold = data.validation_questions, None
    with training_process(job.threads, trainer.device):
        if any(question.unanswerable for question in validation):
            validated = answer_all(reader, model, data.validation, validation)
            threshold = choose_threshold(validation, validated)
        model = model.for_new_questions(reader.position_limit)
        found = answer_all(reader, model, corpora[trainer.config.start], questions)
    return apply_threshold(found, threshold)
