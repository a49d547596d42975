"""One setting as columns of a regression."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from qatune.analysis.selection import is_number, sortable

_MAX_STEPS = 8  # a number with more values than this counts as continuous
_KNOTS = 9
# The distance over which a curve bends, as a share of the range: if continuous, and if in steps.
_LENGTH, _STEPPED_LENGTH = 1.2, 0.7
_MAX_COMPARED = 12


class Axis:
    """The columns are the principal components of a smooth curve over the numbers, and of a free
    level for each other value. With weights of variance 1 they add up to a variance of about 1."""

    def __init__(self, tried: Sequence[Any], log: bool, drawn: bool) -> None:
        """`drawn` says that the values come from a continuous range."""
        self._counts = Counter(tried)
        self.values = sorted(self._counts, key=sortable)
        self._numbers = [value for value in self.values if is_number(value)]
        self._names = [value for value in self.values if not is_number(value)]
        self.ordered = not self._names
        self.continuous = len(self._numbers) > (1 if drawn else _MAX_STEPS)
        self._log = log and min(self._numbers, default=0) > 0
        self._knots = [*self._spaced(_KNOTS), *self._names]
        kernel = self._kernel(self._knots)
        self._centre = kernel.mean(0)
        centred = kernel - self._centre - self._centre[:, None] + kernel.mean()
        sizes, directions = (part[..., ::-1] for part in np.linalg.eigh(centred))
        kept = sizes > 5e-4 * sizes[0]
        self._turn = directions[:, kept] / np.sqrt(sizes[kept] * sizes.mean())
        # Interactions leave out the finer wiggles of a curve.
        self.coarse = min(int(kept.sum()), 2 if self.ordered else 4)

    def columns(self, values: Sequence[Any]) -> np.ndarray:
        return (self._kernel(values) - self._centre) @ self._turn

    def points(self, count: int) -> list[Any]:
        """Values to compare, in order: `count` across a continuous range, or else those tried."""
        if self.continuous:
            return [*self._spaced(count), *self._names]
        return sorted((value for value, _ in self._counts.most_common(_MAX_COMPARED)), key=sortable)

    def _spaced(self, count: int) -> list[Any]:
        if not self.continuous:
            return self._numbers
        spaced = np.geomspace if self._log else np.linspace
        points = spaced(self._numbers[0], self._numbers[-1], count).tolist()
        if all(type(value) is int for value in self._numbers):
            return sorted(set(map(round, points)))
        return points

    def _positions(self, values: Sequence[Any]) -> np.ndarray:
        """From 0 to 1, and NaN for what is no number. A few steps are spaced evenly."""
        numbers = np.array([value if is_number(value) else math.nan for value in values], float)
        if len(self._numbers) < 2:
            return 0 * numbers
        if not self.continuous:
            return np.interp(numbers, self._numbers, np.linspace(0, 1, len(self._numbers)))
        scale = np.log if self._log else np.asarray
        low, high = scale(self._numbers[0]), scale(self._numbers[-1])
        return (scale(numbers) - low) / (high - low)

    def _kernel(self, values: Sequence[Any]) -> np.ndarray:
        """Matérn 5/2 between numbers. Any other value is like itself alone. [values, knots]"""
        distances = abs(self._positions(values)[:, None] - self._positions(self._knots))
        reach = math.sqrt(5) * distances / (_LENGTH if self.continuous else _STEPPED_LENGTH)
        kernel = np.nan_to_num((1 + reach + reach**2 / 3) * np.exp(-reach))
        for column, name in enumerate(self._names, len(self._knots) - len(self._names)):
            kernel[:, column] = [not is_number(value) and value == name for value in values]
        return kernel
