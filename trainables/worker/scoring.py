"""What a worker does besides training: answer questions with a finished or an untuned model."""

from collections.abc import Iterator

import torch
from torch import Tensor

from qa_models.data.batching.corpus import Corpus
from qa_models.data.examples.questions import Question
from qa_models.inference.answers import Prediction, answer_all, apply_threshold, choose_threshold
from trainables.storage import open_folder
from trainables.system.process import training_process
from trainables.training import checkpoints
from trainables.training.multi_trainer import MultiTrainer, Snapshot
from trainables.training.trainer import Trainer
from trainables.worker.jobs import Fetch, Job


def finished_trainers(job: Job, fetch: Fetch | None) -> Iterator[Trainer]:
    """A complete trial's trainer for each fold, with its weights averaged as the job says."""
    trainer = job.model_copy(update={"processes": 1}).build_all(fetch)
    trainer.restore(*_last_checkpoint(job.folder))
    others = [_last_checkpoint(folder)[0] for folder in job.averaged_with]
    if not isinstance(trainer, MultiTrainer):
        yield _averaged(trainer, others, "")
        return
    for fold in range(trainer.switch_to(0).data.folds):
        yield _averaged(trainer.switch_to(fold), others, f"{fold}/")


def _last_checkpoint(trial: str) -> Snapshot:
    folder = open_folder(trial) / "checkpoints"
    found = checkpoints.read_newest(folder)
    if not found or found[1]["progress"]["state"] != "completed":
        raise FileNotFoundError(f"{folder}: the last checkpoint is damaged. Retrain again.")
    return found


def _averaged(trainer: Trainer, others: list[dict[str, Tensor]], prefix: str) -> Trainer:
    """Replace the scored weights by their mean with those in the checkpoints `others`."""
    means = {}
    for key, ours in trainer.scored_reader.state_dict().items():
        if others and ours.is_floating_point():
            names = (f"{prefix}average/{key}", f"{prefix}reader/{key}")
            theirs = [next(each[name] for name in names if name in each) for each in others]
            means[key] = torch.stack([ours.cpu(), *theirs]).mean(0)
    trainer.scored_reader.load_state_dict(means, strict=False)
    return trainer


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
