"""A run's trials, or some of them, with the questions that every view asks of them."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from cluster.run.record import RunInfo
from cluster.run.trial import Trial
from qatune.analysis.selection import is_number, sortable
from search_spaces.distributions import Range, show
from search_spaces.space import Space
from search_spaces.tree import Node, Place

_MOST_LEVELS, _BINS = 8, 4
Level = tuple[Any, Any]  # what sorts it, and the value or the bin's label


@dataclass(frozen=True)
class Evidence:
    info: RunInfo
    trials: list[Trial]  # best first

    @cached_property
    def space(self) -> Space:
        place = Place("run.json", Path())
        return Space({key: Node.of(self.info.spec[key], place) for key in ("model", "train")})

    def field(self, rung: int) -> list[Trial]:
        """The trials that were scored at a rung, best first by what decided there."""
        scored = [trial for trial in self.trials if trial.at(rung)]
        return sorted(scored, key=lambda trial: self.info.merit(trial, rung))

    def broke_before(self, rung: int) -> list[Trial]:
        """Those that their config kept from a rung."""
        return [t for t in self.trials if t.broken and t.state != "failed" and not t.at(rung)]

    def usual_rung(self, wanted: int) -> int:
        """The last rung that `wanted` trials reached, or else the first."""
        enough = (r for r in range(len(self.info.rungs)) if len(self.field(r)) >= wanted)
        return max(enough, default=0)

    def where(self, rung: int) -> str:
        if rung == len(self.info.rungs) - 1 and any(trial.length for trial in self.trials):
            return "on validation at the end of training"
        examples = f"{self.info.rungs[rung]:,} examples" if self.info.rungs else "no examples yet"
        return f"on validation after {examples}"

    def is_log(self, key: str) -> bool:
        leaves = [
            variant.leaves[key].value for variant in self.space.variants if key in variant.leaves
        ]
        return any(isinstance(value, Range) and value.log for value in leaves)

    def levels(self, key: str) -> dict[int, Level]:
        """By the number of each trial that has the setting: its value, or its bin if continuous."""
        values = {trial.number: trial.config[key] for trial in self.trials if key in trial.config}
        numbers = sorted({value for value in values.values() if is_number(value)})
        drawn = any(isinstance(value, float) and value != float(show(value)) for value in numbers)
        levels = {number: (sortable(value), value) for number, value in values.items()}
        if len(numbers) <= (1 if drawn else _MOST_LEVELS):
            return levels
        spaced = np.geomspace if self.is_log(key) and numbers[0] > 0 else np.linspace
        edges = spaced(numbers[0], numbers[-1], _BINS + 1).tolist()
        if all(type(value) is int for value in numbers):
            edges = sorted({math.ceil(edge - 1e-9) for edge in edges[:-1]} | {numbers[-1] + 1})
            labels = [f"{low} to {high - 1}" for low, high in pairwise(edges)]
        else:
            labels = [f"{show(low)} to {show(high)}" for low, high in pairwise(edges)]
        bins = {n: bisect_right(edges[1:-1], v) for n, v in values.items() if is_number(v)}
        return levels | {number: ((False, at), labels[at]) for number, at in bins.items()}


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Spearman's. None for fewer than four pairs, or where one side is all ties."""
    if len(first) < 4 or len(set(first)) < 2 or len(set(second)) < 2:
        return None

    def ranks(values: Sequence[float]) -> np.ndarray:
        _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        return (counts.cumsum() - counts / 2)[which]

    return float(np.corrcoef(ranks(first), ranks(second))[0, 1])
