"""Sliding windows over contexts that are longer than a reader's input."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """A window that begins at token `start`. Its logits are used for `keep_from:keep_to`."""

    start: int
    keep_from: int
    keep_to: int


def sliding_windows(length: int, window: int, stride: int) -> list[Window]:
    """Cover a context. Each token is kept once, in the window where it is furthest from an edge."""
    starts = [*range(0, length - window, stride), max(0, length - window)]
    cuts = [0, *((left + window + right) // 2 for left, right in pairwise(starts)), length]
    return [Window(start, *kept) for start, kept in zip(starts, pairwise(cuts), strict=True)]


def window_counts(lengths: np.ndarray, window: int, stride: int) -> np.ndarray:
    """How many `sliding_windows` each context has."""
    return 1 + -(-np.maximum(lengths - window, 0) // stride)


def training_starts(
    lengths: np.ndarray,
    answers: np.ndarray,
    window: int | np.ndarray,
    rng: np.random.Generator,
    must_hold: np.ndarray | None = None,
) -> np.ndarray:
    """The first token of one training window for each question.

    Where `must_hold` is true the window contains the answer, and elsewhere it is placed at random.
    By default each has probability 1/2. Windows without the answer teach the reader to give them
    low scores, so that logits are comparable across windows.
    """
    last = np.maximum(lengths - window, 0)
    latest = np.clip(answers[:, 0], 0, last)
    earliest = np.clip(answers[:, 1] - window + 1, 0, latest)
    holding, anywhere = rng.integers(earliest, latest + 1), rng.integers(0, last + 1)
    if must_hold is None:
        must_hold = rng.random(len(lengths)) < 0.5
    return np.where(must_hold, holding, anywhere)
