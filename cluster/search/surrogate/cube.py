"""A search space as points in a unit cube, where a model can measure how alike two configs are."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from search_spaces.distributions import Choice, Distribution, Range
from search_spaces.space import Space, Variant

_ONE_HOT = 0.5  # an option without an order is a feature, which is this much where it is taken
_MAX_DISCRETE_VALUES = 8  # a range of more whole numbers is treated like a continuous one


@dataclass(frozen=True)
class Axis:
    """One thing that a config chooses: a searched setting, or the branch of a `one_of`."""

    name: str  # as `Space.draw` asks for it, such as "model[1].heads"
    key: str  # such as "model.heads"; empty for a branch
    domain: Distribution

    @cached_property
    def options(self) -> tuple[Any, ...]:
        """Those of a choice, sorted if they are numbers; none for a range."""
        if isinstance(self.domain, Range):
            return ()
        options = self.domain.options
        return tuple(sorted(options)) if all(map(_is_number, options)) else options

    @cached_property
    def ordered(self) -> bool:
        return bool(self.key) and all(map(_is_number, self.options))

    @cached_property
    def discrete(self) -> bool:
        """Whether it is a choice, or a short range of whole numbers."""
        domain = self.domain
        return isinstance(domain, Choice) or (
            domain.integer and domain.high - domain.low < _MAX_DISCRETE_VALUES
        )

    def position(self, value: Any) -> float:
        """From 0 to 1 inside the domain, and NaN for a value that has no place on this axis."""
        if isinstance(self.domain, Range):
            if not _is_number(value) or (self.domain.log and value <= 0):
                return math.nan
            low, high = self._ends
            return ((math.log(value) if self.domain.log else value) - low) / (high - low or 1)
        if value in self.options:
            return (self.options.index(value) + 0.5) / len(self.options)
        if self.ordered and _is_number(value):
            return self.position(min(self.options, key=lambda option: abs(option - value)))
        return math.nan

    def value(self, position: float) -> Any:
        if not isinstance(self.domain, Range):
            return self.options[min(int(position * len(self.options)), len(self.options) - 1)]
        low, high = self._ends
        value = low + position * (high - low)
        value = math.exp(value) if self.domain.log else value
        value = min(max(value, self.domain.low), self.domain.high)
        return round(value) if self.domain.integer else float(value)

    def values(self, positions: np.ndarray) -> np.ndarray:
        """As `value` for many positions. Those of a range may lie outside it."""
        if count := len(self.options):
            return np.array(self.options, object)[
                np.minimum(positions * count, count - 1).astype(int)
            ]
        assert isinstance(self.domain, Range)
        low, high = self._ends
        values = low + positions * (high - low)
        values = np.exp(values) if self.domain.log else values
        return values.round() if self.domain.integer else values

    def snap(self, positions: np.ndarray) -> np.ndarray:
        """Move positions between 0 and 1 to those of the values that they stand for."""
        if count := len(self.options):
            return (np.minimum(np.floor(positions * count), count - 1) + 0.5) / count
        assert isinstance(self.domain, Range)
        if not self.domain.integer:
            return positions
        (low, high), log = self._ends, self.domain.log
        values = low + positions * (high - low)
        values = (np.exp(values) if log else values).round().clip(self.domain.low, self.domain.high)
        return ((np.log(values) if log else values) - low) / (high - low)

    def length_of_factor(self, factor: float) -> float | None:
        """How far a value moves when it is multiplied by `factor`, on a logarithmic axis."""
        if isinstance(self.domain, Range) and self.domain.log:
            return math.log(factor) / (self._ends[1] - self._ends[0] or 1)
        return None

    @cached_property
    def _ends(self) -> tuple[float, float]:
        """A whole number owns the half unit to each side of it."""
        assert isinstance(self.domain, Range)
        margin = 0.5 if self.domain.integer else 0
        low, high = self.domain.low - margin, self.domain.high + margin
        return (math.log(low), math.log(high)) if self.domain.log else (low, high)


class Cube:
    """A point has a position on each axis, or NaN on those of branches that it does not take."""

    def __init__(self, space: Space) -> None:
        self.space = space
        axes: dict[str, Axis] = {}
        for variant in space.variants:
            for name, (_, count) in variant.branches.items():
                axes[name] = Axis(name, "", Choice(tuple(range(count))))
            for key, leaf in variant.leaves.items():
                if leaf.searched:
                    axes[leaf.name] = Axis(leaf.name, key, leaf.value)
        self.axes = list(axes.values())
        # For each variant: the positions that its branches fix, and the axes that are free in it.
        self._fixed = np.array([self.point(_branches(variant)) for variant in space.variants])
        names = [{leaf.name for leaf in variant.leaves.values()} for variant in space.variants]
        self._free = np.array([[axis.name in own for axis in self.axes] for own in names], bool)
        widths = [1 if axis.ordered else len(axis.options) for axis in self.axes]
        self.feature_axes = np.repeat(np.arange(len(self.axes)), widths)  # each feature's axis
        # For the features that stand for an option without an order: which, and of how many.
        self._option_numbers = np.array([n for width in widths for n in range(width)])
        self._option_counts = np.repeat(
            [0 if a.ordered else len(a.options) for a in self.axes], widths
        )
        self.discrete = np.array([axis.discrete for axis in self.axes], bool)

    def point(self, choices: Mapping[str, Any]) -> np.ndarray:
        """`choices` are by the axes' names, as `Space.draw` asks for them."""
        return np.array(
            [a.position(choices[a.name]) if a.name in choices else math.nan for a in self.axes]
        )

    def choices(self, point: np.ndarray) -> dict[str, Any]:
        placed = zip(self.axes, point.tolist(), strict=True)
        return {axis.name: axis.value(at) for axis, at in placed if not math.isnan(at)}

    def locate(self, config: Mapping[str, Any]) -> np.ndarray:
        """The point of a config that may be partial, or lie outside the space."""
        variant = self.space.best_variants(config)[0]
        choices = {leaf.name: config[key] for key, leaf in variant.leaves.items() if key in config}
        return self.point(choices | _branches(variant))

    def centres(self) -> np.ndarray:
        """The middle of each variant of the space."""
        return np.where(self._free, self._snapped(np.full(self._free.shape, 0.5)), self._fixed)

    def variant_of(self, points: np.ndarray) -> np.ndarray:
        """For each point, the index of its variant in the space."""
        is_branch = np.array([not axis.key for axis in self.axes], bool)
        return (points[:, None, is_branch] == self._fixed[:, is_branch]).sum(2).argmax(1)

    def values(self, points: np.ndarray, keys: Iterable[str]) -> dict[str, np.ndarray]:
        """Each point's value of each setting, searched or not; None where the spec gives none."""
        variants, columns = self.variant_of(points), {}
        for key in keys:
            leaves = (variant.leaves.get(key) for variant in self.space.variants)
            fixed = [leaf.domain.landmarks()[0] if leaf else None for leaf in leaves]
            columns[key] = np.array(fixed, object)[variants]
        for axis, at in zip(self.axes, points.T, strict=True):
            if axis.key in columns:
                placed = ~np.isnan(at)
                columns[axis.key][placed] = axis.values(at[placed])
        return columns

    def random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        variants = rng.integers(len(self._fixed), size=count)
        drawn = self._snapped(rng.random((count, len(self.axes))))
        return self.allowed(np.where(self._free[variants], drawn, self._fixed[variants]))

    def around(
        self, points: np.ndarray, spread: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A neighbour of each point, in the same branch. `spread` is a column of deviations."""
        moved = np.clip(points + spread * rng.standard_normal(points.shape), 0, 1)
        is_choice = np.array([bool(axis.options) for axis in self.axes], bool)
        redrawn = is_choice & (rng.random(points.shape) < spread)
        moved = self._snapped(np.where(redrawn, rng.random(points.shape), moved))
        is_branch = np.array([not axis.key for axis in self.axes], bool)
        return self.allowed(np.where(is_branch | np.isnan(points), points, moved))

    def allowed(self, points: np.ndarray) -> np.ndarray:
        """The nearest points that may be tried. Without `search.limits`, all may."""
        return points

    def features(self, points: np.ndarray) -> np.ndarray:
        """`[points, features]`, with 0 for the middle of an axis and for one that is not taken."""
        at = points[:, self.feature_axes]
        taken = np.floor(at * self._option_counts) == self._option_numbers
        return np.where(self._option_counts, _ONE_HOT * taken, filled(at - 0.5, 0))

    def _snapped(self, points: np.ndarray) -> np.ndarray:
        for n, axis in enumerate(self.axes):
            points[:, n] = axis.snap(points[:, n])
        return points


def filled(values: np.ndarray, default: float) -> np.ndarray:
    """With `default` for NaN. On small arrays, `np.nan_to_num` takes several times as long."""
    return np.where(np.isnan(values), default, values)


def _branches(variant: Variant) -> dict[str, int]:
    return {name: taken for name, (taken, _) in variant.branches.items()}


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
