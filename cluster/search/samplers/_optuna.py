"""Proposing configs with any Optuna sampler."""

from collections.abc import Iterator
from random import Random

from optuna.samplers import BaseSampler

from cluster.search.samplers import Candidate
from cluster.search.state import SearchState
from cluster.search.studies import quiet_optuna
from cluster.spec.plan import Plan

_MAX_CANDIDATES = 12


class OptunaSampler:
    """Tells Optuna the predicted final score of each trial that is not complete.

    Scores from different rungs do not compare. A trial that broke counts as the worst, since Optuna
    ignores failed trials and would propose their like again.
    """

    def __init__(self, plan: Plan) -> None:
        self._given = plan.sampler

    def sampler(self, seed: int) -> BaseSampler:
        """The sampler for one proposal: the caller's, unless a subclass has its own."""
        return self._given

    def candidates(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        predicted = search.predictor.final_scores(all_trials=True)
        values = {number: mean for number, (mean, _) in predicted.items()}
        worst = min(values.values(), default=0.0)
        values |= {trial.number: worst for trial in search.trials if trial.broken}
        with quiet_optuna():
            sampler = self.sampler(rng.getrandbits(32))
        return map(Candidate, search.study.ask(sampler, _MAX_CANDIDATES, values))
