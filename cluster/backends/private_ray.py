"""Trials side by side on this machine, on a Ray that is started for the search alone."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from cluster.backends import preflight
from cluster.backends.backend import Backend
from cluster.ray_runtime.local_ray import local_ray
from cluster.search.driver import Driver
from cluster.spec.plan import Plan
from cluster.spec.settings import Slot
from cluster.spec.spec import Spec
from qa_models.errors import InputError
from trainables.profiling.gpu_check import gpu_fault
from trainables.storage import Folder
from trainables.worker.jobs import Job

if TYPE_CHECKING:
    from cluster.backends.node_health import NodeHealth
    from cluster.ray_runtime.nodes import Node

T = TypeVar("T")


class PrivateRay(Backend):
    """Runs trials with Ray Tune on a local Ray instance of its own.

    Ray reads its environment variables on import, so it is imported only inside the methods.
    """

    def __init__(self, callbacks: Sequence[Any] = (), trainable: Any = None) -> None:
        """`callbacks` are Ray Tune's. Benchmarks give a `trainable` that stands in for training."""
        super().__init__()
        self._callbacks, self._trainable = callbacks, trainable
        self._data: list[Any] = []  # Ray's reference to the data's files, if nodes must fetch them
        self._node_health: NodeHealth | None = None  # only a cluster has nodes that come and go

    def inspect(self, spec: Spec, run: Folder | None) -> None:
        super().inspect(spec, run)
        if error := next(preflight.shortfalls(spec), None):
            raise error
        self.slots = preflight.local_slots(spec)

    def admit(self, plan: Plan, run: Folder | None) -> None:
        if jobs := preflight.gpu_jobs(plan, self.data(plan)):
            (fault,) = self.map(gpu_fault, plan, jobs[:1], [job.config for job in jobs])
            if fault:
                raise InputError(f"this machine {fault}.")
        self.slots = self.trial_resources.slots_here(plan)
        super().admit(plan, run)

    def map(self, work: Callable[..., T], plan: Plan, jobs: Sequence[Job], *shared: Any) -> list[T]:
        self._start(plan)
        from cluster.ray_runtime.nodes import live_nodes
        from cluster.ray_runtime.tasks import run_tasks

        return run_tasks(work, self._task_slot(plan, live_nodes()), jobs, self._data, shared)

    def warm_up(self, plan: Plan) -> None:
        super().warm_up(plan)
        for module in ("cluster.backends.tune_adapter", "trainables.worker.tune_trainable"):
            import_module(module)

    def _start(self, plan: Plan) -> None:
        self.enter_context(local_ray(**preflight.this_machine()))

    def _run(self, driver: Driver) -> None:
        from ray import tune

        from cluster.backends.tune_adapter import run_on_tune
        from trainables.worker.tune_trainable import ReaderTrainable

        trainable = tune.with_parameters(self._trainable or ReaderTrainable, data=self._data)
        data = self.data(driver.plan)
        run_on_tune(driver, trainable, data, self._callbacks, self._node_health, self._slot_on)

    def _slot_on(self, node: "Node") -> Slot:
        resources = self.trial_resources
        slot = resources.slot(preflight.local_kind())
        return resources.within_memory(slot, node, resources.local_memory_mb)

    def _task_slot(self, plan: Plan, nodes: Sequence["Node"]) -> Slot:
        memory_mb = min(self._slot_on(node).memory_mb for node in nodes)
        return plan.spec.resources.slot._replace(memory_mb=memory_mb)
