"""Which trial runs next, and whether a running one goes on.

The policy compares trials, and the sampler proposes configs. The rules here hold whichever they
are: the budget is kept, interrupted trials go on first, and there is always a fully trained winner.
"""

from collections.abc import Iterator

from cluster.run.trial import Trial
from cluster.search.proposer import Proposer
from cluster.search.schedulers import load_scheduler
from cluster.search.state import SearchState
from cluster.spec.plan import Plan
from trainables.state.causes import Cause, OutOfTime

# The favourite is taken up when the time left is only this many times what it needs to finish.
_SAFETY = 1.3
# With no winner when the time is up, the next best is taken up, until this many of those broke.
_MAX_LATE_TRIES = 2


class Dispatcher:
    def __init__(self, plan: Plan, search: SearchState) -> None:
        """From here on, nothing else may change a trial that is not running."""
        self._search = search
        self._rung_results = search.rung_results
        self._policy = load_scheduler(search)
        self._proposer = Proposer(plan, search)
        self._reference = next(filter(self._is_reference, search.trials), None)

    def next_trial(self) -> Trial | None:
        """Start the trial that a free slot should run; None if there is none.

        The search is over when this gives None while no trial is running.
        """
        self._rung_results.refresh()
        trial = self._owed() or self._continuable() or self._new()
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
            return None if self._is_nearly_there(trial) else OutOfTime()
        if not at_rung:
            return None
        if cause := self._policy.judge(trial, rung):
            return cause
        return None if self._search.seconds_to(trial, rung + 1) < left else OutOfTime(foreseen=True)

    def favourite(self) -> Trial | None:
        """The trial that would be trained to the end if time ran out now.

        That is the best at the furthest rung, unless the best at an earlier rung has outscored it
        with less training: the first to get far is often only the quickest. A trial that is fully
        trained must be outscored clearly, since finishing another may take longer than the budget.
        """
        self._rung_results.refresh()
        objective = self._search.objective
        leaders = [
            field[0]
            for rung, field in reversed(list(enumerate(self._rung_results.fields)))
            if field and len(field[0].evaluations) == rung + 1
        ]
        if not leaders:
            return next(iter(self._rung_results.unscored()), None)

        def promise(trial: Trial) -> float:
            bonus = objective.clear_gap if trial.state == "completed" else 0
            return objective.quality(trial.evaluations[-1]) + bonus

        return max(leaders, key=promise)

    def worth_keeping(self) -> list[Trial]:
        """The trials whose checkpoints may be needed: the unfinished, and the best at each rung."""
        self._rung_results.refresh()
        kept = list(self._rung_results.unfinished.values())
        resting = [t for t in self._rung_results.ranked() if t.state in ("stopped", "completed")]
        for reached in range(self._search.last_rung + 2):
            level = [trial for trial in resting if len(trial.evaluations) == reached]
            kept += level[: self._search.settings.keep_checkpoints]
        if self._search.settings.keep_checkpoints:
            kept += self._policy.reserves()
        return kept

    def _owed(self) -> Trial | None:
        waiting = (t for t in self._must_finish() if t.state in ("stopped", "interrupted"))
        return next(waiting, None)

    def _must_finish(self) -> Iterator[Trial]:
        """The trials that are trained to the end even if that takes longer than the budget."""
        if self._reference:
            yield self._reference
        search, favourite = self._search, self.favourite()
        left = search.budget.left
        if not favourite or left > _SAFETY * search.seconds_to(favourite, search.last_rung):
            return
        # Once there is a winner, nothing is taken up again after the time has run out.
        if left > 0 or favourite.state == "running" or self._still_seeks_a_winner():
            yield favourite

    def _still_seeks_a_winner(self) -> bool:
        if self._rung_results.fields[-1]:
            return False
        deadline = self._search.budget.seconds
        broken = (trial for trial in self._search.trials if trial.broken and trial.spells)
        return sum(trial.spells[-1].began >= deadline for trial in broken) < _MAX_LATE_TRIES

    def _is_nearly_there(self, trial: Trial) -> bool:
        """Whether it leads the last rung before the end, and so may well be the winner."""
        on_last_stretch = len(trial.evaluations) == self._search.last_rung > 0
        return on_last_stretch and self._rung_results.fields[-2][0] is trial

    def _is_reference(self, trial: Trial) -> bool:
        return bool(self._search.settings.reference) and trial.listed == 0

    def _continuable(self) -> Trial | None:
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
        yield from filter(self._may_be_promoted, self._policy.promotions())
        # Only the time can have stopped these, and the search has since been given more.
        yield from (trial for trial in self._rung_results.unscored() if trial.state == "stopped")

    def _may_be_promoted(self, trial: Trial) -> bool:
        """With `promotion: false`, only one that leads its rung or had already gone past it."""
        if self._search.settings.promotion or not trial.evaluations:
            return True
        leads = self._rung_results.fields[len(trial.evaluations) - 1][0] is trial
        return leads or trial.step > trial.evaluations[-1].step

    def _new(self) -> Trial | None:
        if not self._search.may_start():
            return None
        trial = self._proposer.propose()
        if trial is None:
            self._search.space_used_up = True  # after which a policy may promote more freely
            return self._continuable()
        self._search.trials.append(trial)
        if self._is_reference(trial):
            self._reference = trial
        return trial
