"""Proposing new configs. It keeps no state of its own: each proposal is derived from the trials."""

import random
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from cluster.record import Trial
from cluster.settings import SearchSettings
from cluster.studies import to_optuna
from search_spaces.distributions import Choice, Distribution
from search_spaces.space import Config, Space, random_chooser
from trainables.config import TrialConfig
from trainables.progress import UNHEALTHY

_STARTUP_TRIALS = 8
_TPE_TRIES = 12
_RANDOM_TRIES = 2000
_MOST_LISTED = 100_000
# TPE is told of the best and the newest trials only, so that a proposal's cost has a ceiling.
_BEST_TOLD, _NEWEST_TOLD = 60, 240


class Sampler:
    """Never proposes a config that is invalid, or that would train like one already tried."""

    def __init__(
        self,
        space: Space,
        resolve: Callable[[Config], TrialConfig | None],
        settings: SearchSettings,
        listed: list[Config],
    ) -> None:
        self._space = space
        self._resolve = resolve
        self._settings = settings
        self._listed = listed
        self._identities: dict[int, Any] = {}
        self._located: dict[int, tuple[dict[str, Any], dict[str, BaseDistribution]]] = {}

    def propose(self, ranked: list[Trial]) -> Trial | None:
        """The next trial after those in `ranked` (best first), or None if the space is used up."""
        for trial in ranked:
            if trial.number not in self._identities:
                self._identities[trial.number] = TrialConfig.from_flat(trial.config).identity()
        tried = set(self._identities.values())
        number = max((trial.number for trial in ranked), default=-1) + 1
        for listed, candidate in self._candidates(ranked, number):
            config = self._resolve(candidate)
            if config and config.identity() not in tried:
                return Trial(number=number, config=config.flat(), listed=listed)
        return None

    def _candidates(self, ranked: list[Trial], number: int) -> Iterator[tuple[int | None, Config]]:
        # Seeded by trial number, since a sampler that is rebuilt would repeat its first draw.
        rng = random.Random(f"{self._settings.seed}/{number}")
        draw = partial(self._space.draw, random_chooser(rng))
        done = max((trial.listed for trial in ranked if trial.listed is not None), default=-1)
        for position in range(done + 1, len(self._listed)):
            yield from ((position, draw(self._listed[position])) for _ in range(_RANDOM_TRIES))
        if self._settings.sampler == "tpe" and len(ranked) >= _STARTUP_TRIALS:
            yield from ((None, config) for config in self._tpe(ranked, rng.getrandbits(32)))
        if self._settings.sampler != "grid":
            yield from ((None, draw()) for _ in range(_RANDOM_TRIES))
        yield from ((None, config) for config in self._grid)

    @cached_property
    def _grid(self) -> list[Config]:
        """Shuffled, so that a budget which ends early has still seen every side of it."""
        configs = list(self._space.grid()) if self._space.size() <= _MOST_LISTED else []
        random.Random(self._settings.seed).shuffle(configs)
        return configs

    def _tpe(self, ranked: list[Trial], seed: int) -> Iterator[Config]:
        """TPE needs only an order, so it is told each trial's rank.

        That keeps scores from different rungs apart, and puts diverged, collapsed and
        out-of-memory configs last. Told as failures, Optuna would ignore them and go there again.
        """
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_STARTUP_TRIALS // 2, seed=seed, multivariate=True, group=True
            )
        study = optuna.create_study(sampler=sampler, direction="minimize")
        recent = max(trial.number for trial in ranked) - _NEWEST_TOLD
        told = {
            trial.number: self._told(trial, rank)
            for rank, trial in enumerate(ranked)
            if rank < _BEST_TOLD or trial.number > recent
        }
        study.add_trials(frozen for _, frozen in sorted(told.items()) if frozen)
        for _ in range(_TPE_TRIES):
            asked = study.ask()
            yield self._space.draw(partial(_suggest, asked))
            study.tell(asked, len(ranked))  # it was invalid or a repeat: steer away

    def _told(self, trial: Trial, rank: int) -> FrozenTrial | None:
        judged = trial.state in UNHEALTHY or (trial.evaluations and trial.state != "failed")
        if not judged and trial.state != "running":
            return None
        if trial.number not in self._located:
            choices = self._space.locate(trial.config)
            self._located[trial.number] = (
                {name: value for name, (_, value) in choices.items()},
                {name: to_optuna(distribution) for name, (distribution, _) in choices.items()},
            )
        params, distributions = self._located[trial.number]
        return optuna.trial.create_trial(
            state=TrialState.COMPLETE if judged else TrialState.RUNNING,
            value=rank if judged else None,
            params=params,
            distributions=distributions,
        )


def _suggest(trial: optuna.Trial, name: str, distribution: Distribution) -> Any:
    if isinstance(distribution, Choice):
        return trial.suggest_categorical(name, distribution.options)
    low, high, log = distribution.low, distribution.high, distribution.log
    if distribution.integer:
        return trial.suggest_int(name, int(low), int(high), log=log)
    return trial.suggest_float(name, low, high, log=log)
