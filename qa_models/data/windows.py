"""Long contexts are read in overlapping windows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """Tokens from `start` on are read, and those in `keep_from:keep_to` get their logits here."""

    start: int
    keep_from: int
    keep_to: int


def reading_windows(length: int, window: int, stride: int) -> list[Window]:
    """Cover a context. Each token is kept once, in the window where it is furthest from an edge."""
    starts = [*range(0, length - window, stride), max(0, length - window)]
    cuts = [0, *((left + window + right) // 2 for left, right in pairwise(starts)), length]
    return [Window(start, *kept) for start, kept in zip(starts, pairwise(cuts), strict=True)]


def training_starts(
    lengths: np.ndarray, answers: np.ndarray, window: int, rng: np.random.Generator
) -> np.ndarray:
    """One window for each question: half are placed to hold the answer, half fall anywhere.

    Windows that miss teach the reader to score them low, so that logits compare across windows.
    """
    last = np.maximum(lengths - window, 0)
    latest = np.clip(answers[:, 0], 0, last)
    earliest = np.clip(answers[:, 1] - window + 1, 0, latest)
    holding, anywhere = rng.integers(earliest, latest + 1), rng.integers(0, last + 1)
    return np.where(rng.random(len(lengths)) < 0.5, holding, anywhere)
