"""Where trials run: in this process, on a private Ray on this machine, or on a cluster."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from cluster import preflight
from cluster.driver import Driver
from cluster.errors import SearchFailed
from cluster.local_ray import local_ray, ray_is_running
from cluster.observer import Observer
from cluster.plan import Plan
from cluster.probe import Findings
from cluster.spec import Spec
from trainables.jobs import Job, reports
from trainables.storage import Folder

T = TypeVar("T")


class Site(ExitStack):
    """This process, one trial after another, on its GPU if it has one. Others build on it."""

    def __init__(self) -> None:
        super().__init__()
        self.slots = 1
        self.findings: dict[str, Findings] = {}

    def inspect(self, spec: Spec, run: Folder | None, observer: Observer) -> None:
        """The checks that need no data, and so take seconds."""

    def admit(self, plan: Plan, run: Folder) -> None:
        """The checks that need the data."""
        preflight.check_disks(plan, run, self.slots, self.findings)

    def data(self, plan: Plan) -> str:
        """How a job names the prepared data."""
        return str(plan.data.folder)

    def drive(self, driver: Driver) -> None:
        """Run until the policy has no more. Raises if the search is interrupted or fails."""
        ran_to_the_end = False
        try:
            self._start(driver.plan)
            with _signals_interrupt(driver):
                self._run(driver)
            ran_to_the_end = True
        except Exception:
            if not driver.interrupted:  # a signal may have reached Ray's own processes too
                raise
        finally:
            driver.close(ran_to_the_end)
        if driver.interrupted:
            raise KeyboardInterrupt
        if driver.error:
            raise SearchFailed(f"{driver.record.folder}: {driver.error}")

    def map(self, work: Callable[..., T], plan: Plan, jobs: Sequence[Job], *shared: Any) -> list[T]:
        """`work(job, fetch, *shared)` for each job, with a trial's resources."""
        return [work(_with_any_gpu(job), None, *shared) for job in jobs]

    def _start(self, plan: Plan) -> None:
        pass

    def _run(self, driver: Driver) -> None:
        while trial := driver.next_trial():
            for report in reports(_with_any_gpu(driver.job(trial, self.data(driver.plan)))):
                if not driver.report(trial, report, socket.gethostname()) or driver.halted:
                    break


class LocalRay(Site):
    def __init__(self, callbacks: Sequence[Any] = (), trainable: Any = None) -> None:
        """Benchmarks give a `trainable` that stands in for training."""
        super().__init__()
        self._callbacks, self._trainable = callbacks, trainable
        self._data: list[Any] = []  # a reference to the data's files, where nodes need them

    def inspect(self, spec: Spec, run: Folder | None, observer: Observer) -> None:
        for error in preflight.shortfalls(spec):
            raise error
        self.slots = local_slots(spec)

    def map(self, work: Callable[..., T], plan: Plan, jobs: Sequence[Job], *shared: Any) -> list[T]:
        self._start(plan)
        from cluster.tasks import run_tasks

        return run_tasks(work, plan.spec.resources, jobs, self._data, shared)

    def _start(self, plan: Plan) -> None:
        self.enter_context(local_ray())

    def _run(self, driver: Driver) -> None:
        from ray import tune  # only now, since Ray reads its environment on import

        from cluster.tuning import run_on_tune
        from trainables.tune_trainable import ReaderTrainable

        trainable = tune.with_parameters(self._trainable or ReaderTrainable, data=self._data)
        run_on_tune(driver, trainable, self.data(driver.plan), self._callbacks)


def local_slots(spec: Spec) -> int:
    have = preflight.this_machine()
    return int(min(have[kind] / wanted for kind, wanted in spec.resources if wanted) + 1e-6)


def ray_site(address: str | None, callbacks: Sequence[Any] = (), trainable: Any = None) -> Site:
    """The cluster at `address`, or the Ray that the caller has started, or else a private one."""
    if address in (None, "local") and not ray_is_running():
        return LocalRay(callbacks, trainable)
    from cluster.cluster_site import ClusterSite

    return ClusterSite(address, callbacks, trainable)


def _with_any_gpu(job: Job) -> Job:
    return job.model_copy(update={"gpus": 1})


@contextmanager
def _signals_interrupt(driver: Driver) -> Iterator[None]:
    """Ctrl-C and SIGTERM end the search between two writes. This must follow `ray.init`."""

    def interrupt(_number: int, _frame: Any) -> None:
        driver.signalled = True

    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
