"""Each rung's results: the trials that reached it, best first."""

from bisect import bisect_left, insort
from collections import Counter
from functools import partial

from cluster.run.objective import Objective
from cluster.run.trial import Trial
from trainables.state.progress import UNHEALTHY


class RungResults:
    """The ranking at each rung, updated incrementally.

    Only a running or interrupted trial can change, so `refresh` looks only at those.
    """

    def __init__(self, objective: Objective, trials: list[Trial]) -> None:
        self.objective, self.trials = objective, trials
        # For each rung, the trials that have reached it and not broken since, best first.
        self.by_rung: list[list[Trial]] = [[] for _ in range(objective.last_rung + 1)]
        self.f1_by_rung: list[list[float]] = [[] for _ in self.by_rung]  # theirs, lowest first
        # For each rung, the stopped trials whose last it is, best first.
        self.stopped_at: list[list[Trial]] = [[] for _ in self.by_rung]
        # Best first. In a retraining, a short one ends before the last rung.
        self.completed: list[Trial] = []
        # How many trials diverged, collapsed or did not fit, by the number of rungs they reached.
        self.unhealthy: Counter[int] = Counter()
        self.unfinished = {trial.number: trial for trial in trials}  # running or interrupted
        self.changes: list[Trial] = []  # a trial for each time that its scores or state changed
        self._stages: dict[int, tuple[int, str]] = {}
        self._unscored: dict[int, Trial] = {}
        self._broken: list[Trial] = []
        self._rungs_recorded: Counter[int] = Counter()  # by trial number
        self.refresh()

    def watch(self, trial: Trial) -> None:
        """Track a trial that has been started or resumed."""
        self.unfinished[trial.number] = trial
        if (rung := len(trial.evaluations) - 1) >= 0:
            stopped, key = self.stopped_at[rung], partial(self.objective.merit, rung=rung)
            at = bisect_left(stopped, key(trial), key=key)
            if at < len(stopped) and stopped[at] is trial:
                del stopped[at]

    def refresh(self) -> None:
        """Take in the new scores and states of the unfinished trials."""
        for number, trial in list(self.unfinished.items()):
            if trial.state not in ("running", "interrupted"):
                del self.unfinished[number]
            if trial.state == "completed":
                insort(self.completed, trial, key=self.objective.rank_key)
            if trial.state == "stopped" and (last := len(trial.evaluations) - 1) >= 0:
                insort(self.stopped_at[last], trial, key=partial(self.objective.merit, rung=last))
            if self._stages.get(number) == (stage := (len(trial.evaluations), trial.state)):
                continue
            self._stages[number] = stage
            self.changes.append(trial)
            if trial.broken:
                self._remove_broken(trial)
                continue
            for rung in range(self._rungs_recorded[number], len(trial.evaluations)):
                insort(self.by_rung[rung], trial, key=partial(self.objective.merit, rung=rung))
                insort(self.f1_by_rung[rung], trial.evaluations[rung].f1)
                self._rungs_recorded[number] += 1
            if trial.evaluations:
                self._unscored.pop(number, None)
            else:
                self._unscored[number] = trial

    def place(self, trial: Trial, rung: int) -> int:
        """The trial's rank at a rung. The best is 1."""
        key = partial(self.objective.merit, rung=rung)
        return bisect_left(self.by_rung[rung], key(trial), key=key) + 1

    def unscored(self) -> list[Trial]:
        """The trials that have neither broken nor reached a rung, the furthest first."""
        return self.objective.ranked(list(self._unscored.values()))

    def ranked(self) -> list[Trial]:
        """All trials, best first: the order of `Objective.ranked`, without a full sort."""
        scored = [
            trial
            for rung in reversed(range(len(self.by_rung)))
            for trial in self.by_rung[rung]
            if len(trial.evaluations) == rung + 1
        ]
        return scored + self.unscored() + self.objective.ranked(self._broken)

    def _remove_broken(self, trial: Trial) -> None:
        self._unscored.pop(trial.number, None)
        for rung in range(self._rungs_recorded.pop(trial.number, 0)):
            self.by_rung[rung][:] = [other for other in self.by_rung[rung] if other is not trial]
            self.f1_by_rung[rung].remove(trial.evaluations[rung].f1)
        self._broken.append(trial)
        if trial.state in UNHEALTHY:
            self.unhealthy[len(trial.evaluations)] += 1
