"""What to run next, and whether a trial goes on: ASHA, as plain Python over the run's trials."""

import math
from collections.abc import Callable, Iterator

from cluster.budget import Budget
from cluster.record import RunInfo, Trial
from cluster.settings import SearchSettings
from cluster.standings import Standings

# Time is set aside for finishing the favourite with this much to spare.
_SAFETY = 1.3
# What a trial must beat the winner by, to be finished though that takes longer than the budget.
_MARGIN = {"f1": 2.0, "em": 2.0, "loss": 0.2}
# The first trials go on while they lead, if the slots' time left is this many times their need.
_PACEMAKERS, _PACE_ROOM = 2, 6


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
        """From here on, nothing else may change a trial that is not running."""
        self._info = info
        self._trials = trials
        self._propose = propose
        self._budget = budget
        self._settings = SearchSettings.model_validate(info.spec["search"])
        self._standings = Standings(info, trials)
        self._fields = self._standings.fields
        self._last_rung = len(info.rungs) - 1
        self._inherited = sum(trial.origin is not None for trial in trials)
        self._reference = next(filter(self._is_reference, trials), None)
        self._space_used_up = False

    def next_trial(self) -> Trial | None:
        """The trial that a free slot should run, now marked as running; None if there is none.

        The search is over when this gives None while no trial is running.
        """
        self._standings.refresh()
        trial = self._owed() or self._continuable() or self._new()
        if trial:
            trial.state, trial.reason = "running", ""
            self._standings.watch(trial)
        return trial

    def stop_reason(self, trial: Trial, at_rung: bool) -> str | None:
        """Why a running trial should stop, given its newest report; None if it goes on."""
        self._standings.refresh()
        if any(trial is other for other in self._finishers()):
            return None
        rung, left = len(trial.evaluations) - 1, self._budget.left
        if left <= 0:
            return None if self._is_nearly_there(trial) else "The search's time ran out."
        if not at_rung:
            return None
        place = next(n for n, other in enumerate(self._fields[rung], 1) if other is trial)
        # Early rungs favour a fast start. A recipe is likelier to be good than their leader is.
        spared = trial.recipe and rung < self._last_rung - 1
        if spared or place <= self._quota(rung) or (place == 1 and self._sets_the_pace(trial)):
            fits = self._seconds_to(trial, rung + 1) < left
            return None if fits else "Too little of the search's time was left for its next rung."
        if place == 1:
            return "It leads its rung, and waits for more trials to be compared with."
        return (
            f"It was number {place} of {len(self._fields[rung])} by {self._settings.rung_metric} "
            f"after {self._info.rungs[rung]:,} examples, and the best 1 in "
            f"{self._settings.reduction} go on."
        )

    def favourite(self) -> Trial | None:
        """The trial that would be trained to the end if time ran out now.

        That is the best at the furthest rung, unless the best at an earlier rung has outscored it
        with less training. The first to get far is often only the quickest.
        """
        self._standings.refresh()
        heads = [(rung, field[0]) for rung, field in enumerate(self._fields) if field]
        latest = [head for rung, head in reversed(heads) if len(head.evaluations) == rung + 1]
        if not latest:
            return next(iter(self._standings.unscored()), None)
        metric = self._settings.metric

        def promise(trial: Trial) -> float:
            score = getattr(trial.evaluations[-1], metric) * (-1 if metric == "loss" else 1)
            return score + _MARGIN[metric] * (trial.state == "completed")

        return max(latest, key=promise)

    def worth_keeping(self) -> list[Trial]:
        """The trials whose checkpoints may be needed: the unfinished, and the best at each rung."""
        self._standings.refresh()
        kept = list(self._standings.unfinished.values())
        resting = [t for t in self._standings.ranked() if t.state in ("stopped", "completed")]
        for reached in range(self._last_rung + 2):
            level = [trial for trial in resting if len(trial.evaluations) == reached]
            kept += level[: self._settings.keep_checkpoints]
        return kept

    def _owed(self) -> Trial | None:
        waiting = (t for t in self._finishers() if t.state in ("stopped", "interrupted"))
        return next(waiting, None)

    def _finishers(self) -> Iterator[Trial]:
        """The trials that are trained to the end whatever the time."""
        if self._reference:
            yield self._reference
        favourite, left = self.favourite(), self._budget.left
        if not favourite or left > _SAFETY * self._seconds_to(favourite, self._last_rung):
            return
        # Once there is a winner, nothing is taken up again after the time has run out.
        if left > 0 or favourite.state == "running" or not self._fields[-1]:
            yield favourite

    def _sets_the_pace(self, trial: Trial) -> bool:
        """Whether it need not wait for rivals, so that a search has a trained model early."""
        left = self._budget.left * len(self._standings.unfinished)
        affordable = _PACE_ROOM * self._seconds_to(trial, self._last_rung) < left < math.inf
        return trial.number < _PACEMAKERS and affordable

    def _is_nearly_there(self, trial: Trial) -> bool:
        """One that leads the last rung before the end may be the winner."""
        return len(trial.evaluations) == self._last_rung > 0 and self._fields[-2][0] is trial

    def _is_reference(self, trial: Trial) -> bool:
        return bool(self._settings.reference) and trial.listed == 0

    def _continuable(self) -> Trial | None:
        """An interrupted trial, or else the promotion that is closest to the end."""
        left = self._budget.left
        if left <= 0:
            return None
        unfinished = self._standings.unfinished.values()
        if interrupted := [trial for trial in unfinished if trial.state == "interrupted"]:
            return self._info.ranked(interrupted)[0]
        fitting = (t for t in self._promotable() if self._seconds_to(t, len(t.evaluations)) < left)
        return next(fitting, None)

    def _promotable(self) -> Iterator[Trial]:
        for rung in reversed(range(self._last_rung)):
            field = self._fields[rung]
            for trial in field[: self._quota(rung)]:
                if trial.state == "stopped" and len(trial.evaluations) == rung + 1:
                    had_passed = trial is field[0] or trial.step > trial.evaluations[rung].step
                    if self._settings.promotion or had_passed:
                        yield trial
        yield from (trial for trial in self._standings.unscored() if trial.state == "stopped")

    def _new(self) -> Trial | None:
        if not self._may_start():
            return None
        if trial := self._propose(self._standings.ranked()):
            self._trials.append(trial)
            self._reference = trial if self._is_reference(trial) else self._reference
            return trial
        self._space_used_up = True
        return self._continuable()

    def _may_start(self) -> bool:
        if self._space_used_up or len(self._trials) - self._inherited >= self._budget.trials:
            return False
        left = self._budget.left
        if not self._fields[0]:
            return not self._trials or left > 0
        return any(trial.evaluations[0].seconds < left for trial in self._fields[0])

    def _quota(self, rung: int) -> int:
        """How many of a rung's best may go past it."""
        size, reduction = len(self._fields[rung]), self._settings.reduction
        if self._settings.scheduler == "none":
            return size
        # A trial that broke on the way here counts as having come last.
        size += sum(count for at, count in self._standings.unhealthy.items() if at >= rung)
        if not self._settings.promotion:
            return math.ceil(size / reduction)
        if size >= reduction:
            return size // reduction
        coming = any(len(t.evaluations) <= rung for t in self._standings.unfinished.values())
        return int(not coming and not self._may_start())  # the rung will get no fuller

    def _seconds_to(self, trial: Trial, rung: int) -> float:
        """How long the trial needs to reach a rung, at its pace so far."""
        if not trial.examples:
            return 0.0
        training = trial.train_seconds or trial.seconds
        validation = (trial.seconds - training) / max(1, len(trial.evaluations))
        examples = max(0, self._info.rungs[rung] - trial.examples)
        rungs = rung + 1 - len(trial.evaluations)
        return examples * training / trial.examples + rungs * validation
