"""The score model as an Optuna sampler."""

from collections.abc import Iterator
from itertools import chain, compress, repeat
from operator import is_not
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial

from cluster.search.optuna_bridge import BROKEN, OUTSIDE, SECONDS
from cluster.search.studies import to_optuna
from cluster.search.surrogate.acquisition import best_points
from cluster.search.surrogate.model import ScoreModel
from cluster.search.surrogate.observations import Observation


class StudyReader:
    """Reads a study's trials as the model's observations, and again only those that changed."""

    def __init__(self, model: ScoreModel, unit: float) -> None:
        """A trial has an intermediate value for each rung, which is divided by `unit`."""
        self.model, self._unit = model, unit
        # These two are by the trials' numbers.
        self._trials: list[FrozenTrial] = []
        self._observations: list[Observation | None] = []

    def observations(self, trials: list[FrozenTrial]) -> list[Observation]:
        """Of a study's trials from its first on, less those that ended without a result, such as
        invalid configs.
        """
        found = self._observations[: len(trials)]
        found += [None] * (len(trials) - len(found))
        # The storage replaces a trial that changes.
        for trial in compress(trials, map(is_not, trials, chain(self._trials, repeat(None)))):
            found[trial.number] = self._observation(trial, found[trial.number])
        self._trials, self._observations = list(trials), found
        return list(filter(None, found))

    def _observation(self, trial: FrozenTrial, known: Observation | None) -> Observation | None:
        notes, broken = trial.user_attrs, BROKEN in trial.user_attrs
        if trial.state.is_finished() and not (trial.intermediate_values or broken):
            return None
        curve = tuple(
            value / self._unit for value in trial.intermediate_values.values() if not broken
        )
        # Until a trial has a result, its parameters may still be corrected.
        if not (known and (curve or broken) and (known.curve, known.broken) == (curve, broken)):
            point = self.model.cube.point(trial.params | notes.get(OUTSIDE, {}))
            known = Observation(trial.number, point, curve, broken, notes.get(SECONDS, np.nan))
        return known


class ScoreModelSampler(BaseSampler):
    """Proposes the config with the highest acquisition value.

    Asked again before any trial has changed, it takes its last proposal to have been turned down,
    and offers the next best.
    """

    def __init__(self, reader: StudyReader, seed: int) -> None:
        self._reader, self._cube = reader, reader.model.cube
        self._rng = np.random.default_rng(seed)
        self._seen: list[Observation] | None = None
        self._offers: Iterator[np.ndarray] = iter(())

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {axis.name: to_optuna(axis.domain) for axis in self._cube.axes}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        seen = self._reader.observations(study.get_trials(deepcopy=False)[: trial.number])
        point = next(self._offers, None) if seen == self._seen else None
        if point is None:
            pending = [each for each in seen if not each.curve and not each.broken]
            self._seen = seen
            self._offers = iter(best_points(self._reader.model, seen, pending, self._rng))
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
