"""The best range of a setting, and comparisons of its values with another setting tuned."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.regression.estimates import CONFIDENCE, Estimate
from qatune.analysis.stats.regression.surface import Surface

_PLATEAU_POINTS, _TUNING_POINTS = 41, 13  # points across a continuous range
_DRAWS = 2000
_STRICT_MARGIN = 2.0  # times the half-width of a 95% interval
_TAILS = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]


@dataclass(frozen=True)
class Plateau:
    best: Any
    likely: tuple[Any, Any]  # the ends of the range whose estimate is within `noise` of the best
    possible: tuple[Any, Any]  # outside these, it is surely worse by more than that
    noise: float


def plateau(evidence: Evidence, surface: Surface, key: str, rung: int) -> Plateau:
    """The range of a numeric setting in which F1 is within noise of its best."""
    values, spread = surface.axes[key].points(_PLATEAU_POINTS), evidence.spread(rung)
    curve = surface.along(key, values)
    noise = spread.deviation if spread else surface.noise
    gaps = [curve.gap(curve.best, place) for place in range(len(values))]
    likely = [value for value, gap in zip(values, gaps, strict=True) if gap.value <= noise]
    possible = [value for value, gap in zip(values, gaps, strict=True) if gap.low <= noise]
    return Plateau(values[curve.best], (likely[0], likely[-1]), (possible[0], possible[-1]), noise)


@dataclass(frozen=True)
class TunedValue:
    """One value of a setting, with another setting at its best for that value."""

    value: Any
    tuned: Any  # the other's best value
    f1: Estimate
    behind: Estimate | None  # the gap to the best value; None for the best itself
    worse: bool  # whether it is surely behind


def compare_tuned(
    surface: Surface, key: str, values: list[list[Any]], other: str, matters: bool
) -> list[TunedValue]:
    """Compare the values of `key`, each with the setting `other` at its best for that value.

    Each of `values` is one value of `key`, or those of a bin. The result is in their order.

    Unless `key` is known to matter on average, it takes much more to call a value worse.
    """
    tried = surface.axes[other].points(_TUNING_POINTS)
    found = surface.estimate([{key: each, other: [value]} for each in values for value in tried])
    table = found.values.reshape(len(values), len(tried))
    # Each draw picks its own best value of the other setting, to count that uncertainty too.
    maxima = found.draws(_DRAWS).reshape(-1, *table.shape).max(2)
    maxima += table.max(1) - np.median(maxima, axis=0)
    best, rows = int(table.max(1).argmax()), []
    # The best was picked from among them, so the gaps' intervals must hold for all pairs at once.
    tail = _TAILS[0] / max(1, len(values) * (len(values) - 1) / 2)
    for n, each in enumerate(values):
        f1 = Estimate(float(table[n].max()), *np.quantile(maxima[:, n], _TAILS).tolist())
        ends = np.quantile(maxima[:, best] - maxima[:, n], [tail, 1 - tail]).tolist()
        behind = None if n == best else Estimate(float(table.max()) - f1.value, *ends)
        margin = 1.0 if matters else _STRICT_MARGIN
        worse = behind is not None and behind.value > margin * (behind.value - behind.low)
        rows.append(TunedValue(each[0], tried[table[n].argmax()], f1, behind, worse))
    return rows
