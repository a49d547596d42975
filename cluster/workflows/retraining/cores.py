"""Give a final training the cores that the search has freed, as threads or as processes."""

from dataclasses import replace

from cluster.backends import preflight
from cluster.backends.backend import Backend
from cluster.backends.ray_cluster import RayCluster
from cluster.errors import SearchFailed
from cluster.logs import get_logger
from cluster.run.time_budget import FinalTraining
from cluster.spec.plan import Plan
from cluster.spec.settings import Resources
from cluster.workflows.sizing import START_SECONDS
from qa_models.reader import WORDS
from trainables.profiling.throughput import steady_throughput
from trainables.state.config import TrialConfig

logger = get_logger(__name__)

_MAX_MEASURING_SHARE = 0.04  # of the time left, for comparing threads with processes
_INTERVALS, _MIN_INTERVAL_SECONDS, _MIN_INTERVAL_STEPS = 5, 1.0, 5
_MAX_CORES, _MIN_ROWS_PER_PROCESS, _MIN_STEPS_AT_LARGER_BATCH = 8, 4, 3000


def with_all_cores(
    final: FinalTraining,
    plan: Plan,
    backend: Backend,
    config: TrialConfig,
    pace: float,
    seconds: float,
    longest: int,
) -> tuple[FinalTraining, float]:
    """Give it the largest node, and return its examples a second there.

    On CPUs it takes threads or processes, as they measure. With no time for that, an encoder takes
    threads, and a word reader keeps its slot, since threads can slow a small one down.
    """
    resources = plan.spec.resources
    if resources.gpus:  # a single trial's packing is measured, and takes several GPUs if that pays
        return final.model_copy(update={"auto_gpus": True}), pace
    nodes = backend.nodes if isinstance(backend, RayCluster) else []
    cores = max((int(node.cpus) for node in nodes), default=preflight.this_machine()["cpus"])
    if (cores := min(cores, _MAX_CORES)) <= resources.slot.cpus:
        return final, pace
    size = config.train.batch_size
    processes = max(1, min(cores, size // _MIN_ROWS_PER_PROCESS))
    # A small model's step is mostly overhead, which processes share only if the batch grows.
    steps = min(longest, pace * seconds) / size
    larger = size * max(1, min(processes, int(steps / _MIN_STEPS_AT_LARGER_BATCH)))
    paces = {(1, size): 0 if config.model.tokenizer == WORDS else pace}
    layouts = dict.fromkeys([(1, size), (processes, larger)])
    interval = max(_MIN_INTERVAL_SECONDS, _MIN_INTERVAL_STEPS * size / pace)
    if START_SECONDS + len(layouts) * _INTERVALS * interval <= _MAX_MEASURING_SHARE * seconds:
        paces = {each: _measure(plan, backend, config, interval, cores, *each) for each in layouts}
    processes, size = best = max(paces, key=paces.__getitem__)
    if paces[best] < pace:
        return final, pace
    changes = {"cpus": cores, "processes": processes}
    changes |= {"batch_size": size} if size != config.train.batch_size else {}
    return final.model_copy(update=changes), paces[best]


def on_cores(plan: Plan, cpus: float, processes: int | None) -> Plan:
    resources = Resources(cpus=cpus, processes=processes)
    return replace(plan, spec=replace(plan.spec, resources=resources))


def _measure(
    plan: Plan,
    backend: Backend,
    config: TrialConfig,
    interval: float,
    cpus: int,
    count: int,
    size: int,
) -> float:
    plan = on_cores(plan, cpus, count)
    changes = {"train.compile": False, "train.batch_size": size}
    job = plan.job(config.flat() | changes, backend.data(plan))
    try:
        return backend.map(steady_throughput, plan, [job], _INTERVALS, interval)[0]
    except (SearchFailed, OSError, RuntimeError) as error:  # as where gloo cannot connect
        logger.warning(f"Training on {cpus} cores in {count} process(es) failed: {error}")
        return 0.0
