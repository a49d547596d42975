"""The order of training batches: a function of the seed and the step, with no state to save."""

import numpy as np

from qa_models.data.batching.corpus import Corpus
from qa_models.data.tokenization.windows import training_starts

_POOL_BATCHES = 50


class TrainingOrder:
    """Shuffled epochs, cut into pools; in a pool, contexts of similar length share a batch.

    An epoch reads each question through `windows` windows. With one, a coin decides whether it is
    placed to hold the answer. With more, one is placed so, and the others fall anywhere.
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
        epoch_size = len(self._corpus) * self._windows
        epochs, places = np.divmod(np.arange(pool * size, (pool + 1) * size), epoch_size)
        examples = np.empty(size, np.int64)
        for epoch in np.unique(epochs):
            shuffled = np.random.default_rng([self._seed, 0, epoch]).permutation(epoch_size)
            examples[epochs == epoch] = shuffled[places[epochs == epoch]]
        turns, questions = np.divmod(examples, len(self._corpus))
        by_length = np.argsort(tokens.contexts[questions, 1], kind="stable")
        turns, questions = turns[by_length], questions[by_length]
        lengths, answers = tokens.contexts[questions, 1], tokens.answers[questions]
        rng = np.random.default_rng([self._seed, 1, pool])
        must_hold = turns == 0 if self._windows > 1 else None
        starts = training_starts(lengths, answers, self._sizes[questions], rng, must_hold)
        order, shape = rng.permutation(self._pool_batches), (-1, self._batch_size)
        return questions.reshape(shape)[order], starts.reshape(shape)[order]
