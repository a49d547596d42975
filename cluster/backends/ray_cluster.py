"""A Ray cluster as the place where trials run. Its nodes share nothing but the run's storage."""

import uuid
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from cluster.backends import preflight
from cluster.backends.backend import Backend
from cluster.backends.private_ray import PrivateRay
from cluster.ray_runtime.joining import joined_ray
from cluster.ray_runtime.local_ray import ray_is_running
from cluster.ray_runtime.probe import MARKER
from cluster.search.observer import Observer
from cluster.spec.plan import Plan
from cluster.spec.spec import Spec
from qa_models.data.cache import files_of
from qa_models.errors import InputError
from trainables.jobs import Job
from trainables.storage import Folder

if TYPE_CHECKING:
    from cluster.ray_runtime.nodes import Node

T = TypeVar("T")


class RayCluster(PrivateRay):
    def __init__(self, address: str | None, callbacks: Sequence[Any], trainable: Any) -> None:
        super().__init__(callbacks, trainable)
        self._address = address
        self.nodes: list[Node] = []  # those that can hold a trial

    def inspect(self, spec: Spec, run: Folder | None, observer: Observer) -> None:
        if self._address and not ray_is_running():
            self.enter_context(joined_ray(self._address))
        from cluster.ray_runtime.nodes import autoscaled_slots, live_nodes
        from cluster.ray_runtime.tasks import probe_nodes

        trial, nodes = spec.resources, live_nodes()
        self.nodes = [node for node in nodes if node.slots(trial)]
        if not self.nodes:
            kinds = "; ".join(sorted({node.kind for node in nodes}))
            lack = f"no node holds a trial of {trial.cpus:g} CPU and {trial.gpus:g} GPU"
            if not autoscaled_slots(trial):
                raise spec.place("resources").error(f"resources: {lack}. The nodes have: {kinds}.")
            observer.noted(f"So far {lack}. The search waits for the autoscaler to add one.")
        scratch = run / f".preflight-{uuid.uuid4().hex}" if run else None
        try:
            if scratch:
                scratch.write(MARKER, b"")
        except OSError as error:
            raise InputError(f"{run}: cannot be written ({error.strerror}).") from None
        try:
            for node, findings in probe_nodes(self.nodes, str(scratch) if scratch else None):
                preflight.check_node(node.name, findings, spec)
                self.findings[node.name] = findings
        finally:
            if scratch:
                scratch.delete()
        self.nodes = [node for node in self.nodes if node.name in self.findings]
        self.slots = max(1, sum(node.slots(trial) for node in self.nodes))

    def data(self, plan: Plan) -> str:
        return plan.data.folder.name

    def on_node(self, node: "Node", work: Callable[..., T], plan: Plan, job: Job) -> T:
        self._start(plan)
        from cluster.ray_runtime.tasks import run_tasks

        return run_tasks(work, plan.spec.resources, [job], self._data, (), node)[0]

    def _start(self, plan: Plan) -> None:
        import ray

        self._data = self._data or [ray.put(files_of(plan.data.folder))]


def ray_backend(
    address: str | None, callbacks: Sequence[Any] = (), trainable: Any = None
) -> Backend:
    """The cluster at `address`, or the Ray that the caller has started, or else a private one."""
    if address in (None, "local") and not ray_is_running():
        return PrivateRay(callbacks, trainable)
    return RayCluster(address, callbacks, trainable)
