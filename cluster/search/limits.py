"""Filtering configs by `search.limits`, using latencies and sizes measured before the search.

A config's shape is the settings that affect its latency and size. A search only tries shapes that
were measured and are within the limits.
"""

import hashlib
import random
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from cluster.search.surrogate.cube import Cube
from cluster.spec.extreme_configs import smallest_draws
from cluster.spec.plan import Plan
from search_spaces.space import Config, random_chooser
from trainables.profiling.model_costs import Cost
from trainables.state.config import TrialConfig

_KEYS_WITHOUT_COST = {
    f"model.{key}" for key in ("dropout", "survival", "layer_decay", "frozen_blocks", "max_answer")
}
_MAX_SHAPES, _MAX_REPEATED_DRAWS, _DRAWS_PER_LISTED_CONFIG = 2000, 500, 8


def affects_cost(key: str) -> bool:
    return key == "train.init_from" or (key.startswith("model.") and key not in _KEYS_WITHOUT_COST)


def shape(config: TrialConfig) -> str:
    """A hash of the config's shape. It is hashed so that the stored key names no reader or file."""
    settings = [item for item in config.identity() if affects_cost(item[0])]
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:16]


def shapes_of(plan: Plan) -> dict[str, Config]:
    """One config for each shape, deterministically: the smallest, the listed, then random ones."""
    space, choose, found = plan.spec.space, random_chooser(random.Random(0)), dict[str, Config]()

    def draws() -> Iterator[Config]:
        yield from smallest_draws(plan)
        for listed in plan.spec.listed() * _DRAWS_PER_LISTED_CONFIG:
            yield space.draw(choose, listed)
        repeats = 0
        while len(found) < _MAX_SHAPES and repeats < _MAX_REPEATED_DRAWS:
            before = len(found)
            yield space.draw(choose)
            repeats = repeats + 1 if len(found) == before else 0

    for config in draws():
        if typed := plan.resolve(config):
            found.setdefault(shape(typed), config)
    return found


class LimitFilter:
    """Says which configs are within `search.limits`, and moves others to one that is."""

    def __init__(self, plan: Plan, costs: Mapping[str, Cost]) -> None:
        """`costs` are by shape. Without any, every config is allowed."""
        self._plan, self._costs = plan, costs

    def cost(self, config: TrialConfig) -> Cost | None:
        return self._costs.get(shape(config)) if self._costs else None

    def allows(self, config: TrialConfig) -> bool:
        cost = self.cost(config)
        return not self._costs or (cost is not None and self._plan.spec.search.limits.allow(*cost))

    @cached_property
    def cube(self) -> Cube:
        """The space as a unit cube, restricted to the shapes that are within the limits."""
        if not self._costs:
            return Cube(self._plan.spec.space)
        space, allow = self._plan.spec.space, self._plan.spec.search.limits.allow
        configs = [
            config
            for digest, config in shapes_of(self._plan).items()
            if digest in self._costs and allow(*self._costs[digest])
        ]
        return _LimitedCube(self._plan, configs) if configs else Cube(space)

    def nearest(self, config: Config) -> Config:
        """The config with its shape replaced by the nearest one that is within the limits."""
        point = self.cube.locate(config)[None]
        choices = self.cube.choices(self.cube.allowed(point)[0])
        return self._plan.spec.space.draw(lambda name, each: choices.get(name, each.landmarks()[0]))


class _LimitedCube(Cube):
    def __init__(self, plan: Plan, fitting: list[Config]) -> None:
        super().__init__(plan.spec.space)
        self._fitting = np.array([self.locate(config) for config in fitting])
        self._is_shape_axis = np.array(
            [affects_cost(a.key) if a.key else a.name.startswith("model") for a in self.axes], bool
        )
        self._is_model_axis = np.array([axis.name.startswith("model") for axis in self.axes], bool)

    def allowed(self, points: np.ndarray) -> np.ndarray:
        """Move each point to the nearest shape that is within the limits."""
        ours, theirs = (
            points[:, None, self._is_shape_axis],
            self._fitting[None, :, self._is_shape_axis],
        )
        # An axis that only one of the two has belongs to another model, and is far away.
        gaps = np.nan_to_num(np.abs(ours - theirs)) + 10 * (np.isnan(ours) != np.isnan(theirs))
        nearest = self._fitting[gaps.sum(2).argmin(1)]
        other_branch = self._is_model_axis & (np.isnan(points) != np.isnan(nearest))
        return np.where(self._is_shape_axis | other_branch, nearest, points)
