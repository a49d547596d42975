"""Trials one after another, without Ray. The driver's own process supervises them."""

import socket
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, TypeVar

from cluster.backends.backend import Backend
from cluster.backends.trial_resources import whole_machine
from cluster.search.driver import Driver
from cluster.spec.plan import Plan
from cluster.spec.settings import Slot
from trainables.storage import Folder
from trainables.worker.jobs import Job
from trainables.worker.supervisor import Supervisor

T = TypeVar("T")


class InProcess(Backend):
    def __init__(self) -> None:
        super().__init__()
        self.slot: Slot | None = None  # set by `admit`

    def admit(self, plan: Plan, run: Folder | None) -> None:
        super().admit(plan, run)
        self.slot = whole_machine(plan, self.trial_resources)

    def map(self, work: Callable[..., T], plan: Plan, jobs: Sequence[Job], *shared: Any) -> list[T]:
        """After `admit`, the work runs on this machine's GPU, as the trainings do."""
        changes = {"gpus": 1} if self.slot else {}
        return [work(job.model_copy(update=changes), None, *shared) for job in jobs]

    def _run(self, driver: Driver) -> None:
        slot = self.slot or whole_machine(driver.plan, self.trial_resources)
        with closing(Supervisor()) as supervisor:
            while trial := driver.next_trial():
                supervisor.begin(driver.job(trial, self.data(driver.plan), slot).model_dump_json())
                while driver.report(trial, supervisor.report(), socket.gethostname()):
                    if driver.halted:
                        return
