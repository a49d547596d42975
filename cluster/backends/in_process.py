"""Trials one after another, without Ray. The driver's own process supervises them."""

import socket
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, TypeVar

from cluster.backends.backend import Backend
from cluster.search.driver import Driver
from cluster.spec.plan import Plan
from trainables.jobs import Job
from trainables.supervisor import Supervisor

T = TypeVar("T")


class InProcess(Backend):
    def map(self, work: Callable[..., T], plan: Plan, jobs: Sequence[Job], *shared: Any) -> list[T]:
        return [work(_with_any_gpu(job), None, *shared) for job in jobs]

    def _run(self, driver: Driver) -> None:
        with closing(Supervisor()) as supervisor:
            while trial := driver.next_trial():
                job = _with_any_gpu(driver.job(trial, self.data(driver.plan)))
                supervisor.begin(job.model_dump_json())
                while driver.report(trial, supervisor.report(), socket.gethostname()):
                    if driver.halted:
                        return


def _with_any_gpu(job: Job) -> Job:
    """Nothing else runs meanwhile, so it may have this machine's whole GPU, if there is one."""
    return job.model_copy(update={"gpus": 1})
