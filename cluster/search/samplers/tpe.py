"""Optuna's TPE: Bergstra et al. (2011), "Algorithms for Hyper-Parameter Optimization"."""

from collections.abc import Iterator
from functools import partial
from random import Random

import optuna
from optuna.trial import FrozenTrial, TrialState

from cluster.run.trial import Trial
from cluster.search.optuna_bridge import OptunaBridge, best_and_newest, suggest
from cluster.search.samplers import Candidate, Sampler
from cluster.search.state import SearchState
from cluster.search.studies import quiet_optuna
from cluster.spec.plan import Plan
from trainables.state.progress import UNHEALTHY

_STARTUP_TRIALS = 8  # which are random
_MIN_JUDGED = 4
_TRIES = 12
_BEST_TOLD, _NEWEST_TOLD = 20, 40


class TpeSampler:
    def __init__(self, plan: Plan) -> None:
        self._space = plan.spec.space
        self._teller = OptunaBridge(self._space)

    def candidates(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        """TPE needs only an order, so it is told each trial's rank.

        That keeps scores from different rungs apart, and puts diverged, collapsed and
        out-of-memory configs last. Told as failures, Optuna would ignore them and go there again.
        """
        if len(search.trials) < _STARTUP_TRIALS:
            return
        ranked, seed = search.rung_results.ranked(), rng.getrandbits(32)
        with quiet_optuna():
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_MIN_JUDGED, seed=seed, multivariate=True, group=True
            )
            study = optuna.create_study(sampler=sampler, direction="minimize")
        kept = best_and_newest(ranked, _BEST_TOLD, _NEWEST_TOLD)
        study.add_trials(filter(None, (self._told(trial, rank) for rank, trial in kept)))
        for _ in range(_TRIES):
            asked = study.ask()
            yield Candidate(self._space.draw(partial(suggest, asked)))
            with quiet_optuna():
                study.tell(asked, len(ranked))  # it was invalid or a repeat: steer away

    def _told(self, trial: Trial, rank: int) -> FrozenTrial | None:
        judged = trial.state in UNHEALTHY or (trial.evaluations and trial.state != "failed")
        if judged:
            return self._teller.told(trial, TrialState.COMPLETE, value=rank)
        return self._teller.told(trial, TrialState.RUNNING) if trial.state == "running" else None


SAMPLER: type[Sampler] = TpeSampler
