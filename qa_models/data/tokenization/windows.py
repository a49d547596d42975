"""Long contexts are read in overlapping windows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """Tokens from `start` on are read, and those in `keep_from:keep_to` get their logits here."""

    start: int
    keep_from: int
    keep_to: int


def sliding_windows(length: int, window: int, stride: int) -> list[Window]:
    """Cover a context. Each token is kept once, in the window where it is furthest from an edge."""
    starts = [*range(0, length - window, stride), max(0, length - window)]
    cuts = [0, *((left + window + right) // 2 for left, right in pairwise(starts)), length]
    return [Window(start, *kept) for start, kept in zip(starts, pairwise(cuts), strict=True)]


def window_counts(lengths: np.ndarray, window: int, stride: int) -> np.ndarray:
    """How many `reading_windows` each context has."""
    return 1 + -(-np.maximum(lengths - window, 0) // stride)


def training_starts(
    lengths: np.ndarray,
    answers: np.ndarray,
    window: int | np.ndarray,
    rng: np.random.Generator,
    must_hold: np.ndarray | None = None,
) -> np.ndarray:
    """One window for each question. It is placed to hold the answer, or else falls anywhere.

    Without `must_hold`, a coin decides which. Windows that miss teach the reader to score them low,
    so that logits compare across windows.
    """
    last = np.maximum(lengths - window, 0)
    latest = np.clip(answers[:, 0], 0, last)
    earliest = np.clip(answers[:, 1] - window + 1, 0, latest)
    holding, anywhere = rng.integers(earliest, latest + 1), rng.integers(0, last + 1)
    if must_hold is None:
        must_hold = rng.random(len(lengths)) < 0.5
    return np.where(must_hold, holding, anywhere)
