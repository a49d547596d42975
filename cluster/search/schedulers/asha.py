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
_EARLY_FINISHERS, _TRAININGS_TO_SPARE = 2, 6


class Asha:
    def __init__(self, search: SearchState) -> None:
        self._search = search
        self._rung_results = search.rung_results

    def judge(self, trial: Trial, rung: int) -> Cause | None:
        search, place = self._search, self._rung_results.place(trial, rung)
        if self._is_spared(trial, rung) or place <= self._quota(rung):
            return None
        if place == 1:
            return AwaitsRivals()
        return Outranked(
            place=place,
            rivals=len(self._rung_results.fields[rung]),
            metric=search.objective.metric_at(rung),
            examples=search.rungs[rung],
            reduction=search.settings.reduction,
        )

    def promotions(self) -> Iterator[Trial]:
        for rung in reversed(range(self._search.last_rung)):
            yield from self._deserving(rung)

    def reserves(self) -> Iterator[Trial]:
        return iter(())

    def _deserving(self, rung: int) -> Iterator[Trial]:
        """The trials that are stopped at a rung, and within its quota."""
        best = self._rung_results.fields[rung][: self._quota(rung)]
        return (t for t in best if t.state == "stopped" and len(t.evaluations) == rung + 1)

    def _is_spared(self, trial: Trial, rung: int) -> bool:
        # Early rungs favour a fast start, and a config that is known to work is likelier to end
        # well than their leader is. So it is first judged at the last rung before the end.
        is_known = trial.recipe or trial.proposer == "earlier run"
        if is_known and rung < self._search.last_rung - 1:
            return True
        return self._rung_results.place(trial, rung) == 1 and self._may_finish_early(trial)

    def _quota(self, rung: int) -> int:
        """How many of a rung's best may go past it."""
        settings, rung_results = self._search.settings, self._rung_results
        # A trial that broke on the way here counts as having come last.
        size = len(rung_results.fields[rung])
        size += sum(count for at, count in rung_results.unhealthy.items() if at >= rung)
        if not settings.promotion:
            return math.ceil(size / settings.reduction)
        if size >= settings.reduction:
            return size // settings.reduction
        on_their_way = any(len(t.evaluations) <= rung for t in rung_results.unfinished.values())
        if on_their_way or self._search.may_start():
            return 0
        return 1  # the rung will get no fuller, so its leader waits no longer

    def _may_finish_early(self, trial: Trial) -> bool:
        left = self._search.budget.left * len(self._rung_results.unfinished)
        needed = _TRAININGS_TO_SPARE * self._search.seconds_to(trial, self._search.last_rung)
        return trial.number < _EARLY_FINISHERS and needed < left < math.inf


SCHEDULER: type[Scheduler] = Asha
