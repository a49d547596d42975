"""The order of training batches: a function of the seed and the step, with no state to save."""

import numpy as np

from qa_models.data.batching.corpus import Corpus
from qa_models.data.tokenization.windows import training_starts

_MAX_POOL_BATCHES = 50


class TrainingOrder:
    """Shuffles each epoch and buckets it by context length, in pools of a few batches.

    An epoch has `windows` windows for each question. A single window is placed over the answer with
    probability 1/2. Of several, one is placed over the answer and the rest at random.
    """

    def __init__(
        self, corpus: Corpus, batch_size: int, window: int | np.ndarray, seed: int, windows: int = 1
    ) -> None:
        """`window` is one size for all questions, or a size for each."""
        self._corpus = corpus
        self._batch_size = batch_size
        self._sizes = np.broadcast_to(window, len(corpus))
        self._seed = seed
        self._windows = windows
        # Keep a pool to a small part of an epoch, or a question would always be batched with the
        # same others.
        self._pool_batches = max(1, min(_MAX_POOL_BATCHES, len(corpus) // batch_size // 4))
        self._cached_pool: tuple[int, np.ndarray, np.ndarray] | None = None

    def at(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The questions of a step (counted from 0), and the token where each window starts."""
        pool, batch = divmod(step, self._pool_batches)
        if self._cached_pool is None or self._cached_pool[0] != pool:
            self._cached_pool = (pool, *self._pool(pool))
        return self._cached_pool[1][batch], self._cached_pool[2][batch]

    def _pool(self, pool: int) -> tuple[np.ndarray, np.ndarray]:
        size, tokens = self._pool_batches * self._batch_size, self._corpus.tokens
        epoch_size = len(self._corpus) * self._windows
        epochs, positions = np.divmod(np.arange(pool * size, (pool + 1) * size), epoch_size)
        examples = np.empty(size, np.int64)
        for epoch in np.unique(epochs):
            shuffled = np.random.default_rng([self._seed, 0, epoch]).permutation(epoch_size)
            examples[epochs == epoch] = shuffled[positions[epochs == epoch]]
        window_numbers, questions = np.divmod(examples, len(self._corpus))
        by_length = np.argsort(tokens.contexts[questions, 1], kind="stable")
        window_numbers, questions = window_numbers[by_length], questions[by_length]
        lengths, answers = tokens.contexts[questions, 1], tokens.answers[questions]
        rng = np.random.default_rng([self._seed, 1, pool])
        must_hold = window_numbers == 0 if self._windows > 1 else None
        starts = training_starts(lengths, answers, self._sizes[questions], rng, must_hold)
        order, shape = rng.permutation(self._pool_batches), (-1, self._batch_size)
        return questions.reshape(shape)[order], starts.reshape(shape)[order]
