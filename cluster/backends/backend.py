"""The base class of back ends. A back end runs the driver's trials somewhere."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from cluster.backends import preflight
from cluster.backends.trial_resources import TrialResources
from cluster.errors import SearchFailed
from cluster.search.driver import Driver
from cluster.spec.plan import Plan
from cluster.spec.settings import Resources
from cluster.spec.spec import Spec
from trainables.storage import Folder
from trainables.system.signals import on_stop_signal
from trainables.worker.jobs import Job

T = TypeVar("T")


def one_blas_thread() -> AbstractContextManager[Any]:
    """For the driver, whose matrices are small. Idle BLAS threads would spin on trials' cores."""
    return threadpool_limits(1, "blas")


class Backend(ExitStack):
    """Use it in a `with` block, at whose end it releases whatever it started or joined.

    The calls come in this order: `inspect`, `admit`, optionally `warm_up`, then `drive` or `map`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.slots = 1  # how many trials it runs at once
        self.trial_resources = TrialResources(Resources())  # until `inspect` has seen the spec
        self.stop_asked: Callable[[], bool] = lambda: False  # ends a wait for the first node

    def inspect(self, spec: Spec, run: Folder | None) -> None:
        """Refuse a search that cannot run here, as far as can be told without reading the data."""
        self.trial_resources = TrialResources(spec.resources)

    def admit(self, plan: Plan, run: Folder | None) -> None:
        """Refuse a search whose data or checkpoints would not fit, or whose GPUs do not work."""
        if run:
            preflight.check_run_disk(plan, run, self.slots)

    def data(self, plan: Plan) -> str:
        """The prepared data's location, as a job's `data`."""
        return str(plan.data.folder)

    def warm_up(self, plan: Plan) -> None:
        """Do the slow part of `drive`'s start-up early, so that Ctrl-C leaves no half-made run."""
        self._start(plan)

    def drive(self, driver: Driver) -> None:
        """Run until the driver has no more trials. Raises if the search is interrupted or fails."""
        ran_to_the_end = False
        with one_blas_thread():
            try:
                self._start(driver.plan)
                driver.resize(self.slots)
                # A signal ends the search between two writes, and not in the middle of one.
                with on_stop_signal(lambda _: setattr(driver, "signalled", True)):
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
        """Run `work(job, fetch, *shared)` for each job, with a trial's resources."""
        raise NotImplementedError

    def _start(self, plan: Plan) -> None:
        """Get ready to run trials."""

    @abstractmethod
    def _run(self, driver: Driver) -> None:
        """Give each free slot `driver.next_trial()`, and pass its reports to `driver.report`."""
