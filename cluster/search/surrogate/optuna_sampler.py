"""The model of the scores, as a sampler for an Optuna study."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial, TrialState

from cluster.search.studies import to_optuna
from cluster.search.surrogate.acquiring import Seen, best_points
from cluster.search.surrogate.cube import Cube
from cluster.search.surrogate.prior import Prior

COST = "seconds"  # the user attribute that holds a trial's cost, if cheap configs are preferred


class RungSampler(BaseSampler):
    """Learns from a study's intermediate values: one for each rung, with more being better.

    A failed trial counts against its config. One that was pruned with no value is taken to have
    been turned down untried, and the next best point is offered in its place.
    """

    def __init__(
        self, cube: Cube, prior: Prior, seed: int, to_come: float, doubt: float = 0.0
    ) -> None:
        """`to_come` is about how many trials the budget still has room for.

        `doubt` is in the first rung, as `RungResults.doubt` gives it.
        """
        self._cube, self._prior, self._to_come, self._doubt = cube, prior, to_come, doubt
        self._rng = np.random.default_rng(seed)
        self._offers: Iterator[np.ndarray] = iter(())

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {axis.name: to_optuna(axis.domain) for axis in self._cube.axes}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        earlier = [each for each in study.get_trials(deepcopy=False) if each.number < trial.number]
        point = next(self._offers, None) if earlier and _was_turned_down(earlier[-1]) else None
        if point is None:
            self._offers = iter(
                best_points(self._cube, self._prior, self._seen(earlier), self._rng, self._to_come)
            )
            point = next(self._offers)
        return self._cube.choices(point)

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Only for a parameter that is not in the cube."""
        chance = RandomSampler(int(self._rng.integers(2**32)))
        return chance.sample_independent(study, trial, param_name, param_distribution)

    def _seen(self, trials: list[FrozenTrial]) -> Seen:
        judged = [t for t in trials if t.intermediate_values or t.state == TrialState.FAIL]
        running = [t for t in trials if not t.intermediate_values and t.state == TrialState.RUNNING]
        return Seen(
            self._points(judged),
            [_curve(trial) for trial in judged],
            np.array([trial.user_attrs.get(COST, math.nan) for trial in judged]),
            self._points(running),
            self._doubt,
        )

    def _points(self, trials: list[FrozenTrial]) -> np.ndarray:
        points = [self._cube.point(trial.params) for trial in trials]
        return np.reshape(points, (len(trials), len(self._cube.axes)))


def _curve(trial: FrozenTrial) -> list[float]:
    if trial.state == TrialState.FAIL:
        return []
    return [value for _, value in sorted(trial.intermediate_values.items())]


def _was_turned_down(trial: FrozenTrial) -> bool:
    return trial.state == TrialState.PRUNED and not trial.intermediate_values
