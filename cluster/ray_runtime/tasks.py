"""Work on a cluster that is not a trial: probing nodes, scoring, trying out a config."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.errors import SearchFailed
from cluster.ray_runtime.nodes import Node, live_nodes, on_nodes
from cluster.ray_runtime.probe import ProbeResult, probe
from cluster.spec.settings import Slot
from qa_models.errors import InputError
from trainables.system.secrets import redacted
from trainables.worker.jobs import Job
from trainables.worker.tune_trainable import fetcher

T = TypeVar("T")
_PROBE_TIMEOUT_SECONDS = 120


def start_probe(node: Node, marker: tuple[str, str] | None) -> Any:
    # Unlike a label selector, this fails the task if the node leaves.
    pinned = NodeAffinitySchedulingStrategy(node.id, soft=False)
    return ray.remote(num_cpus=0, scheduling_strategy=pinned)(probe).remote(marker)


def probe_nodes(
    nodes: Sequence[Node], marker: tuple[str, str] | None
) -> Iterator[tuple[Node, ProbeResult]]:
    asked = [start_probe(node, marker) for node in nodes]
    for node, answer in zip(nodes, asked, strict=True):
        try:
            yield node, ray.get(answer, timeout=_PROBE_TIMEOUT_SECONDS)
        except ray.exceptions.RayError as error:
            if node in live_nodes():  # one that has left meanwhile is no reason to refuse
                raise InputError(node_error_message(node, error)) from error


def node_error_message(node: Node, error: Exception) -> str:
    return f"node {node.name} cannot run qatune: {_cause(error)}"


def start_task(
    work: Callable[..., Any],
    slot: Slot,
    job: Job,
    data: Sequence[Any],
    shared: Any,
    nodes: Sequence[Node] = (),
) -> Any:
    """Ray's reference to `work(job, fetch, *shared)`, on one of `nodes` if any are given."""
    # A process for each, so that it starts with its memory, and the GPU's, empty.
    task = ray.remote(num_cpus=slot.cpus, num_gpus=slot.gpus, max_calls=1)(_run)
    selector = on_nodes(node.id for node in nodes) if nodes else None
    memory = slot.memory_mb * 2**20 or None
    return task.options(label_selector=selector, memory=memory).remote(work, job, data, shared)


def run_tasks(
    work: Callable[..., T],
    slot: Slot,
    jobs: Sequence[Job],
    data: Sequence[Any],
    shared: Sequence[Any],
    nodes: Sequence[Node] = (),
) -> list[T]:
    """Run `work` on each job in parallel, and return the results in order."""
    arguments = ray.put(shared)
    tasks = [start_task(work, slot, job, data, arguments, nodes) for job in jobs]
    try:
        while ray.wait(tasks, num_returns=len(tasks), timeout=5)[1]:
            # Ray would wait for ever for a node that matches.
            if nodes and {node.id for node in nodes}.isdisjoint(n.id for n in live_nodes()):
                raise SearchFailed("a task's nodes have left the cluster. Give the command again.")
        return ray.get(tasks)
    except ray.exceptions.RayError as error:
        where = f"on node {nodes[0].name}" if len(nodes) == 1 else "on the cluster"
        raise SearchFailed(f"a task failed {where}: {_cause(error)}") from error


def _run(work: Callable[..., T], job: Job, data: Sequence[Any], shared: Sequence[Any]) -> T:
    return work(job, fetcher(data), *shared)


def _cause(error: Exception) -> str:
    return redacted(str(error)).strip().splitlines()[-1]
