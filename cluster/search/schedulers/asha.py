"""ASHA: Li et al. (2020), "A System for Massively Parallel Hyperparameter Tuning".

A trial goes past a rung once it is among the best 1 / `reduction` there. One that is not is
stopped, and is promoted later if enough worse trials have arrived by then.
"""

import math
from collections.abc import Iterator

from cluster.run.trial import Trial
from cluster.search.schedulers import Scheduler
from cluster.search.state import SearchState
from trainables.state.causes import AwaitsRivals, Cause, Outranked

# Train the first two trials to the end early, so that there is soon a finished model, but only
# while they lead, and if the time budget holds at least six full trainings.
_MAX_EARLY_FINISHERS, _MIN_TRAININGS_IN_BUDGET = 2, 6


class Asha:
    def __init__(self, search: SearchState) -> None:
        self._search = search
        self._rung_results = search.rung_results

    def judge(self, trial: Trial, rung: int) -> Cause | None:
        search, place = self._search, self._rung_results.place(trial, rung)
        if self._is_exempt(trial, rung) or place <= self._quota(rung):
            return None
        if place == 1:
            return AwaitsRivals()
        return Outranked(
            place=place,
            rivals=len(self._rung_results.by_rung[rung]),
            metric=search.objective.metric_at(rung),
            examples=search.rungs[rung],
            reduction=search.settings.reduction,
        )

    def promotions(self) -> Iterator[Trial]:
        for rung in reversed(range(self._search.last_rung)):
            yield from self._promotable(rung)

    def checkpoints_to_keep(self) -> Iterator[Trial]:
        return iter(())

    def _promotable(self, rung: int) -> Iterator[Trial]:
        """The trials that are stopped at a rung, and within its quota."""
        best = self._rung_results.by_rung[rung][: self._quota(rung)]
        return (t for t in best if t.state == "stopped" and len(t.evaluations) == rung + 1)

    def _is_exempt(self, trial: Trial, rung: int) -> bool:
        """Whether a trial passes a rung regardless of the quota."""
        # Early rungs favour a fast start, and a config that is known to work is likelier to end
        # well than their leader is. So it cannot be stopped before the penultimate rung.
        is_known = trial.recipe or trial.proposer == "earlier run"
        if is_known and rung < self._search.last_rung - 1:
            return True
        return self._rung_results.place(trial, rung) == 1 and self._may_finish_early(trial)

    def _quota(self, rung: int) -> int:
        """How many of a rung's best may go past it."""
        settings, rung_results = self._search.settings, self._rung_results
        # A trial that broke on the way here counts as having come last.
        size = len(rung_results.by_rung[rung])
        size += sum(count for at, count in rung_results.unhealthy.items() if at >= rung)
        if not settings.promotion:
            return math.ceil(size / settings.reduction)
        if size >= settings.reduction:
            return size // settings.reduction
        more_may_arrive = any(len(t.evaluations) <= rung for t in rung_results.unfinished.values())
        if more_may_arrive or self._search.may_start():
            return 0
        return 1  # no more trials will reach this rung, so promote its best

    def _may_finish_early(self, trial: Trial) -> bool:
        left = self._search.budget.left * len(self._rung_results.unfinished)
        needed = _MIN_TRAININGS_IN_BUDGET * self._search.seconds_to(trial, self._search.last_rung)
        return trial.number < _MAX_EARLY_FINISHERS and needed < left < math.inf


SCHEDULER: type[Scheduler] = Asha
