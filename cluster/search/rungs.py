"""The trials in order at each rung, kept up to date without sorting them all again."""

from bisect import bisect_left, insort
from collections import Counter
from functools import cached_property, partial
from statistics import correlation

from cluster.run.objective import Objective
from cluster.run.trial import Trial
from trainables.state.progress import UNHEALTHY

# The rank correlations at which the first rung is fully believed, and not believed at all.
_AGREEING, _DISAGREEING = 0.87, 0.34
# Before there are later scores, this correlation is assumed, with the weight of this many trials.
_ASSUMED, _ASSUMED_TRIALS = 0.77, 6


class RungResults:
    """Only a trial that is running or interrupted can change, so only those are looked at again."""

    def __init__(self, objective: Objective, trials: list[Trial]) -> None:
        self._objective = objective
        # The field of each rung: the trials that have reached it and not broken since, best first.
        self.fields: list[list[Trial]] = [[] for _ in range(objective.last_rung + 1)]
        # How many trials diverged, collapsed or did not fit, by the number of rungs they reached.
        self.unhealthy: Counter[int] = Counter()
        self.unfinished = {trial.number: trial for trial in trials}  # running or interrupted
        self._unscored: dict[int, Trial] = {}
        self._broken: list[Trial] = []
        self._entered: Counter[int] = Counter()  # how many fields each trial is in
        self.refresh()

    def watch(self, trial: Trial) -> None:
        """Follow a trial that has been started or taken up again."""
        self.unfinished[trial.number] = trial

    def refresh(self) -> None:
        for number, trial in list(self.unfinished.items()):
            if trial.state not in ("running", "interrupted"):
                del self.unfinished[number]
            if trial.broken:
                self._withdraw(trial)
                continue
            for rung in range(self._entered[number], len(trial.evaluations)):
                insort(self.fields[rung], trial, key=partial(self._objective.merit, rung=rung))
                self._entered[number] += 1
                if rung:
                    self._forget_doubt()
            if trial.evaluations:
                self._unscored.pop(number, None)
            else:
                self._unscored[number] = trial

    def place(self, trial: Trial, rung: int) -> int:
        """Its place in a rung's field, counted from 1."""
        key = partial(self._objective.merit, rung=rung)
        return bisect_left(self.fields[rung], key(trial), key=key) + 1

    @cached_property
    def doubt(self) -> float:
        """How little the first rung says of which good trial ends best, from 0 to 1.

        It goes by Spearman's correlation between the order at each later rung and at the first.
        """
        total, weight = _ASSUMED * _ASSUMED_TRIALS, _ASSUMED_TRIALS
        for field in self.fields[1:]:
            if (size := len(field)) > 1:
                at_first = sorted(range(size), key=lambda n: self._objective.merit(field[n], 0))
                total += (size - 1) * correlation(range(size), at_first)
                weight += size - 1
        return min(1.0, max(0.0, (_AGREEING - total / weight) / (_AGREEING - _DISAGREEING)))

    def unscored(self) -> list[Trial]:
        """The trials that have neither broken nor reached a rung, the furthest first."""
        return self._objective.ranked(list(self._unscored.values()))

    def ranked(self) -> list[Trial]:
        """As `Objective.ranked` would give."""
        scored = [
            trial
            for rung in reversed(range(len(self.fields)))
            for trial in self.fields[rung]
            if len(trial.evaluations) == rung + 1
        ]
        return scored + self.unscored() + self._objective.ranked(self._broken)

    def _withdraw(self, trial: Trial) -> None:
        self._unscored.pop(trial.number, None)
        for field in self.fields[: self._entered.pop(trial.number, 0)]:
            field[:] = [other for other in field if other is not trial]
        self._broken.append(trial)
        self._forget_doubt()
        if trial.state in UNHEALTHY:
            self.unhealthy[len(trial.evaluations)] += 1

    def _forget_doubt(self) -> None:
        vars(self).pop("doubt", None)
