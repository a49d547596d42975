"""The back end for an existing Ray cluster, whose nodes share nothing but the run's storage."""

import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from cluster.backends import preflight
from cluster.backends.backend import Backend
from cluster.backends.private_ray import PrivateRay
from cluster.backends.trial_resources import TrialResources, measurement
from cluster.logs import get_logger
from cluster.ray_runtime import code_bundle, private
from cluster.ray_runtime.connection import is_submitted, joined_ray
from cluster.ray_runtime.local_ray import ray_is_running
from cluster.ray_runtime.probe import ProbeResult
from cluster.search.driver import Driver
from cluster.spec.plan import Plan
from cluster.spec.settings import Slot
from cluster.spec.spec import Spec
from qa_models.dataset.cache import entry_files
from qa_models.errors import InputError
from trainables.profiling.gpu_check import gpu_fault
from trainables.profiling.gpu_packing import measure
from trainables.storage import Folder
from trainables.worker.jobs import Job

if TYPE_CHECKING:
    from cluster.backends.node_health import Check
    from cluster.ray_runtime.nodes import Node

logger = get_logger(__name__)

T = TypeVar("T")


class RayCluster(PrivateRay):
    def __init__(self, address: str | None, callbacks: Sequence[Any], trainable: Any) -> None:
        super().__init__(callbacks, trainable)
        self._address = address
        self.nodes: list[Node] = []  # those that can hold a trial
        self._probed: dict[str, ProbeResult] = {}  # by `inspect`, which `admit` need not repeat
        self._gpu_mb: dict[str, int] = {}  # by node id
        self._marker: tuple[str, str] | None = None  # a folder and a file that nodes must see

    def inspect(self, spec: Spec, run: Folder | None) -> None:
        if self._address and not ray_is_running():
            self.enter_context(joined_ray(self._address, spec.readers))
            if not is_submitted() and (code := code_bundle.reader_files(spec.readers)):
                logger.info(f"Sent to the nodes, beside qatune's code: {', '.join(code)}.")
        from cluster.backends.node_health import no_node_fits_error
        from cluster.ray_runtime.nodes import live_nodes
        from cluster.ray_runtime.tasks import probe_nodes

        self.trial_resources = TrialResources(spec.resources)
        self.nodes = [node for node in live_nodes() if node.slots(spec.resources.slot)]
        if not self.nodes:
            if not private.autoscaler_state().exists:
                raise no_node_fits_error(spec)
            logger.info("No node holds a trial yet. The search asks the autoscaler for one.")
        with self._marker_file(run):
            for node, probed in probe_nodes(self.nodes, self._marker):
                preflight.check_node(node.name, probed, spec)
                self._probed[node.id] = probed
        self.nodes = [node for node in self.nodes if node.id in self._probed]
        self.slots = max(1, sum(node.slots(spec.resources.slot) for node in self.nodes))

    def admit(self, plan: Plan, run: Folder | None) -> None:
        """Nodes are requested only now, so that none is paid for while the data is prepared."""
        from cluster.backends.node_health import NodeHealth

        self._start(plan)
        self.trial_resources.count_memory(plan)
        check = partial(self._check, plan, preflight.gpu_jobs(plan, self.data(plan)))
        self._node_health = NodeHealth(plan.spec, check, self._slot_on)
        self.callback(self._node_health.close)
        search = plan.spec.search
        wanted = min(search.concurrency or math.inf, search.trials or math.inf) if run else 1
        with self._marker_file(run):
            self._node_health.wait_for_nodes(wanted, self.stop_asked)
        self.nodes, self.slots = list(self._node_health.healthy.values()), self._node_health.slots
        if run:
            preflight.check_run_disk(plan, run, self.slots)

    def data(self, plan: Plan) -> str:
        return plan.data.folder.name

    def kind_of(self, node: "Node") -> str:
        """`Node.kind`, with the memory of its GPUs once it has been checked."""
        mb = node.gpus and self._gpu_mb.get(node.id)
        return f"{node.kind} of {mb / 1024:.0f} GB" if mb else node.kind

    def on_node(self, node: "Node", work: Callable[..., T], plan: Plan, job: Job) -> T:
        """Run `work(job, fetch)` on one node, with a trial's resources."""
        from cluster.ray_runtime.tasks import run_tasks

        return run_tasks(work, self._slot_on(node), [job], self._data, (), [node])[0]

    def map(self, work: Callable[..., T], plan: Plan, jobs: Sequence[Job], *shared: Any) -> list[T]:
        from cluster.ray_runtime.tasks import run_tasks

        assert self._node_health is not None
        self._node_health.wait_for_nodes(1, self.stop_asked)
        healthy = list(self._node_health.healthy.values())
        return run_tasks(work, self._task_slot(plan, healthy), jobs, self._data, shared, healthy)

    def _start(self, plan: Plan) -> None:
        import ray

        self._data = self._data or [ray.put(entry_files(plan.data.folder))]

    def _run(self, driver: Driver) -> None:
        self._marker = str(driver.record.folder), "run.json"
        super()._run(driver)

    def _slot_on(self, node: "Node") -> Slot:
        slot = self.trial_resources.slot(self.kind_of(node))
        return self.trial_resources.within_memory(slot, node)

    def _check(self, plan: Plan, gpu_jobs: list[Job], node: "Node") -> "Check":
        """A node's health checks: versions, storage, disk and GPUs. Also measures GPU packing."""
        from cluster.ray_runtime.nodes import live_nodes
        from cluster.ray_runtime.tasks import start_probe, start_task

        probed = self._probed.pop(node.id, None) or (yield start_probe(node, self._marker))
        preflight.check_node(node.name, probed, plan.spec)
        preflight.check_cache_disk(node.name, probed, plan)
        self._gpu_mb[node.id] = probed.gpu_mb
        if gpu_jobs:
            work = gpu_fault, self._slot_on(node), gpu_jobs[0], self._data
            configs = [job.config for job in gpu_jobs]
            if fault := (yield start_task(*work, [configs], [node])):
                raise InputError(f"node {node.name} {fault}.")
        if self.trial_resources.needs_measuring(self.kind_of(node)):
            all_gpus = max(node.gpus, sum(each.gpus for each in live_nodes()))
            job, *shared, slot = measurement(plan, self.data(plan), node.cpus, node.gpus, all_gpus)
            packing = yield start_task(measure, slot, job, self._data, shared, [node])
            self.trial_resources.add(self.kind_of(node), packing)

    @contextmanager
    def _marker_file(self, run: Folder | None) -> Iterator[None]:
        """Write a temporary file into the run's folder, by which nodes prove that they see it."""
        if run is None:
            yield
            return
        scratch = run / f".preflight-{uuid.uuid4().hex}"
        try:
            scratch.write("marker", b"")
        except OSError as error:
            raise InputError(f"{run}: cannot be written ({error.strerror}).") from None
        self._marker = str(scratch), "marker"
        try:
            yield
        finally:
            self._marker = None
            scratch.delete()


def ray_backend(
    address: str | None, callbacks: Sequence[Any] = (), trainable: Any = None
) -> Backend:
    """The cluster at `address`, or the Ray that the caller has started, or else a private one."""
    if address in (None, "local") and not ray_is_running():
        return PrivateRay(callbacks, trainable)
    return RayCluster(address, callbacks, trainable)
