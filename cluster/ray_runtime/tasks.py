"""Work on a cluster that is not a trial: probing nodes, scoring, trying out a config."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.errors import SearchFailed
from cluster.ray_runtime.nodes import Node, live_nodes
from cluster.ray_runtime.probe import Findings, probe
from cluster.spec.settings import Resources
from qa_models.errors import InputError
from trainables.jobs import Job
from trainables.secrets import redacted
from trainables.tune_trainable import fetcher

T = TypeVar("T")
_PROBE_SECONDS = 120


def probe_nodes(nodes: Sequence[Node], scratch: str | None) -> Iterator[tuple[Node, Findings]]:
    task = ray.remote(num_cpus=0)(probe)
    asked = [task.options(**_pinned(node)).remote(scratch) for node in nodes]
    for node, answer in zip(nodes, asked, strict=True):
        try:
            yield node, ray.get(answer, timeout=_PROBE_SECONDS)
        except ray.exceptions.RayError as error:
            if node in live_nodes():  # one that has left meanwhile is no reason to refuse
                raise InputError(f"node {node.name} cannot run qatune: {_cause(error)}") from error


def run_tasks(
    work: Callable[..., T],
    resources: Resources,
    jobs: Sequence[Job],
    data: Sequence[Any],
    shared: Sequence[Any],
    node: Node | None = None,
) -> list[T]:
    # A process for each, so that it starts with its memory, and the GPU's, empty.
    task = ray.remote(num_cpus=resources.cpus, num_gpus=resources.gpus, max_calls=1)(_run)
    arguments = ray.put(shared)
    options = _pinned(node) if node else {}
    try:
        return ray.get([task.options(**options).remote(work, job, data, arguments) for job in jobs])
    except ray.exceptions.RayError as error:
        where = f"on node {node.name}" if node else "on the cluster"
        raise SearchFailed(f"a task failed {where}: {_cause(error)}") from error


def _run(work: Callable[..., T], job: Job, data: Sequence[Any], shared: Sequence[Any]) -> T:
    return work(job, fetcher(data), *shared)


def _pinned(node: Node) -> dict[str, Any]:
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node.id, soft=False)}


def _cause(error: Exception) -> str:
    return redacted(str(error)).strip().splitlines()[-1]
