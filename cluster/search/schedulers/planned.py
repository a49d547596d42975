"""Early stopping by the predicted final score: Domhan et al. (2015), "Speeding up Automatic
Hyperparameter Optimization of Deep Neural Networks by Extrapolation of Learning Curves".

A trial goes past a rung if the model in `cluster/search/surrogate/` gives it a fair chance of
ending above the leader, and ranks it among the best 1 / `reduction` of that rung. In case the model
is wrong, the very best scores of a rung go on too. So does any trial that a rung cannot tell from
the best. A stopped trial is promoted as soon as it meets one of those rules.

The best of the first few trials is seldom good. So if the budget is a time, trials wait at the
first rung until there are enough to choose from, unless they are a recipe.
"""

import math
from collections.abc import Iterator
from itertools import islice

from cluster.run.objective import f1_difference_error
from cluster.run.trial import Trial
from cluster.search.schedulers import Scheduler
from cluster.search.state import SearchState
from cluster.spec.settings import EXTRA_CHECKPOINTS_PER_SLOT
from trainables.state.causes import AwaitsRivals, Cause, PredictedWorse

# The least chance of ending above the leader. It is lower at the first rung, where going on is
# cheap, and once no new config competes for the slot.
_MIN_CHANCE, _MIN_CHANCE_AT_FIRST, _MIN_CHANCE_AT_THE_END = 0.4, 0.15, 0.1
_BRACKETS_TO_WAIT_FOR = 2
# With less time left than this many of the leader's trainings, a new config is unlikely to win.
_TRAININGS_FOR_A_NEW_WINNER = 1.8


class Planned:
    def __init__(self, search: SearchState) -> None:
        self._search, self._rung_results = search, search.rung_results
        self._bracket = search.settings.reduction**search.last_rung  # trials for one complete
        # In F1: the difference between two trials that the validation questions can just show.
        self._least_difference = 1.96 * f1_difference_error(search.validation_questions)

    def judge(self, trial: Trial, rung: int) -> Cause | None:
        if any(trial is other for other in self._worth_training()):
            return None
        if self._first_rung_waits():
            return AwaitsRivals()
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
        if self._first_rung_waits():
            yield from (t for t, _ in forecasts if t.recipe or len(t.evaluations) > 1)
            return
        ending, ties = self._is_too_late_for_new_configs(), self._uninformative_rungs()
        # If complete trials are level too, then training more of them will not tell them apart.
        # Two are proof enough while a new config could have the slot.
        if len(ties) == len(by_rung) and len(by_rung[-1]) >= (self._bracket if ending else 2):
            ties = []
        reduction = search.settings.reduction
        quotas = [math.ceil(len(trials) / reduction) for trials in by_rung]
        merit = search.objective.merit
        last_of_best = [
            merit(trials[math.ceil(len(trials) / reduction**2) - 1], rung)
            for rung, trials in enumerate(by_rung)
            if trials
        ]
        for trial, forecast in forecasts:
            rung = len(trial.evaluations) - 1
            least = _MIN_CHANCE if rung else _MIN_CHANCE_AT_FIRST
            is_likely = forecast.chance >= (_MIN_CHANCE_AT_THE_END if ending else least)
            is_tied = rung < len(ties) and trial.evaluations[rung].f1 >= ties[rung]
            is_best_scored = merit(trial, rung) <= last_of_best[rung]
            if (is_likely and quotas[rung] > 0) or is_best_scored or is_tied:
                yield trial
            for reached in range(rung + 1):
                quotas[reached] -= 1

    def _first_rung_waits(self) -> bool:
        """Whether it has too few trials to choose from, and there is time to wait for more."""
        is_short = len(self._rung_results.by_rung[0]) < _BRACKETS_TO_WAIT_FOR * self._bracket
        may_wait = bool(self._search.settings.time) and self._search.settings.promotion
        return may_wait and is_short and not self._is_too_late_for_new_configs()

    def _is_too_late_for_new_configs(self) -> bool:
        search = self._search
        leaders = search.predictor.forecasts()[:1]
        seconds = search.training_seconds(leaders[0][0]) if leaders else 0
        return not search.may_start() or search.budget.left < _TRAININGS_FOR_A_NEW_WINNER * seconds

    def _uninformative_rungs(self) -> list[float]:
        """For the first rungs where nine in ten trials are level with the best: the F1 of a tie."""
        ties = []
        for scores in self._rung_results.f1_by_rung:
            if not scores or scores[-1] - scores[len(scores) // 10] > self._least_difference:
                break
            ties.append(scores[-1] - self._least_difference)
        return ties


SCHEDULER: type[Scheduler] = Planned
