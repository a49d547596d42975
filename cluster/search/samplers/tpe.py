"""Optuna's TPE: Bergstra et al. (2011), "Algorithms for Hyper-Parameter Optimization".

A new study is told of the run's trials for each proposal, so the run stays the only state.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from cluster.run.trial import Trial
from cluster.search.samplers import Candidate, Sampler
from cluster.search.situation import Situation
from cluster.search.studies import to_optuna
from cluster.spec.plan import Plan
from search_spaces.distributions import Choice, Distribution
from trainables.progress import UNHEALTHY

_STARTUP_TRIALS = 8  # which are random
_FEWEST_JUDGED = 4
_TRIES = 12
# It is told of the best and the newest trials only, so that a proposal's cost has a ceiling.
_BEST_TOLD, _NEWEST_TOLD = 20, 40


class _Shared(dict[str, BaseDistribution]):
    """Distributions that are not copied with their trial. Copies were most of a proposal's cost."""

    def __deepcopy__(self, memo: object) -> "_Shared":
        return self


class TpeSampler:
    def __init__(self, plan: Plan) -> None:
        self._space = plan.spec.space
        self._located: dict[int, tuple[dict[str, Any], dict[str, BaseDistribution]]] = {}

    def candidates(self, search: Situation, rng: Random) -> Iterator[Candidate]:
        """TPE needs only an order, so it is told each trial's rank.

        That keeps scores from different rungs apart, and puts diverged, collapsed and
        out-of-memory configs last. Told as failures, Optuna would ignore them and go there again.
        """
        if len(search.trials) < _STARTUP_TRIALS:
            return
        ranked, seed = search.standings.ranked(), rng.getrandbits(32)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_FEWEST_JUDGED, seed=seed, multivariate=True, group=True
            )
        study = optuna.create_study(sampler=sampler, direction="minimize")
        recent = max(trial.number for trial in ranked) - _NEWEST_TOLD
        told = {
            trial.number: self._told(trial, rank)
            for rank, trial in enumerate(ranked)
            if rank < _BEST_TOLD or trial.number > recent
        }
        study.add_trials(frozen for _, frozen in sorted(told.items()) if frozen)
        for _ in range(_TRIES):
            asked = study.ask()
            yield Candidate(self._space.draw(partial(suggest, asked)))
            study.tell(asked, len(ranked))  # it was invalid or a repeat: steer away

    def _told(self, trial: Trial, rank: int) -> FrozenTrial | None:
        judged = trial.state in UNHEALTHY or (trial.evaluations and trial.state != "failed")
        if not judged and trial.state != "running":
            return None
        if trial.number not in self._located:
            choices = self._space.locate(trial.config)
            self._located[trial.number] = (
                {name: value for name, (_, value) in choices.items()},
                _Shared({name: to_optuna(domain) for name, (domain, _) in choices.items()}),
            )
        params, distributions = self._located[trial.number]
        frozen = optuna.trial.create_trial(
            state=TrialState.COMPLETE if judged else TrialState.RUNNING,
            value=rank if judged else None,
            params=params,
            distributions=distributions,
        )
        frozen.distributions = distributions
        return frozen


def suggest(trial: optuna.Trial, name: str, distribution: Distribution) -> Any:
    if isinstance(distribution, Choice):
        return trial.suggest_categorical(name, distribution.options)
    low, high, log = distribution.low, distribution.high, distribution.log
    if distribution.integer:
        return trial.suggest_int(name, int(low), int(high), log=log)
    return trial.suggest_float(name, low, high, log=log)


SAMPLER: type[Sampler] = TpeSampler
