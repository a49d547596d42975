"""A Gaussian process with explicit basis functions: Rasmussen and Williams (2006), section 2.7.

    score(x) = constant + sum of weight * hint(x) + a smooth function of x + noise

A hint is something believed before any score, such as nearness to a recipe. Each weight starts at
what is expected of it, and the scores then move it, to 0 or below if the hint is wrong. Optuna's
own process takes no such hints, and needs far longer than a proposal may take.
"""

from typing import NamedTuple

import numpy as np

# Two things are fitted to the scores, by their logarithms. These are the mean and the deviation of
# each one's normal prior.
_LENGTH = np.log(0.8), 0.7  # of an axis: the distance over which scores change
_NOISE = np.log(0.15), 0.7  # as a variance, where that of the smooth function is 1
_FIT_STEPS = 8
_MIN_TO_FIT = 6


class Inputs(NamedTuple):
    features: np.ndarray  # [points, features]
    hints: np.ndarray  # [points, hints]


class Weights(NamedTuple):
    """What is expected of each hint's weight."""

    means: np.ndarray
    deviations: np.ndarray


class Process:
    def __init__(
        self, seen: Inputs, scores: np.ndarray, weights: Weights, axes: np.ndarray
    ) -> None:
        """`axes` gives each feature's axis. The features of one axis share a length."""
        self._weights, self._axes = weights, axes
        self._lengths = np.full(axes.max(initial=-1) + 1, _LENGTH[0])
        self._noise = _NOISE[0]
        self._seen, self._surprise = seen, scores - seen.hints @ weights.means
        if len(scores) >= _MIN_TO_FIT:
            self._fit()
        self._solve()

    def predict(self, at: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the deviation of each point's score, without the noise."""
        cross = self._covariance(at, self._seen)
        own = 2 + (at.hints**2) @ self._weights.deviations**2
        variance = own - ((cross @ self._inverse) * cross).sum(1)
        return at.hints @ self._weights.means + cross @ self._pull, np.sqrt(variance.clip(0))

    def mean(self, at: Inputs) -> np.ndarray:
        return at.hints @ self._weights.means + self._covariance(at, self._seen) @ self._pull

    def hint_weights(self) -> np.ndarray:
        """What the weights are most likely to be, given the scores."""
        return self._weights.means + self._weights.deviations**2 * (self._pull @ self._seen.hints)

    def assume(self, at: Inputs, scores: np.ndarray) -> None:
        """Count these as seen too, without fitting the lengths again."""
        self._seen = Inputs(*map(np.vstack, zip(self._seen, at, strict=True)))
        self._surprise = np.append(self._surprise, scores - at.hints @ self._weights.means)
        self._solve()

    def _solve(self) -> None:
        noise = np.exp(self._noise) * np.eye(len(self._surprise))
        self._inverse = np.linalg.inv(self._covariance(self._seen, self._seen) + noise)
        self._pull = self._inverse @ self._surprise

    def _covariance(self, left: Inputs, right: Inputs) -> np.ndarray:
        """Matérn 5/2, plus that of the constant and of the weights."""
        reach = self._reach(left, right)
        smooth = (1 + reach + reach**2 / 3) * np.exp(-reach)
        return smooth + 1 + (left.hints * self._weights.deviations**2) @ right.hints.T

    def _reach(self, left: Inputs, right: Inputs) -> np.ndarray:
        """The distances between points, in lengths, times √5."""
        a, b = (side.features * np.exp(-self._lengths[self._axes]) for side in (left, right))
        squares = (a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T
        return np.sqrt(5 * squares.clip(0))

    def _fit(self) -> None:
        """Climb the posterior of the lengths and the noise by Rprop, from the prior's centre."""
        steps, before = np.full(len(self._lengths) + 1, 0.3), 0.0
        for _ in range(_FIT_STEPS):
            self._solve()
            misfit = (np.outer(self._pull, self._pull) - self._inverse) / 2
            reach = self._reach(self._seen, self._seen)
            slope = misfit * 5 / 3 * (1 + reach) * np.exp(-reach)
            scaled = self._seen.features * np.exp(-self._lengths[self._axes])
            by_feature = 2 * (slope.sum(1) @ scaled**2 - (scaled * (slope @ scaled)).sum(0))
            gradient = np.append(
                np.bincount(self._axes, by_feature)
                - (self._lengths - _LENGTH[0]) / _LENGTH[1] ** 2,
                np.trace(misfit) * np.exp(self._noise) - (self._noise - _NOISE[0]) / _NOISE[1] ** 2,
            )
            direction = np.sign(gradient)
            steps *= np.where(direction * before < 0, 0.5, 1.1)
            self._lengths += (steps * direction)[:-1]
            self._noise += (steps * direction)[-1]
            before = direction
