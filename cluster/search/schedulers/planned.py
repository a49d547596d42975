"""Early stopping by the predicted final score: Domhan et al. (2015), "Speeding up Automatic
Hyperparameter Optimization of Deep Neural Networks by Extrapolation of Learning Curves".

A trial goes past a rung if the model in `cluster/search/surrogate/` gives it a fair chance of
ending above the leader, and ranks it among the best 1 / `reduction` of that rung. It also goes past
a rung that cannot tell it from the best. A stopped trial is promoted as soon as it meets that rule.
"""

import math
from collections.abc import Iterator
from itertools import islice

from cluster.run.trial import Trial
from cluster.search.schedulers import Scheduler
from cluster.search.state import SearchState
from cluster.search.surrogate.gaussian_process import QUESTION_SD_IN_F1
from trainables.state.causes import Cause, PredictedWorse

# The least chance of ending above the leader: while new configs compete for the slots, and after.
_MIN_CHANCE, _MIN_CHANCE_AT_THE_END = 0.4, 0.1
_ENDING_TRAININGS = 1.8  # the end begins when the time left is this many of the leader's trainings
_RESERVES_PER_SLOT = 4


class Planned:
    def __init__(self, search: SearchState) -> None:
        self._search, self._rung_results = search, search.rung_results
        # In F1: the difference between two trials that the validation questions can just show.
        self._least_difference = (
            1.96 * QUESTION_SD_IN_F1 * math.sqrt(2 / search.validation_questions)
        )

    def judge(self, trial: Trial, rung: int) -> Cause | None:
        if any(trial is other for other in self._worth_training()):
            return None
        forecasts = self._search.predictor.forecasts()
        chance = next((forecast.chance for other, forecast in forecasts if other is trial), 0.0)
        return PredictedWorse(
            examples=self._search.rungs[rung], chance=chance, leader=forecasts[0][0].number
        )

    def promotions(self) -> Iterator[Trial]:
        if self._search.new_configs_fail:  # any of them can show that not every trial fails
            return self.reserves()
        return (trial for trial in self._worth_training() if trial.state == "stopped")

    def reserves(self) -> Iterator[Trial]:
        stopped = (t for t, _ in self._search.predictor.forecasts() if t.state == "stopped")
        return islice(stopped, max_reserves(self._search.slots))

    def _worth_training(self) -> Iterator[Trial]:
        """The trials that should go past their last rung, by predicted final score."""
        search, by_rung = self._search, self._rung_results.by_rung
        forecasts = search.predictor.forecasts()
        ending = bool(forecasts) and self._is_ending(forecasts[0][0])
        least = _MIN_CHANCE_AT_THE_END if ending else _MIN_CHANCE
        ahead = [0] * len(by_rung)  # how many better trials have reached each rung
        undecided = self._undecided_rungs()
        for trial, forecast in forecasts:
            rung = len(trial.evaluations) - 1
            quota = math.ceil(len(by_rung[rung]) / search.settings.reduction)
            is_promising = forecast.chance >= least and ahead[rung] < quota
            if is_promising or (rung < undecided and self._is_level(trial, rung)):
                yield trial
            for reached in range(rung + 1):
                ahead[reached] += 1

    def _is_ending(self, leader: Trial) -> bool:
        """Whether it is too late for a new config to become the winner."""
        search = self._search
        needed = _ENDING_TRAININGS * search.whole_seconds(leader)
        return not search.may_start() or search.budget.left < needed

    def _undecided_rungs(self) -> int:
        """How many of the first rungs have nine in ten trials level with the best."""
        for rung, trials in enumerate(self._rung_results.by_rung):
            scores = sorted(trial.evaluations[rung].f1 for trial in trials)
            if not scores or scores[-1] - scores[len(scores) // 10] > self._least_difference:
                return rung
        return len(self._rung_results.by_rung)

    def _is_level(self, trial: Trial, rung: int) -> bool:
        best = max(other.evaluations[rung].f1 for other in self._rung_results.by_rung[rung])
        return best - trial.evaluations[rung].f1 <= self._least_difference


def max_reserves(slots: int) -> int:
    """How many stopped trials keep their checkpoints because they may yet be promoted."""
    return _RESERVES_PER_SLOT * slots


SCHEDULER: type[Scheduler] = Planned
