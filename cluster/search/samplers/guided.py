"""Bayesian optimisation of the final score: Swersky et al. (2014), "Freeze-Thaw Bayesian
Optimization".

The first trials are what is known to work, and probes of much lower learning rates. After them the
model in `cluster/search/surrogate/` proposes.
"""

import math
from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np

from cluster.run.trial import Trial
from cluster.search.recipes import models_of, nearest_to_recipe, recipe
from cluster.search.samplers import Candidate, Sampler
from cluster.search.state import SearchState
from cluster.search.surrogate.acquisition import near_copies
from cluster.search.surrogate.encoding import RATE
from cluster.search.surrogate.optuna_sampler import ScoreModelSampler
from cluster.spec.plan import Plan
from search_spaces.space import Config

_MAX_RECIPES, _MAX_EARLIER_WINNERS = 4, 3
_PROBE_DIVISORS = 8, 64  # of the first recipe's rate
_TRIES = 40
_TRIALS_IN_A_SHORT_TIME = 12  # the fewest that a time budget is assumed to have room for


class GuidedSampler:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._space = plan, plan.spec.space
        self._tried: set[tuple[str, Any]] = set()  # each setting's values, in the trials noted
        self._trials_noted = 0

    def candidates(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        if not any(
            trial.proposer in ("prior", "model") and not trial.origin for trial in search.trials
        ):
            yield from self._earlier_winners(search, rng)
            yield from self._recipes(search, rng)
            yield from self._probes(search, rng)
        if not search.limit_filter.cube.axes:
            return
        sampler = ScoreModelSampler(search.predictor.reader, rng.getrandbits(32))
        proposer = "model" if search.rung_results.by_rung[0] else "prior"
        for config in search.study.ask(sampler, _TRIES):
            if untried := self._untried_options(search, config):
                yield Candidate(config | untried, proposer)
            yield Candidate(config, proposer)

    def _earlier_winners(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        runs = search.transfer_history[:_MAX_EARLIER_WINNERS]
        for run in runs[_count(search, "earlier run") :]:
            for _ in range(_TRIES):
                config = self._nearest(run.trials[0].config, rng)
                if not _is_near_copy(search, config):
                    yield Candidate(config, "earlier run")

    def _recipes(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        epochs, turn = self._plan.epochs, sum(trial.recipe for trial in search.trials)
        models = models_of(self._space, search.untuned)[:_MAX_RECIPES]
        if search.untuned and search.settings.trials:  # the others tune the best, to be averaged
            models = models[: max(2, search.settings.trials // 2)]
        for model in models[turn:]:
            for _ in range(_TRIES):
                config = nearest_to_recipe(model, epochs, rng)
                known = model.recipe(config, epochs).keys() & self._space.searched_keys()
                if not known and len(models) == 1:
                    return
                yield Candidate(config, "recipe")

    def _probes(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        """The first recipe at much lower rates, in case it is far too high for this data."""
        first = next((trial.config for trial in search.trials if trial.recipe), None)
        if not first or RATE not in recipe(first, self._plan.epochs):
            return
        leaves = self._space.best_variants(first)[0].leaves
        if RATE not in leaves:
            return
        for divisor in _PROBE_DIVISORS[_count(search, "probe") :]:
            rate = leaves[RATE].domain.near(float(f"{first[RATE] / divisor:.3g}"), rng, 0)
            config = self._nearest(first, rng) | {RATE: rate}
            if not _is_near_copy(search, config):
                yield Candidate(config, "probe")

    def _untried_options(self, search: SearchState, config: Config) -> Config:
        """For each discrete setting, a value that no trial has had; none if the space is large."""
        cube, settings = search.limit_filter.cube, search.settings
        options = {a.name: a.domain.values() or () for a in cube.axes if a.key and a.discrete}
        expected = max(_TRIALS_IN_A_SHORT_TIME, len(search.trials)) if settings.time else math.inf
        needed = sum(len(values) - 1 for values in options.values())
        if 2 * needed > min(expected, settings.trials or math.inf):
            return {}
        tried = self._tried_values(search.trials)
        untried = {}
        for key, leaf in self._space.best_variants(config)[0].leaves.items():
            left = [each for each in options.get(leaf.name, ()) if (leaf.name, each) not in tried]
            if left and config[key] not in left:
                untried[key] = left[-1]
        return untried

    def _tried_values(self, trials: list[Trial]) -> set[tuple[str, Any]]:
        for trial in trials[self._trials_noted :]:
            located = self._space.locate(trial.config)
            self._tried.update((name, value) for name, (_, value) in located.items())
        self._trials_noted = len(trials)
        return self._tried

    def _nearest(self, config: Config, rng: Random) -> Config:
        """In this space, with the settings that `config` lacks drawn at random."""
        leaves = self._space.best_variants(config)[0].leaves
        return {
            key: leaf.domain.near(config[key], rng, 0) if key in config else leaf.domain.sample(rng)
            for key, leaf in leaves.items()
        }


def _count(search: SearchState, proposer: str) -> int:
    return sum(trial.proposer == proposer for trial in search.trials)


def _is_near_copy(search: SearchState, config: Config) -> bool:
    cube = search.limit_filter.cube
    tried = np.array([cube.locate(trial.config) for trial in search.trials])
    return bool(near_copies(cube, cube.locate(config)[None], tried)[0])


SAMPLER: type[Sampler] = GuidedSampler
