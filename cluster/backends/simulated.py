"""Trials on a simulated clock, whose scores and times come from a formula or a recorded table.

The driver, the scheduler and the sampler are the real ones, so tests and benchmarks can run a
search of hours on many machines in a moment.
"""

import heapq
import math
from collections.abc import Callable

from cluster.backends.backend import Backend, one_blas_thread
from cluster.run.create import add_plan, new_record
from cluster.run.lease import Lease
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.search.driver import Driver
from cluster.search.observer import Observer
from cluster.spec.plan import Plan
from trainables.storage.memory import MemoryFolder
from trainables.worker.jobs import Report

# Stands in for training: the seconds until a trial's next report, and that report.
Advance = Callable[[Trial], tuple[float, Report]]


class Simulated(Backend):
    def __init__(self, advance: Advance, slots: int = 1, until: float = math.inf) -> None:
        """The search is interrupted when the clock reaches `until`."""
        super().__init__()
        self.slots, self.now = slots, 0.0
        self._advance, self._until = advance, until

    def search(
        self, plan: Plan, record: RunRecord | None = None, observer: Observer | None = None
    ) -> Driver:
        """Run a search from `record`, or from a new one in memory. Interruption raises nothing."""
        if record is None:
            record = new_record(plan.spec, MemoryFolder())
            add_plan(record, plan)
        self.now = record.info.seconds
        driver = Driver(plan, record, Lease(), observer or Observer(), lambda: self.now)
        driver.resize(self.slots)
        with one_blas_thread():
            self._run(driver)
            driver.close(ran_to_the_end=True)
        return driver

    def _run(self, driver: Driver) -> None:
        due: list[tuple[float, int, Trial, Report]] = []  # the next report of each running trial
        slots = min(self.slots, driver.plan.spec.search.concurrency or self.slots)

        def train(trial: Trial) -> None:
            seconds, report = self._advance(trial)
            heapq.heappush(due, (self.now + seconds, trial.number, trial, report))

        while not driver.halted:
            while len(due) < slots and (trial := driver.next_trial()):
                train(trial)
            if not due:
                return
            if due[0][0] > self._until:
                driver.signalled = True
                return
            self.now, _, trial, report = heapq.heappop(due)
            if driver.report(trial, report, "simulated"):
                train(trial)
