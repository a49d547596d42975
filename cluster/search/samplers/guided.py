"""Bayesian optimisation that starts from what is known: recipes, listed configs and earlier runs.

That prior fades as the scores come in, as in Hvarfner et al. (2022), "πBO: Augmenting Acquisition
Functions with User Beliefs for Bayesian Optimization". The model is in `cluster/search/surrogate/`.
"""

import math
from collections.abc import Iterator
from functools import partial
from random import Random

import optuna
from optuna.trial import FrozenTrial, TrialState

from cluster.run.trial import Trial
from cluster.search.optuna_bridge import OptunaBridge, best_and_newest, suggest
from cluster.search.recipes import models_of, nearest_to_recipe, recipe
from cluster.search.samplers import Candidate, Sampler
from cluster.search.state import SearchState
from cluster.search.studies import quiet_optuna
from cluster.search.surrogate.optuna_sampler import COST, RungSampler
from cluster.search.surrogate.prior import Guess, Prior
from cluster.spec.plan import Plan
from search_spaces.space import Config

_MAX_RECIPES, _MAX_EARLIER_WINNERS = 4, 3
# Until this many trials have a score or have broken, a proposal is mostly the prior's.
_STARTUP = 7
# After the first few trials this share is always random, in case prior and model are both wrong.
_RANDOM_SHARE, _TRIALS_BEFORE_RANDOM = 0.05, 6
_BEST_TOLD, _NEWEST_TOLD = 40, 70
_TRIES = 40
_SCREENING_SHARE = 0.7  # roughly, of a time budget: the rest goes on finishing the best trials


class GuidedSampler:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._space = plan, plan.spec.space
        self._bridge = OptunaBridge(self._space)
        self._models = models_of(self._space)
        self._prior: Prior | None = None

    def candidates(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        yield from self._openings(search, rng)
        if rng.random() < _RANDOM_SHARE and len(search.trials) >= _TRIALS_BEFORE_RANDOM:
            return
        cube = search.limit_filter.cube
        self._prior = self._prior or Prior(cube, self._guesses(), search.transfer_history)
        told = best_and_newest(search.rung_results.ranked(), _BEST_TOLD, _NEWEST_TOLD)
        trials = [trial for _, trial in told if self._lies_inside(trial)]
        informed = sum(bool(trial.evaluations or trial.broken) for trial in trials) >= _STARTUP
        if not cube.axes:
            return
        seed, doubt = rng.getrandbits(32), search.rung_results.doubt
        with quiet_optuna():
            sampler = RungSampler(cube, self._prior, seed, _to_come(search), doubt)
            study = optuna.create_study(sampler=sampler, direction="maximize")
        study.add_trials(self._told(trial, search) for trial in trials)
        for _ in range(_TRIES):
            asked = study.ask()
            config = self._space.draw(partial(suggest, asked))
            yield Candidate(config, "model" if informed else "prior")
            with quiet_optuna():
                study.tell(asked, state=TrialState.PRUNED)  # it was invalid or a repeat

    def _openings(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        """The first trials are the earlier runs' winners, and then each model's recipe."""
        turn = sum(trial.listed is None and trial.origin is None for trial in search.trials)
        winners = [
            lesson.trials[0].config for lesson in search.transfer_history[:_MAX_EARLIER_WINNERS]
        ]
        models, epochs = self._models[:_MAX_RECIPES], self._plan.epochs
        for _ in range(_TRIES):
            if turn < len(winners):
                yield Candidate(self._nearest(winners[turn], rng), "earlier run")
            elif turn - len(winners) < len(models):
                config = nearest_to_recipe(*models[turn - len(winners)], epochs, rng)
                known = recipe(config, epochs).keys() & self._space.searched_keys()
                if known or len(models) > 1:
                    yield Candidate(config, "recipe")

    def _guesses(self) -> list[Guess]:
        epochs = self._plan.epochs
        configs = [nearest_to_recipe(*model, epochs, Random(0)) for model in self._models]
        guesses = [Guess(config, recipe(config, epochs)) for config in configs]
        for listed in self._plan.spec.listed():  # one that names no model is a guess for each
            fitting = self._space.best_variants(listed)
            models = [(variant, name) for variant, name in self._models if variant in fitting]
            named = [nearest_to_recipe(*model, epochs, Random(0)) | listed for model in models]
            guesses += [Guess(config, listed) for config in named or [listed]]
        return guesses

    def _nearest(self, config: Config, rng: Random) -> Config:
        """In this space, with the settings that `config` lacks drawn at random."""
        leaves = self._space.best_variants(config)[0].leaves
        return {
            key: leaf.domain.near(config[key], rng, 0) if key in config else leaf.domain.sample(rng)
            for key, leaf in leaves.items()
        }

    def _lies_inside(self, trial: Trial) -> bool:
        """A listed config may lie outside the space, where the model has no place for it."""
        if trial.listed is None:
            return True
        leaves = self._space.best_variants(trial.config)[0].leaves
        searched = ((key, leaf) for key, leaf in leaves.items() if leaf.searched)
        return all(trial.config.get(key) in leaf.domain for key, leaf in searched)

    def _told(self, trial: Trial, search: SearchState) -> FrozenTrial:
        if trial.broken:
            return self._bridge.frozen_trial(trial, TrialState.FAIL)
        # Only time makes a slow config dearer. A budget of trials also stays repeatable so.
        timed = search.budget.seconds < math.inf
        return self._bridge.frozen_trial(
            trial,
            TrialState.RUNNING,  # even if it is stopped, since it may yet be promoted
            intermediate_values=dict(enumerate(search.objective.curve(trial))),
            user_attrs={COST: search.whole_seconds(trial)} if timed else {},
        )


def _to_come(search: SearchState) -> float:
    """About how many more configs the budget has room for, at the rate so far."""
    budget, tried = search.budget, search.own_trials
    by_count = budget.trials - tried
    if budget.seconds == math.inf or not budget.spent or not search.rung_results.by_rung[0]:
        return by_count
    return min(by_count, _SCREENING_SHARE * tried * max(0, budget.left) / budget.spent)


SAMPLER: type[Sampler] = GuidedSampler
