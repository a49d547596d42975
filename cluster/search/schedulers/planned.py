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
from cluster.spec.settings import EXTRA_CHECKPOINTS_PER_SLOT
from trainables.state.causes import Cause, PredictedWorse

# The least chance of ending above the leader: while new configs compete for the slots, and after.
_MIN_CHANCE, _MIN_CHANCE_AT_THE_END = 0.4, 0.1
# With less time left than this many of the leader's trainings, a new config is unlikely to win.
_TRAININGS_FOR_A_NEW_WINNER = 1.8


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
            return self.checkpoints_to_keep()
        return (trial for trial in self._worth_training() if trial.state == "stopped")

    def checkpoints_to_keep(self) -> Iterator[Trial]:
        stopped = (t for t, _ in self._search.predictor.forecasts() if t.state == "stopped")
        return islice(stopped, EXTRA_CHECKPOINTS_PER_SLOT * self._search.slots)

    def _worth_training(self) -> Iterator[Trial]:
        """The trials that should go past their last rung, by predicted final score."""
        search, by_rung = self._search, self._rung_results.by_rung
        forecasts = search.predictor.forecasts()
        ending = bool(forecasts) and self._is_too_late_for_new_configs(forecasts[0][0])
        least = _MIN_CHANCE_AT_THE_END if ending else _MIN_CHANCE
        ahead = [0] * len(by_rung)  # how many better trials have reached each rung
        uninformative = self._uninformative_rungs()
        for trial, forecast in forecasts:
            rung = len(trial.evaluations) - 1
            quota = math.ceil(len(by_rung[rung]) / search.settings.reduction)
            is_promising = forecast.chance >= least and ahead[rung] < quota
            if is_promising or (rung < uninformative and self._is_tied_with_best(trial, rung)):
                yield trial
            for reached in range(rung + 1):
                ahead[reached] += 1

    def _is_too_late_for_new_configs(self, leader: Trial) -> bool:
        search = self._search
        needed = _TRAININGS_FOR_A_NEW_WINNER * search.training_seconds(leader)
        return not search.may_start() or search.budget.left < needed

    def _uninformative_rungs(self) -> int:
        """How many of the first rungs have nine in ten trials within noise of the best."""
        for rung, trials in enumerate(self._rung_results.by_rung):
            scores = sorted(trial.evaluations[rung].f1 for trial in trials)
            if not scores or scores[-1] - scores[len(scores) // 10] > self._least_difference:
                return rung
        return len(self._rung_results.by_rung)

    def _is_tied_with_best(self, trial: Trial, rung: int) -> bool:
        best = max(other.evaluations[rung].f1 for other in self._rung_results.by_rung[rung])
        return best - trial.evaluations[rung].f1 <= self._least_difference


SCHEDULER: type[Scheduler] = Planned
