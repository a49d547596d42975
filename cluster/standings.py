"""The trials in order at each rung, kept up to date without sorting them all again."""

from bisect import insort
from collections import Counter
from functools import partial

from cluster.record import RunInfo, Trial
from trainables.progress import UNHEALTHY


class Standings:
    """Only a trial that is running or interrupted can change, so only those are looked at again."""

    def __init__(self, info: RunInfo, trials: list[Trial]) -> None:
        self._info = info
        # At each rung: the sound trials that have reached it, best first.
        self.fields: list[list[Trial]] = [[] for _ in info.rungs]
        self.unhealthy: Counter[int] = Counter()  # by the number of rungs that they reached
        self.unfinished = {trial.number: trial for trial in trials}
        self._unscored: dict[int, Trial] = {}
        self._broken: list[Trial] = []
        self._entered: Counter[int] = Counter()
        self.refresh()

    def watch(self, trial: Trial) -> None:
        self.unfinished[trial.number] = trial

    def refresh(self) -> None:
        for number, trial in list(self.unfinished.items()):
            if trial.state not in ("running", "interrupted"):
                del self.unfinished[number]
            if trial.broken:
                self._withdraw(trial)
                continue
            for rung in range(self._entered[number], len(trial.evaluations)):
                insort(self.fields[rung], trial, key=partial(self._info.merit, rung=rung))
                self._entered[number] += 1
            if trial.evaluations:
                self._unscored.pop(number, None)
            else:
                self._unscored[number] = trial

    def unscored(self) -> list[Trial]:
        """The sound trials that have not reached a rung, the furthest first."""
        return self._info.ranked(list(self._unscored.values()))

    def ranked(self) -> list[Trial]:
        """As `RunInfo.ranked` would give."""
        scored = [
            trial
            for rung in reversed(range(len(self.fields)))
            for trial in self.fields[rung]
            if len(trial.evaluations) == rung + 1
        ]
        return scored + self.unscored() + self._info.ranked(self._broken)

    def _withdraw(self, trial: Trial) -> None:
        self._unscored.pop(trial.number, None)
        for field in self.fields[: self._entered.pop(trial.number, 0)]:
            field[:] = [other for other in field if other is not trial]
        self._broken.append(trial)
        self.unhealthy[len(trial.evaluations)] += trial.state in UNHEALTHY
