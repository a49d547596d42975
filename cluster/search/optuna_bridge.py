"""Telling an Optuna study of a run's trials, and asking it for configs.

A sampler makes a new study for each proposal, so that the run stays the only state.
"""

from copy import copy
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from cluster.run.trial import Trial
from cluster.search.studies import to_optuna
from search_spaces.distributions import Choice, Distribution
from search_spaces.space import Space


class _Told(FrozenTrial):
    """A study gets a shallow copy of it. Deep ones would be a third of a proposal's cost."""

    def __deepcopy__(self, memo: object) -> "_Told":
        return copy(self)


class OptunaBridge:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._located: dict[int, tuple[dict[str, Any], dict[str, BaseDistribution]]] = {}

    def told(self, trial: Trial, state: TrialState, **more: Any) -> FrozenTrial:
        """Its parameters are the choices that `Space.draw` makes, less any outside the space."""
        if trial.number not in self._located:
            choices = self._space.locate(trial.config)
            self._located[trial.number] = (
                {name: value for name, (_, value) in choices.items()},
                {name: to_optuna(domain) for name, (domain, _) in choices.items()},
            )
        frozen = optuna.trial.create_trial(state=state, **more)
        frozen.__class__ = _Told
        frozen.params, frozen.distributions = self._located[trial.number]
        return frozen


def best_and_newest(ranked: list[Trial], best: int, newest: int) -> list[tuple[int, Trial]]:
    """Some trials with their ranks, oldest first, so that a proposal's cost has a ceiling."""
    recent = max((trial.number for trial in ranked), default=0) - newest
    kept = [(rank, t) for rank, t in enumerate(ranked) if rank < best or t.number > recent]
    return sorted(kept, key=lambda each: each[1].number)


def suggest(trial: optuna.Trial, name: str, distribution: Distribution) -> Any:
    if isinstance(distribution, Choice):
        return trial.suggest_categorical(name, distribution.options)
    low, high, log = distribution.low, distribution.high, distribution.log
    if distribution.integer:
        return trial.suggest_int(name, int(low), int(high), log=log)
    return trial.suggest_float(name, low, high, log=log)
