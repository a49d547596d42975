"""Trials in the driver's own process, one after another, without Ray."""

import socket
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cluster.backends.backend import Backend
from cluster.search.driver import Driver
from cluster.spec.plan import Plan
from trainables.jobs import Job, reports

T = TypeVar("T")


class InProcess(Backend):
    def map(self, work: Callable[..., T], plan: Plan, jobs: Sequence[Job], *shared: Any) -> list[T]:
        return [work(_with_any_gpu(job), None, *shared) for job in jobs]

    def _run(self, driver: Driver) -> None:
        while trial := driver.next_trial():
            for report in reports(_with_any_gpu(driver.job(trial, self.data(driver.plan)))):
                if not driver.report(trial, report, socket.gethostname()) or driver.halted:
                    break


def _with_any_gpu(job: Job) -> Job:
    """Nothing else runs meanwhile, so it may have this machine's whole GPU, if there is one."""
    return job.model_copy(update={"gpus": 1})
