"""Encode one setting as basis functions for the regression."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from qatune.analysis.selection import is_number, sortable

_MAX_STEPS = 8  # a number with more values than this counts as continuous
_KNOTS = 9
# The kernel's length scale, as a share of the range: for continuous and for discrete numbers.
_LENGTH_SCALE, _DISCRETE_LENGTH_SCALE = 1.2, 0.7
_MAX_COMPARED = 12


class Axis:
    """The regression's columns for one setting.

    They are the principal components of a smooth kernel over the numbers, and of a free level for
    each other value. With weights of variance 1 they add up to a variance of about 1.
    """

    def __init__(self, tried: Sequence[Any], log: bool, from_range: bool) -> None:
        """`from_range` says that the values come from a continuous range."""
        self._counts = Counter(tried)
        self.values = sorted(self._counts, key=sortable)
        self._numbers = [value for value in self.values if is_number(value)]
        self._categories = [value for value in self.values if not is_number(value)]
        self.ordered = not self._categories
        self.continuous = len(self._numbers) > (1 if from_range else _MAX_STEPS)
        self._log = log and min(self._numbers, default=0) > 0
        self._knots = [*self._spaced(_KNOTS), *self._categories]
        kernel = self._kernel(self._knots)
        self._centre = kernel.mean(0)
        centred = kernel - self._centre - self._centre[:, None] + kernel.mean()
        eigenvalues, eigenvectors = (part[..., ::-1] for part in np.linalg.eigh(centred))
        kept = eigenvalues > 5e-4 * eigenvalues[0]
        self._projection = eigenvectors[:, kept] / np.sqrt(eigenvalues[kept] * eigenvalues.mean())
        # Interactions leave out the finer wiggles of a curve.
        self.coarse = min(int(kept.sum()), 2 if self.ordered else 4)

    def columns(self, values: Sequence[Any]) -> np.ndarray:
        return (self._kernel(values) - self._centre) @ self._projection

    def points(self, count: int) -> list[Any]:
        """Values to compare, in order: `count` across a continuous range, or else those tried."""
        if self.continuous:
            return [*self._spaced(count), *self._categories]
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
        """Scale values to [0, 1], with NaN for non-numbers. Discrete steps are spaced evenly."""
        numbers = np.array([value if is_number(value) else math.nan for value in values], float)
        if len(self._numbers) < 2:
            return 0 * numbers
        if not self.continuous:
            return np.interp(numbers, self._numbers, np.linspace(0, 1, len(self._numbers)))
        scale = np.log if self._log else np.asarray
        low, high = scale(self._numbers[0]), scale(self._numbers[-1])
        return (scale(numbers) - low) / (high - low)

    def _kernel(self, values: Sequence[Any]) -> np.ndarray:
        """Matérn 5/2 between numbers, and equality between other values. [values, knots]"""
        distances = abs(self._positions(values)[:, None] - self._positions(self._knots))
        scaled = (
            math.sqrt(5)
            * distances
            / (_LENGTH_SCALE if self.continuous else _DISCRETE_LENGTH_SCALE)
        )
        kernel = np.nan_to_num((1 + scaled + scaled**2 / 3) * np.exp(-scaled))
        for column, name in enumerate(self._categories, len(self._knots) - len(self._categories)):
            kernel[:, column] = [not is_number(value) and value == name for value in values]
        return kernel
