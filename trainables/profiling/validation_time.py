"""How long one validation takes, measured on a small part of it.

Training reads one window of a context at a time, and validation reads all of them. On long
documents it can take longer than the training.
"""

import time
from dataclasses import replace

import numpy as np

from qa_models.data.batching.corpus import NO_ANSWER
from qa_models.data.tokenization.windows import window_counts
from qa_models.inference.answers import answer_all
from trainables.system.process import training_process
from trainables.training.trainer import Trainer

_ENOUGH_SECONDS = 1.0
_MAX_STEPS = 9  # from window to window, in a context of the sample


def validation_seconds(training: Trainer) -> float:
    """Times ever larger samples, until one takes long enough to go by."""
    lengths = training.data.validation.tokens.contexts[:, 1]
    by_length, count = np.argsort(lengths), 1
    with training_process(training.threads, training.device):
        _timed(training, by_length[-1:])  # the first call is slow
        while True:
            middles = (2 * np.arange(count) + 1) * len(lengths) // (2 * count)
            seconds, tokens = _timed(training, by_length[middles])
            if seconds >= _ENOUGH_SECONDS or count == len(lengths):
                return seconds * _tokens_read(training, lengths) / tokens
            count = min(3 * count, len(lengths))


def _timed(training: Trainer, rows: np.ndarray) -> tuple[float, int]:
    """The seconds that these questions take, with long contexts cut short, and the tokens read."""
    model, corpus = training.config.model, training.data.validation
    contexts = corpus.tokens.contexts[rows]
    contexts[:, 1] = np.minimum(contexts[:, 1], model.window + _MAX_STEPS * model.window_step)
    tokens = replace(
        corpus.tokens,
        contexts=contexts,
        questions=corpus.tokens.questions[rows],
        answers=np.full((len(rows), 2), NO_ANSWER),
    )
    questions = [training.data.validation_questions[row] for row in rows]
    began = time.perf_counter()
    answer_all(training.scored_reader, model, replace(corpus, tokens=tokens), questions)
    return time.perf_counter() - began, _tokens_read(training, contexts[:, 1])


def _tokens_read(training: Trainer, lengths: np.ndarray) -> int:
    model = training.config.model
    windows = window_counts(lengths, model.window, model.window_step)
    return int((windows * np.minimum(lengths, model.window)).sum())
