"""The order of training batches: a function of the seed and the step, with no state to save."""

import numpy as np

from qa_models.data.corpus import Corpus
from qa_models.data.windows import training_starts

_POOL_BATCHES = 50


class TrainingOrder:
    """Shuffled epochs, cut into pools; in a pool, contexts of similar length share a batch."""

    def __init__(self, corpus: Corpus, batch_size: int, window: int, seed: int) -> None:
        self._corpus = corpus
        self._batch_size = batch_size
        self._window = window
        self._seed = seed
        # A pool is a small part of an epoch, or a question would always meet the same batch-mates.
        self._pool_batches = max(1, min(_POOL_BATCHES, len(corpus) // batch_size // 4))
        self._held: tuple[int, np.ndarray, np.ndarray] | None = None

    def at(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The questions of a step (counted from 0), and the token where each window starts."""
        pool, batch = divmod(step, self._pool_batches)
        if self._held is None or self._held[0] != pool:
            self._held = (pool, *self._pool(pool))
        return self._held[1][batch], self._held[2][batch]

    def _pool(self, pool: int) -> tuple[np.ndarray, np.ndarray]:
        size, tokens = self._pool_batches * self._batch_size, self._corpus.tokens
        epochs, places = np.divmod(np.arange(pool * size, (pool + 1) * size), len(self._corpus))
        questions = np.empty(size, np.int64)
        for epoch in np.unique(epochs):
            shuffled = np.random.default_rng([self._seed, 0, epoch]).permutation(len(self._corpus))
            questions[epochs == epoch] = shuffled[places[epochs == epoch]]
        rng = np.random.default_rng([self._seed, 1, pool])
        questions = questions[np.argsort(tokens.contexts[questions, 1], kind="stable")]
        lengths, answers = tokens.contexts[questions, 1], tokens.answers[questions]
        starts = training_starts(lengths, answers, self._window, rng)
        order, shape = rng.permutation(self._pool_batches), (-1, self._batch_size)
        return questions.reshape(shape)[order], starts.reshape(shape)[order]
