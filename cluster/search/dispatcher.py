"""The dispatcher decides which trial runs next, and whether a running trial continues.

The scheduler compares trials, and the sampler proposes configs. Whichever are used, the dispatcher
enforces the budget, resumes interrupted trials first, and makes sure that one trial is fully
trained.
"""

import math
from collections.abc import Iterator

from cluster.run.trial import Trial
from cluster.search.proposer import Proposer
from cluster.search.schedulers import load_scheduler
from cluster.search.state import SearchState
from cluster.spec.plan import Plan
from trainables.state.causes import Cause, OutOfTime

# The best candidate is resumed once the time left falls to this multiple of the time that it needs.
_FINISH_TIME_MARGIN = 1.3
# If no trial is complete at the deadline, the next best is resumed, until this many have broken.
_MAX_FAILURES_AFTER_DEADLINE = 2


class Dispatcher:
    def __init__(self, plan: Plan, search: SearchState) -> None:
        """After this, only the dispatcher may change a trial that is not running."""
        self._search = search
        self._rung_results = search.rung_results
        self._scheduler = load_scheduler(search)
        self._proposer = Proposer(plan, search)
        self._reference = next(filter(search.is_reference, search.trials), None)

    def next_trial(self) -> Trial | None:
        """Start the trial that a free slot should run; None if there is none.

        The search is over when this gives None while no trial is running.
        """
        self._rung_results.refresh()
        trial = self._next_to_finish() or self._next_to_resume() or self._new_trial()
        if trial:
            trial.start(self._search.budget.spent)
            self._rung_results.watch(trial)
        return trial

    def cause_to_stop(self, trial: Trial, at_rung: bool) -> Cause | None:
        """Why a running trial should stop, given its newest report; None if it goes on."""
        self._rung_results.refresh()
        if any(trial is other for other in self._must_finish()):
            return None
        rung, left = len(trial.evaluations) - 1, self._search.budget.left
        if left <= 0:
            return None if self._leads_penultimate_rung(trial) else OutOfTime()
        if not at_rung:
            return None
        if cause := self._scheduler.judge(trial, rung):
            return cause
        return None if self._search.seconds_to(trial, rung + 1) < left else OutOfTime(foreseen=True)

    def best_candidate(self) -> Trial | None:
        """The trial that would be trained to the end if time ran out now.

        A trial that would overrun the budget must clearly lead the others.
        """
        self._rung_results.refresh()
        search = self._search
        if search.predicts:
            # Predictions are less noisy than scores, so a smaller lead is a clear one.
            scores, margin = self._predicted_candidates(), search.objective.score_unit / 2
        else:
            scores, margin = self._rung_leaders(), search.objective.score_unit
        if not scores:
            return next(iter(self._rung_results.unscored()), None)

        def adjusted_score(candidate: tuple[Trial, float]) -> float:
            trial, score = candidate
            fits = trial.state == "completed" or (search.predicts and self._can_finish(trial))
            return score + (margin if fits else 0)

        return max(scores, key=adjusted_score)[0]

    def _predicted_candidates(self) -> list[tuple[Trial, float]]:
        """The trials that can be finished in time or are near their end, with their predictions."""
        search = self._search
        forecasts = search.predictor.forecasts()
        furthest = min(search.last_rung, max((len(t.evaluations) for t, _ in forecasts), default=0))
        return [
            (trial, -forecast.gap * search.objective.score_unit)
            for trial, forecast in forecasts
            if len(trial.evaluations) >= furthest or self._can_finish(trial)
        ]

    def _rung_leaders(self) -> list[tuple[Trial, float]]:
        """Each rung's best, with its score there: the first trial to get far is often only fast."""
        return [
            (ranked[0], self._search.objective.quality(ranked[0].evaluations[-1]))
            for rung, ranked in reversed(list(enumerate(self._rung_results.by_rung)))
            if ranked and len(ranked[0].evaluations) == rung + 1
        ]

    def _can_finish(self, trial: Trial) -> bool:
        return self._search.seconds_to(trial, self._search.last_rung) <= self._search.budget.left

    def checkpoints_to_keep(self, finished: bool) -> list[Trial]:
        """The unfinished trials and the best complete ones. Until the end, also each rung's best
        stopped ones and the scheduler's choice, whose checkpoints hold an optimiser too.
        """
        self._rung_results.refresh()
        results, count = self._rung_results, self._search.settings.keep_checkpoints
        kept = [*results.unfinished.values(), *self._search.best_complete(count)]
        if finished or not count:
            return kept
        unscored = [trial for trial in results.unscored() if trial.state == "stopped"]
        for stopped in (unscored, *results.stopped_at):
            kept += stopped[:count]
        return [*kept, *self._scheduler.checkpoints_to_keep()]

    def _next_to_finish(self) -> Trial | None:
        """A trial that must be trained to the end and is not running."""
        waiting = (t for t in self._must_finish() if t.state in ("stopped", "interrupted"))
        return next(waiting, None)

    def _must_finish(self) -> Iterator[Trial]:
        """The trials that are trained to the end even if that takes longer than the budget."""
        if self._reference:
            yield self._reference
        search, left = self._search, self._search.budget.left
        best_candidate = self.best_candidate() if left < math.inf else None
        if not best_candidate or left > _FINISH_TIME_MARGIN * search.seconds_to(
            best_candidate, search.last_rung
        ):
            return
        # After the deadline, a trial is resumed only if none is complete yet.
        if left > 0 or best_candidate.state == "running" or self._needs_winner():
            yield best_candidate

    def _needs_winner(self) -> bool:
        if self._rung_results.by_rung[-1]:
            return False
        deadline = self._search.budget.seconds
        broken = (trial for trial in self._search.trials if trial.broken and trial.spells)
        return (
            sum(trial.spells[-1].began >= deadline for trial in broken)
            < _MAX_FAILURES_AFTER_DEADLINE
        )

    def _leads_penultimate_rung(self, trial: Trial) -> bool:
        """Whether the trial has one rung left and is the best so far, so that it may well win."""
        one_rung_left = len(trial.evaluations) == self._search.last_rung > 0
        return one_rung_left and self._rung_results.by_rung[-2][0] is trial

    def _next_to_resume(self) -> Trial | None:
        """An interrupted trial, or else a stopped one that has time to reach its next rung."""
        search, left = self._search, self._search.budget.left
        if left <= 0:
            return None
        unfinished = self._rung_results.unfinished.values()
        if interrupted := [trial for trial in unfinished if trial.state == "interrupted"]:
            return search.objective.ranked(interrupted)[0]
        fitting = (t for t in self._promotable() if search.seconds_to(t, len(t.evaluations)) < left)
        return next(fitting, None)

    def _promotable(self) -> Iterator[Trial]:
        yield from filter(self._may_be_promoted, self._scheduler.promotions())
        # These were stopped by the time budget before the first rung, and it has since been
        # extended.
        yield from (trial for trial in self._rung_results.unscored() if trial.state == "stopped")

    def _may_be_promoted(self, trial: Trial) -> bool:
        """With `promotion: false`, only a trial that leads, or had already passed its rung."""
        if self._search.settings.promotion or not trial.evaluations:
            return True
        leads = self._rung_results.by_rung[len(trial.evaluations) - 1][0] is trial
        return leads or trial.step > trial.evaluations[-1].step

    def _new_trial(self) -> Trial | None:
        if not self._search.may_start():
            return None
        trial = self._proposer.propose()
        if trial is None:
            self._search.space_used_up = True  # after which a scheduler may promote more freely
            return self._next_to_resume()
        self._search.trials.append(trial)
        if self._search.is_reference(trial):
            self._reference = trial
        return trial
