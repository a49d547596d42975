"""A trial as the score model sees it, and which trials of a large search the model is given."""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_BEST, _NEWEST, _OTHERS = 20, 30, 40


@dataclass(frozen=True, eq=False, slots=True)
class Observation:
    number: int
    point: np.ndarray
    curve: tuple[float, ...]  # as `Objective.curve` gives it; empty if it broke or has no score
    broken: bool = False
    seconds: float = math.nan  # to the first rung, if the search's budget is a time


class Subset:
    """Bounds the model's cost: the best of each rung, the newest, and an even spread of the others.

    It keeps the rungs sorted from call to call, since few trials change between two.
    """

    def __init__(self) -> None:
        self._known: set[Observation] = set()
        self._by_rung: defaultdict[int, list[tuple[float, int, Observation]]] = defaultdict(list)

    def of(self, trials: Sequence[Observation]) -> list[Observation]:
        """`trials` are oldest first, and so is the result."""
        if len(trials) <= _BEST + _NEWEST + _OTHERS:
            return list(trials)
        self._update(set(trials))
        chosen = {*trials[-_NEWEST:], *trials[: -_NEWEST : math.ceil(len(trials) / _OTHERS)]}
        chosen.update(trial for ranked in self._by_rung.values() for *_, trial in ranked[:_BEST])
        return sorted(chosen, key=lambda trial: trial.number)

    def _update(self, trials: set[Observation]) -> None:
        for trial in self._known - trials:
            for rung, score in enumerate(trial.curve):
                ranked = self._by_rung[rung]
                del ranked[bisect_left(ranked, (-score, trial.number))]
        for trial in trials - self._known:
            for rung, score in enumerate(trial.curve):
                insort(self._by_rung[rung], (-score, trial.number, trial))
        self._known = trials
