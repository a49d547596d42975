"""What to run next, and whether a trial goes on: ASHA, as plain Python over the run's trials."""

from collections.abc import Callable

from cluster.budget import Budget
from cluster.record import RunInfo, Trial
from cluster.settings import SearchSettings
from trainables.progress import UNHEALTHY

# Time is set aside for finishing the leader with this much to spare.
_SAFETY = 1.3


class Policy:
    """A trial goes past a rung once it is among the best 1/reduction there.

    One that is not is stopped, and promoted later if enough worse trials have arrived by then.
    """

    def __init__(
        self,
        info: RunInfo,
        trials: list[Trial],
        propose: Callable[[list[Trial]], Trial | None],
        budget: Budget,
    ) -> None:
        self._info = info
        self._trials = trials
        self._propose = propose
        self._budget = budget
        self._settings = SearchSettings.model_validate(info.spec["search"])
        self._last_rung = len(info.rungs) - 1
        self._space_used_up = False

    def next_trial(self) -> Trial | None:
        """The trial that a free slot should run, now marked as running; None if there is none.

        The search is over when this gives None while no trial is running.
        """
        trial = self._owed() or self._continuable() or self._new()
        if trial:
            trial.state, trial.reason = "running", ""
        return trial

    def stop_reason(self, trial: Trial, at_rung: bool) -> str | None:
        """Why a running trial should stop, given its newest report; None if it goes on."""
        if self._must_finish(trial):
            return None
        if self._budget.left <= 0:
            return "The search's time ran out."
        rung = len(trial.evaluations) - 1
        if at_rung and not self._passes(trial, self._passing(rung)):
            field = self._field(rung)
            if field[0] is trial:
                return "It leads its rung, and waits for more trials to be compared with."
            return (
                f"It was number {field.index(trial) + 1} of {len(field)} by "
                f"{self._settings.rung_metric} after {self._info.rungs[rung]:,} examples, and the "
                f"best 1 in {self._settings.reduction} go on."
            )
        return None

    def worth_keeping(self) -> list[Trial]:
        """The trials whose checkpoints may be needed: the unfinished, and the best at each rung."""
        kept = [trial for trial in self._trials if trial.state in ("running", "interrupted")]
        resting = [
            t for t in self._info.ranked(self._trials) if t.state in ("stopped", "completed")
        ]
        for reached in range(self._last_rung + 2):
            level = [trial for trial in resting if len(trial.evaluations) == reached]
            kept += level[: self._settings.keep_checkpoints]
        return kept

    def _owed(self) -> Trial | None:
        waiting = (
            trial for trial in self._finishers() if trial.state in ("stopped", "interrupted")
        )
        return next(waiting, None)

    def _must_finish(self, trial: Trial) -> bool:
        if any(trial is other for other in self._finishers()):
            return True
        # One that leads the last rung before the end may be the winner, and is nearly there.
        nearly = self._last_rung > 0 and len(trial.evaluations) == self._last_rung
        return nearly and self._budget.left <= 0 and self._field(self._last_rung - 1)[0] is trial

    def _finishers(self) -> list[Trial]:
        """The reference, and the leader when time is short and no trial is fully trained yet."""
        sound = [trial for trial in self._trials if not trial.broken]
        finishers = [t for t in sound if self._settings.reference and t.listed == 0]
        if sound and not any(trial.state == "completed" for trial in sound):
            leader = self._info.ranked(sound)[0]
            if self._budget.left <= _SAFETY * self._seconds_to(leader, self._last_rung):
                finishers.append(leader)
        return finishers

    def _continuable(self) -> Trial | None:
        """An interrupted trial, or else the promotion that is closest to the end."""
        if self._budget.left <= 0:
            return None
        waiting = [trial for trial in self._trials if trial.state in ("interrupted", "stopped")]
        passing = [self._passing(rung) for rung in range(self._last_rung)]
        for trial in sorted(self._info.ranked(waiting), key=lambda t: t.state != "interrupted"):
            reached = len(trial.evaluations)
            if trial.state == "interrupted" or (
                (not reached or self._passes(trial, passing[reached - 1]))
                and self._seconds_to(trial, reached) < self._budget.left
            ):
                return trial
        return None

    def _new(self) -> Trial | None:
        if not self._may_start():
            return None
        if trial := self._propose(self._info.ranked(self._trials)):
            self._trials.append(trial)
            return trial
        self._space_used_up = True
        return self._continuable()

    def _may_start(self) -> bool:
        own = sum(trial.origin is None for trial in self._trials)
        if self._space_used_up or own >= self._budget.trials:
            return False
        firsts = [trial.evaluations[0].seconds for trial in self._trials if trial.evaluations]
        return not self._trials or self._budget.left > min(firsts, default=0)

    def _passes(self, trial: Trial, passing: set[int]) -> bool:
        return self._settings.scheduler == "none" or trial.number in passing

    def _passing(self, rung: int) -> set[int]:
        """The numbers of the trials that may go past a rung."""
        field = self._field(rung)
        # A trial that broke on the way here counts as having come last.
        broken = [t for t in self._trials if t.state in UNHEALTHY and len(t.evaluations) >= rung]
        quota = (len(field) + len(broken)) // self._settings.reduction
        coming = any(
            trial.state in ("running", "interrupted") and len(trial.evaluations) <= rung
            for trial in self._trials
        )
        if not quota and not coming and not self._may_start():
            quota = 1  # the rung will get no fuller, so its best goes on
        return {trial.number for trial in field[:quota]}

    def _field(self, rung: int) -> list[Trial]:
        """The sound trials that have reached a rung, best first."""
        field = [trial for trial in self._trials if trial.at(rung) and not trial.broken]
        return sorted(field, key=lambda trial: self._info.merit(trial, rung))

    def _seconds_to(self, trial: Trial, rung: int) -> float:
        """How long the trial needs to reach a rung, at its pace so far."""
        examples = max(0, self._info.rungs[rung] - trial.examples)
        return examples * trial.seconds / trial.examples if trial.examples else 0.0
