"""What a worker does besides training: answer questions with a finished or an untuned model."""

import copy
from collections.abc import Iterator

import torch
from torch import Tensor

from qa_models.data.batching.corpus import Corpus
from qa_models.data.examples.questions import Question
from qa_models.inference.answers import Prediction, answer_all, apply_threshold, choose_threshold
from qa_models.reader import Reader
from trainables.storage import open_folder
from trainables.system.process import training_process
from trainables.training import checkpoints
from trainables.training.multi_trainer import MultiTrainer, Snapshot
from trainables.training.trainer import Trainer
from trainables.worker.jobs import Fetch, Job


def finished_trainers(job: Job, fetch: Fetch | None) -> Iterator[Trainer]:
    """A complete trial's trainer for each fold, with its weights averaged as the job says."""
    trainer = job.model_copy(update={"processes": 1}).build_all(fetch)
    first = trainer.switch_to(0) if isinstance(trainer, MultiTrainer) else trainer
    # A checkpoint lacks its frozen weights, which are as they were before training.
    untrained = copy.deepcopy(first.reader.state_dict()) if job.averaged_with else {}
    trainer.restore(*_last_checkpoint(job.folder))
    others = [_last_checkpoint(folder)[0] for folder in job.averaged_with]
    for fold in range(first.data.folds):
        own = trainer.switch_to(fold) if isinstance(trainer, MultiTrainer) else trainer
        prefix = "" if own is trainer else f"{fold}/"
        _average(own.scored_reader, [untrained | _weights(each, prefix) for each in others])
        yield own


def _last_checkpoint(trial: str) -> Snapshot:
    folder = open_folder(trial) / "checkpoints"
    found = checkpoints.read_newest(folder)
    if not found or found[1]["progress"]["state"] != "completed":
        raise FileNotFoundError(f"{folder}: the last checkpoint is damaged. Retrain again.")
    return found


def _weights(checkpoint: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The weights that were scored: the moving average, if the training had one."""
    return {
        key.removeprefix(part): value
        for part in (f"{prefix}reader/", f"{prefix}average/")
        for key, value in checkpoint.items()
        if key.startswith(part)
    }


def _average(reader: Reader, others: list[dict[str, Tensor]]) -> None:
    """Replace the reader's weights by their mean with the `others`."""
    means = {
        key: torch.stack([ours.cpu(), *(each[key].cpu() for each in others)]).mean(0)
        for key, ours in reader.state_dict().items()
        if others and ours.is_floating_point()
    }
    reader.load_state_dict(means, strict=False)


def validation_answers(job: Job, fetch: Fetch | None) -> list[Prediction]:
    """A complete trial's predictions on validation, fold after fold, before any threshold."""
    found = []
    for trainer in finished_trainers(job, fetch):
        data, model = trainer.data, trainer.config.model
        with training_process(job.threads, trainer.device):
            reader = trainer.scored_reader
            found += answer_all(reader, model, data.validation, data.validation_questions)
    return found


def answers(
    job: Job, fetch: Fetch | None, corpora: dict[str, Corpus], questions: list[Question]
) -> list[Prediction]:
    """A complete trial's predictions on new questions, before any threshold.

    `corpora` has the questions tokenised by base model.
    """
    trainer = next(finished_trainers(job, fetch))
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
