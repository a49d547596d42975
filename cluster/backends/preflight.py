"""Checks before any training that the machines and the storage can hold the search."""

import os
from collections.abc import Iterator

import torch

from cluster import versions
from cluster.ray_runtime.connection import PRETEND_GPUS
from cluster.ray_runtime.probe import ProbeResult
from cluster.spec.extreme_configs import largest_configs, largest_footprints
from cluster.spec.plan import Plan
from cluster.spec.settings import EXTRA_CHECKPOINTS_PER_SLOT
from cluster.spec.spec import Spec
from qa_models.errors import InputError
from search_spaces.errors import SpecError
from trainables.storage import Folder
from trainables.system.machine import usable_cores
from trainables.worker.jobs import Job


def this_machine() -> dict[str, int]:
    """The numbers of usable CPUs and GPUs."""
    return {"cpus": usable_cores(), "gpus": torch.cuda.device_count()}


def local_kind() -> str:
    """This machine's description, in the form of `Node.kind`."""
    return "{cpus} CPU, {gpus} GPU".format(**this_machine())


def local_slots(spec: Spec) -> int:
    """How many trials this machine holds at once, before anything is measured."""
    return spec.resources.slot.count_in(**this_machine())


def shortfalls(spec: Spec) -> Iterator[SpecError]:
    """An error for each resource of which a trial asks for more than this machine has."""
    for kind, have in this_machine().items():
        if (wanted := getattr(spec.resources.slot, kind)) > have:
            yield spec.place(f"resources.{kind}").error(
                f"resources.{kind}: a trial asks for {wanted:g}, and this machine has "
                f"{have}. Pass --set resources.{kind}={have}, or run it elsewhere."
            )


def check_node(name: str, probed: ProbeResult, spec: Spec) -> None:
    """Refuse a node whose package versions differ from the driver's, or whose probe failed."""
    for package, parts in (versions.ON_NODES | dict.fromkeys(spec.extra_packages(), 1)).items():
        theirs, ours = probed.versions[package], versions.installed(package) or ""
        if theirs is None or theirs.split(".")[:parts] != ours.split(".")[:parts]:
            has = f"{package} {theirs}" if theirs else f"no {package}"
            raise InputError(f"node {name} has {has}, and the driver has {ours}. Install the same.")
    if probed.fault:
        raise InputError(f"node {name} {probed.fault}.")


def gpu_jobs(plan: Plan, data: str) -> list[Job]:
    """Jobs for each node's GPU check, one for each of the largest configs; none without GPUs."""
    if not plan.spec.resources.gpus or os.environ.get(PRETEND_GPUS) == "1":
        return []
    patience = {"patience": plan.spec.resources.patience}
    return [plan.job(c.flat(), data).model_copy(update=patience) for c in largest_configs(plan)]


def check_cache_disk(name: str, probed: ProbeResult, plan: Plan) -> None:
    entry = plan.data.folder
    data = sum(path.stat().st_size for path in entry.rglob("*"))
    if entry.name not in probed.cache_entries and probed.cache_free < data:
        raise InputError(
            f"node {name} has {_megabytes(probed.cache_free)} free for its cache, and the "
            f"data takes {_megabytes(data)}. Free some, or set QATUNE_CACHE on that node."
        )


def check_run_disk(plan: Plan, run: Folder, slots: int) -> None:
    free, needed = run.free_bytes(), checkpoint_bytes(plan, slots)
    # A run that is being resumed holds its checkpoints already.
    if free is not None and free < needed and not run.has("trials"):
        raise InputError(
            f"{run}: its disk has {_megabytes(free)} free, and checkpoints may take "
            f"{_megabytes(needed)}. Free some, or lower search.keep_checkpoints."
        )


def checkpoint_bytes(plan: Plan, slots: int) -> int:
    """The most that a search's checkpoints and its final model may take."""
    search = plan.spec.search
    trials = int(min(search.trials or 10**9, plan.spec.space.size()))
    running = min(slots, search.concurrency or slots, trials)
    stopped = search.keep_checkpoints * len(plan.rungs)  # at each early rung, and before the first
    if stopped and search.scheduler == "planned":
        stopped += EXTRA_CHECKPOINTS_PER_SLOT * running
    if search.scheduler == "none" and not search.time:
        stopped = 0
    stopped = min(stopped, trials - running)
    complete = min(search.keep_checkpoints, trials - running - stopped)
    unfinished = 3 * running + stopped  # a running trial has two, and writes a third
    return max(
        plan.trainings_per_trial
        * (unfinished * each.checkpoint_bytes(False) + complete * each.checkpoint_bytes(True))
        + each.model_bytes
        for each in largest_footprints(plan)
    )


def _megabytes(count: int) -> str:
    return f"{count / 2**20:,.1f} MB"
