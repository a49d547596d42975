"""Estimate how long one validation takes, by timing a sample of it.

Training reads one window of a context at a time, and validation reads all of them. On long
documents it can take longer than the training.
"""

import time
from dataclasses import replace

import numpy as np

from qa_models.data.batching.corpus import NO_ANSWER
from qa_models.data.tokenization.windows import window_counts
from qa_models.inference.answers import answer_all
from trainables.system.process import release_memory, training_process
from trainables.training.trainer import Trainer
from trainables.worker.jobs import Fetch, Job

_MIN_SAMPLE_SECONDS = 1.0
_MAX_STRIDES = 9  # a sampled context is cut after this many window strides


def time_validation(job: Job, fetch: Fetch | None) -> float:
    """In one process, as a finished model is scored."""
    seconds = validation_seconds(job.model_copy(update={"processes": 1}).build_trainer(fetch))
    release_memory()  # this may be a driver, which goes on
    return seconds


def validation_seconds(trainer: Trainer) -> float:
    """Time ever larger samples until one takes long enough, then extrapolate by tokens."""
    lengths = trainer.data.validation.tokens.contexts[:, 1]
    by_length, count = np.argsort(lengths), 1
    with training_process(trainer.threads, trainer.device):
        _time_sample(trainer, by_length[-1:])  # the first call is slow
        while True:
            middles = (2 * np.arange(count) + 1) * len(lengths) // (2 * count)
            seconds, tokens = _time_sample(trainer, by_length[middles])
            if seconds >= _MIN_SAMPLE_SECONDS or count == len(lengths):
                return seconds * _tokens_read(trainer, lengths) / tokens
            count = min(3 * count, len(lengths))


def _time_sample(trainer: Trainer, rows: np.ndarray) -> tuple[float, int]:
    """The seconds that these questions take, with long contexts cut short, and the tokens read."""
    model, corpus = trainer.config.model, trainer.data.validation
    contexts = corpus.tokens.contexts[rows]
    contexts[:, 1] = np.minimum(contexts[:, 1], model.window + _MAX_STRIDES * model.window_step)
    tokens = replace(
        corpus.tokens,
        contexts=contexts,
        questions=corpus.tokens.questions[rows],
        answers=np.full((len(rows), 2), NO_ANSWER),
    )
    questions = [trainer.data.validation_questions[row] for row in rows]
    began = time.perf_counter()
    answer_all(trainer.scored_reader, model, replace(corpus, tokens=tokens), questions)
    return time.perf_counter() - began, _tokens_read(trainer, contexts[:, 1])


def _tokens_read(trainer: Trainer, lengths: np.ndarray) -> int:
    model = trainer.config.model
    windows = window_counts(lengths, model.window, model.window_step)
    return int((windows * np.minimum(lengths, model.window)).sum())
