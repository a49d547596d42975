"""A trial's slot on each kind of node: as the spec sets it, or as measured there."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from cluster.backends import preflight
from cluster.logs import get_logger
from cluster.spec.extreme_configs import largest_configs, largest_footprints
from cluster.spec.plan import Plan
from cluster.spec.settings import Resources, SearchSettings, Slot
from trainables.profiling.gpu_packing import Packing, PackingLimits, measure
from trainables.system.machine import usable_memory_mb
from trainables.worker.jobs import Job

if TYPE_CHECKING:
    from cluster.ray_runtime.nodes import Node

logger = get_logger(__name__)

_USABLE_MEMORY_SHARE = 0.9  # Ray needs some, and kills workers at 95%


class Measurement(NamedTuple):
    """The arguments of `gpu_packing.measure`, and the slot that the measurement runs in."""

    job: Job
    configs: list[dict[str, Any]]
    limits: PackingLimits
    slot: Slot


class TrialResources:
    """The slot for each kind of node, with the GPU packing that was measured for it."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._measured: dict[str, tuple[Slot, Packing]] = {}
        self._trial_mb = 0.0  # that the largest config is expected to need
        self._noted: set[str] = set()
        self.local_memory_mb = usable_memory_mb()  # before any trial has taken some

    def count_memory(self, plan: Plan) -> None:
        """From now on, keep to each node's memory, unless the spec says how many trials run."""
        if not plan.spec.search.concurrency:
            slot, trainings = self._resources.slot, plan.trainings_per_trial
            sizes = (each.memory_mb(slot.gpus > 0, trainings) for each in largest_footprints(plan))
            self._trial_mb = slot.processes * max(sizes, default=0)

    def within_memory(self, slot: Slot, node: "Node", free_mb: float | None = None) -> Slot:
        """The slot, with as much of the node's memory as keeps trials to the number that fit.

        `free_mb` is the node's free memory, if that is known better than Ray knows it.
        """
        fitting = self._fitting(node.kind, node.slots(slot), free_mb or node.memory_mb)
        if fitting == node.slots(slot):
            return slot
        return slot._replace(memory_mb=int(node.memory_mb / (fitting + 0.5)))

    def local_slots(self) -> int:
        kind, have = preflight.local_kind(), preflight.this_machine()
        return self._fitting(kind, self.slot(kind).count_in(**have), self.local_memory_mb)

    def _fitting(self, kind: str, slots: int, free_mb: float) -> int:
        if slots <= 1 or slots * self._trial_mb <= _USABLE_MEMORY_SHARE * free_mb:
            return slots
        fitting = max(1, int(_USABLE_MEMORY_SHARE * free_mb / self._trial_mb))
        if kind not in self._noted:
            self._noted.add(kind)
            logger.info(
                f"With {kind}, {free_mb / 1024:.1f} GB of free memory hold {fitting} of the "
                f"largest trials, at about {self._trial_mb / 1024:.1f} GB each. To use the other "
                "cores, raise resources.cpus. To run more at once, set search.concurrency."
            )
        return fitting

    def slot(self, kind: str) -> Slot:
        return self._measured[kind][0] if kind in self._measured else self._resources.slot

    def needs_measuring(self, kind: str) -> bool:
        return self._resources.measures_gpus and kind not in self._measured

    def add(self, kind: str, packing: Packing) -> None:
        if not self.needs_measuring(kind):  # another node of this kind was quicker
            return
        # Ray counts in ten-thousandths, and must not find that the shares add up to more than 1.
        gpus = packing.gpus if packing.trials == 1 else 10_000 // packing.trials / 10_000
        slot = Slot(self._resources.cpus * packing.gpus, gpus, packing.gpus)
        self._measured[kind] = slot, packing
        logger.info(f"With {kind}, {packing}")

    def slots_here(self, plan: Plan) -> int:
        """How many trials this machine holds at once. It is measured first if that is asked for."""
        kind, have = preflight.local_kind(), preflight.this_machine()
        if have["gpus"] and self.needs_measuring(kind):
            data = str(plan.data.folder)
            job, configs, limits, _ = measurement(
                plan, data, have["cpus"], have["gpus"], have["gpus"]
            )
            self.add(kind, measure(job, None, configs, limits))
        self.count_memory(plan)
        return self.local_slots()

    def slowdown(self, kind: str) -> float:
        """How many times longer a trial takes beside the others on its GPU than alone."""
        return self._measured[kind][1].slowdown if kind in self._measured else 1.0

    def rows(self) -> list[dict[str, Any]]:
        """The measured slots, for the output of `check`."""
        return [
            {"node": kind, "cpus": slot.cpus, "gpus": slot.gpus, "processes": slot.processes}
            | {"reason": str(packing)}
            for kind, (slot, packing) in self._measured.items()
        ]


def measurement(plan: Plan, data: str, cpus: float, gpus: float, all_gpus: float) -> Measurement:
    """Plan the GPU packing measurement for a node, in a cluster that has `all_gpus` GPUs."""
    search, trial = plan.spec.search, plan.spec.resources
    at_once = min(search.concurrency or math.inf, search.trials or math.inf)
    by_cores = max(1, int(cpus / gpus / trial.cpus + 1e-6))
    # Each node gets a proportional part of the trials. Spare GPUs go to data-parallel training.
    trials_here = math.ceil(min(at_once * gpus / all_gpus, gpus * by_cores + 1))
    spread = max(1, int(min(gpus, cpus / trial.cpus) // trials_here))
    limits = PackingLimits(by_cores, math.ceil(trials_here / gpus), spread)
    configs = [config.flat() for config in largest_configs(plan)]
    job = plan.job(configs[0], data).model_copy(update={"first_patience": 5 * trial.patience})
    processes = spread if spread > 1 else by_cores
    return Measurement(job, configs, limits, Slot(trial.cpus * processes, spread))


def whole_machine(plan: Plan, trial_resources: TrialResources) -> Slot:
    """The slot for a training that runs alone: whole GPUs, if there are any.

    It takes as many of the GPUs that the spec asks for as this machine has.
    """
    resources, have, kind = plan.spec.resources, preflight.this_machine(), preflight.local_kind()
    if have["gpus"] > 1:
        trial_resources.slots_here(
            replace(plan, spec=replace(plan.spec, search=SearchSettings(trials=1, concurrency=1)))
        )
    slot = trial_resources.slot(kind)
    processes = resources.processes or max(1, min(slot.processes, have["gpus"]))
    return Slot(slot.cpus, processes if have["gpus"] >= processes else 1, processes)
