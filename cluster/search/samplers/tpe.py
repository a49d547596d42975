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
_MIN_RANKED_TRIALS = 4
_MAX_CANDIDATES = 12
_MAX_BEST_TRIALS, _MAX_NEWEST_TRIALS = 20, 40  # that the study is given


class TpeSampler:
    def __init__(self, plan: Plan) -> None:
        self._space = plan.spec.space
        self._bridge = OptunaBridge(self._space)

    def candidates(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        """TPE needs only an order, so each trial's value is its rank.

        That avoids comparing scores from different rungs, and puts diverged, collapsed and
        out-of-memory configs last. Optuna ignores failed trials, and would propose their like
        again.
        """
        if len(search.trials) < _STARTUP_TRIALS:
            return
        ranked, seed = search.rung_results.ranked(), rng.getrandbits(32)
        with quiet_optuna():
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_MIN_RANKED_TRIALS, seed=seed, multivariate=True, group=True
            )
            study = optuna.create_study(sampler=sampler, direction="minimize")
        kept = best_and_newest(ranked, _MAX_BEST_TRIALS, _MAX_NEWEST_TRIALS)
        study.add_trials(filter(None, (self._to_optuna(trial, rank) for rank, trial in kept)))
        for _ in range(_MAX_CANDIDATES):
            asked = study.ask()
            yield Candidate(self._space.draw(partial(suggest, asked)))
            with quiet_optuna():
                study.tell(asked, len(ranked))  # it was invalid or a repeat: steer away

    def _to_optuna(self, trial: Trial, rank: int) -> FrozenTrial | None:
        has_rank = trial.state in UNHEALTHY or (trial.evaluations and trial.state != "failed")
        if has_rank:
            return self._bridge.frozen_trial(trial, TrialState.COMPLETE, value=rank)
        return (
            self._bridge.frozen_trial(trial, TrialState.RUNNING)
            if trial.state == "running"
            else None
        )


SAMPLER: type[Sampler] = TpeSampler
