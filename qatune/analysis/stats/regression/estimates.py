"""Estimates with confidence intervals, and comparisons between correlated estimates."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

CONFIDENCE = 0.95
_DRAWS = 4000


@dataclass(frozen=True)
class Estimate:
    """A value with its confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} F1 ({self.low:.1f} to {self.high:.1f})"

    def columns(self, name: str) -> dict[str, float]:
        """As the columns `name`, `name_low` and `name_high` of a table's row."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def t_critical(freedom: float, confidence: float = CONFIDENCE) -> float:
    """The two-sided critical value of Student's t distribution."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


@dataclass(frozen=True)
class Estimates:
    """F1 at several points, with a joint Student's t distribution."""

    values: np.ndarray
    covariance: np.ndarray
    freedom: float

    @property
    def best(self) -> int:
        return int(self.values.argmax())

    def at(self, index: int) -> Estimate:
        half_width = t_critical(self.freedom) * self.covariance[index, index] ** 0.5
        return _around(self.values[index], half_width)

    def gap(self, better: int, worse: int, confidence: float = CONFIDENCE) -> Estimate:
        """The difference between two points that were chosen before the scores were seen."""
        half_width = t_critical(self.freedom, confidence) * self._standard_errors[better, worse]
        return _around(self.values[better] - self.values[worse], half_width)

    def simultaneous_gap(self, better: int, worse: int) -> Estimate:
        """The difference with a simultaneous interval over all pairs, as in Tukey's test."""
        half_width = self._critical_value * self._standard_errors[better, worse]
        return _around(self.values[better] - self.values[worse], half_width)

    def clearest_pair(self) -> tuple[int, int]:
        """The better and the worse point of the pair whose gap has the highest lower bound.

        If no lower bound is above 0, the best and the worst point.
        """
        lower_bounds = self._gaps - self._critical_value * self._standard_errors
        better, worse = np.unravel_index(
            (lower_bounds if lower_bounds.max() > 0 else self._gaps).argmax(), lower_bounds.shape
        )
        return (int(better), int(worse)) if better != worse else (0, len(self.values) - 1)

    def max_gap(self) -> float:
        """The highest upper bound on the gap between any two points."""
        return float((self._gaps + self._critical_value * self._standard_errors).max())

    def draws(self, count: int = _DRAWS) -> np.ndarray:
        """Samples of the joint distribution, with a fixed seed. [count, points]"""
        eigenvalues, eigenvectors = np.linalg.eigh(self.covariance)
        noise = _normal(count, len(eigenvalues)) @ (eigenvectors * np.sqrt(eigenvalues.clip(0))).T
        scales = np.random.default_rng(1).chisquare(self.freedom, (count, 1)) / self.freedom
        return self.values + noise / np.sqrt(scales)

    @cached_property
    def _gaps(self) -> np.ndarray:
        return self.values[:, None] - self.values

    @cached_property
    def _standard_errors(self) -> np.ndarray:
        variances = self.covariance.diagonal()
        return np.sqrt((variances[:, None] + variances - 2 * self.covariance).clip(1e-12))

    @cached_property
    def _max_t_under_null(self) -> np.ndarray:
        """In each draw of noise, the largest gap of any pair, in its standard errors."""
        count = len(self.values)
        noise = (self.draws(_DRAWS if count <= 20 else _DRAWS // 4) - self.values).T
        gaps = (
            abs(noise[n] - noise[:n]) / self._standard_errors[n, :n, None] for n in range(1, count)
        )
        return np.max([np.zeros(noise.shape[1]), *(each.max(0) for each in gaps)], axis=0)

    @cached_property
    def _critical_value(self) -> float:
        return float(np.quantile(self._max_t_under_null, CONFIDENCE))


def _around(value: float, half_width: float) -> Estimate:
    return Estimate(float(value), float(value - half_width), float(value + half_width))


@cache
def _normal(count: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, width))
