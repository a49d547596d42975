"""Estimates that share their uncertainty, and comparisons between them."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

CONFIDENCE = 0.95
_DRAWS = 4000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} F1 ({self.low:.1f} to {self.high:.1f})"

    def columns(self, name: str) -> dict[str, float]:
        """As a table's row holds it."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def student(freedom: float, confidence: float = CONFIDENCE) -> float:
    """How many standard errors an interval reaches to each side."""
    from scipy.special import stdtrit  # type: ignore[import-untyped]

    return float(stdtrit(freedom, (1 + confidence) / 2))


@dataclass(frozen=True)
class Estimates:
    """F1 at several places, with a joint Student's t distribution."""

    values: np.ndarray
    covariance: np.ndarray
    freedom: float

    @property
    def best(self) -> int:
        return int(self.values.argmax())

    def at(self, place: int) -> Estimate:
        reach = student(self.freedom) * self.covariance[place, place] ** 0.5
        return _around(self.values[place], reach)

    def gap(self, better: int, worse: int, confidence: float = CONFIDENCE) -> Estimate:
        """For two places that were chosen without a look at the scores."""
        reach = student(self.freedom, confidence) * self._errors[better, worse]
        return _around(self.values[better] - self.values[worse], reach)

    def any_gap(self, better: int, worse: int) -> Estimate:
        """Wider, so that the intervals of all pairs hold at once, as in Tukey's test."""
        reach = self._reach * self._errors[better, worse]
        return _around(self.values[better] - self.values[worse], reach)

    def surest_pair(self) -> tuple[int, int]:
        """The better and the worse place of the pair that is apart by most for sure, if any is.
        Otherwise the best and the worst."""
        least = self._gaps - self._reach * self._errors
        better, worse = np.unravel_index(
            (least if least.max() > 0 else self._gaps).argmax(), least.shape
        )
        return (int(better), int(worse)) if better != worse else (0, len(self.values) - 1)

    def widest(self) -> float:
        """The most that any two places may be apart."""
        return float((self._gaps + self._reach * self._errors).max())

    def draws(self, count: int = _DRAWS) -> np.ndarray:
        """Values that the truth may have. The same ones at every call. [count, places]"""
        sizes, directions = np.linalg.eigh(self.covariance)
        noise = _normal(count, len(sizes)) @ (directions * np.sqrt(sizes.clip(0))).T
        scales = np.random.default_rng(1).chisquare(self.freedom, (count, 1)) / self.freedom
        return self.values + noise / np.sqrt(scales)

    @cached_property
    def _gaps(self) -> np.ndarray:
        return self.values[:, None] - self.values

    @cached_property
    def _errors(self) -> np.ndarray:
        own = self.covariance.diagonal()
        return np.sqrt((own[:, None] + own - 2 * self.covariance).clip(1e-12))

    @cached_property
    def _by_chance(self) -> np.ndarray:
        """In each draw of noise, the largest gap of any pair, in its standard errors."""
        count = len(self.values)
        noise = (self.draws(_DRAWS if count <= 20 else _DRAWS // 4) - self.values).T
        gaps = (abs(noise[n] - noise[:n]) / self._errors[n, :n, None] for n in range(1, count))
        return np.max([np.zeros(noise.shape[1]), *(each.max(0) for each in gaps)], axis=0)

    @cached_property
    def _reach(self) -> float:
        return float(np.quantile(self._by_chance, CONFIDENCE))


def _around(value: float, reach: float) -> Estimate:
    return Estimate(float(value), float(value - reach), float(value + reach))


@cache
def _normal(count: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, width))
