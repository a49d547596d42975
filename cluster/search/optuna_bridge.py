"""Converting a run's trials to Optuna's, and asking Optuna for configs.

A sampler creates a new study for each proposal, so that the run stays the only state.
"""

from copy import copy
from datetime import datetime
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from cluster.run.trial import Trial
from cluster.search.studies import to_optuna
from search_spaces.distributions import Choice, Distribution
from search_spaces.space import Space


class _ShallowCopiedTrial(FrozenTrial):
    """A trial that `Study.add_trial` copies shallowly. Deep copies cost a third of a proposal."""

    def __deepcopy__(self, memo: object) -> "_ShallowCopiedTrial":
        return copy(self)


class OptunaBridge:
    """Converts trials to Optuna's `FrozenTrial`, and caches each trial's parameters."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._located: dict[int, tuple[dict[str, Any], dict[str, BaseDistribution]]] = {}

    def frozen_trial(
        self,
        trial: Trial,
        state: TrialState,
        value: float | None = None,
        intermediate_values: dict[int, float] | None = None,
        user_attrs: dict[str, Any] | None = None,
    ) -> FrozenTrial:
        """The trial for Optuna. Its parameters are `Space.draw`'s choices that lie in the space."""
        if trial.number not in self._located:
            choices = self._space.locate(trial.config)
            self._located[trial.number] = (
                {name: value for name, (_, value) in choices.items()},
                {name: to_optuna(domain) for name, (domain, _) in choices.items()},
            )
        params, distributions = self._located[trial.number]
        now = datetime.now()
        return _ShallowCopiedTrial(
            number=-1,  # the study assigns the number and the id
            trial_id=-1,
            state=state,
            value=value,
            datetime_start=now,
            datetime_complete=now if state.is_finished() else None,
            params=params,
            distributions=distributions,
            user_attrs=user_attrs or {},
            system_attrs={},
            intermediate_values=intermediate_values or {},
        )


def best_and_newest(ranked: list[Trial], best: int, newest: int) -> list[tuple[int, Trial]]:
    """The best and the newest trials with their ranks, oldest first, to cap a proposal's cost."""
    recent = max((trial.number for trial in ranked), default=0) - newest
    kept = [(rank, t) for rank, t in enumerate(ranked) if rank < best or t.number > recent]
    return sorted(kept, key=lambda each: each[1].number)


def suggest(trial: optuna.Trial, name: str, distribution: Distribution) -> Any:
    """Draw a value from one of our distributions with Optuna's `suggest_*` methods."""
    if isinstance(distribution, Choice):
        return trial.suggest_categorical(name, distribution.options)
    low, high, log = distribution.low, distribution.high, distribution.log
    if distribution.integer:
        return trial.suggest_int(name, int(low), int(high), log=log)
    return trial.suggest_float(name, low, high, log=log)
