"""The two sides of a race. Neither counts a validation after the time is up."""

import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import qatune
from benchmarks.race.stock import Mark, stock_search
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.search.budget import Budget
from cluster.search.observer import Observer


class Chase(Observer):
    """Ends the search at the first validation that reaches `goal`."""

    def __init__(self, goal: float) -> None:
        self._goal, self._began = goal, time.monotonic()
        self.reached: Mark | None = None

    def started(self, record: RunRecord, budget: Budget) -> None:
        self._trials, self._seconds = record.trials, budget.seconds

    def changed(self, trial: Trial) -> None:
        if time.monotonic() - self._began > self._seconds:
            return
        if not self.reached and trial.evaluations and trial.evaluations[-1].f1 >= self._goal:
            examples = sum(each.examples for each in self._trials)
            self.reached = Mark(time.monotonic() - self._began, examples, trial.evaluations[-1].f1)
            signal.raise_signal(signal.SIGINT)


def stock_best(spec: str, overrides: dict[str, Any]) -> Mark:
    """Run the stock search, and return its best validation."""
    plan = qatune.check(spec, overrides)
    search = plan.spec.search
    marks = stock_search(plan, search.seed, search.time, search.concurrency)
    return max(marks, key=lambda mark: mark.f1)


def ours_as_good(spec: str, overrides: dict[str, Any], goal: float) -> Mark | None:
    """Run qatune until a validation reaches `goal` F1. None if none does."""
    chase = Chase(goal)
    with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        qatune.search(spec, Path(scratch, "run"), overrides, observer=chase)
    return chase.reached
