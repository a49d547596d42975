"""The cores and the memory that this process may use, under `taskset`, a cgroup or Slurm."""

import os
from contextlib import suppress
from pathlib import Path

import joblib
import psutil

# A container's memory limit, in versions 2 and 1 of cgroups.
_CGROUP_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def usable_cores() -> int:
    """Slurm's count matters too, since a site may not bind a job to its cores."""
    return min([joblib.cpu_count(), *_slurm("CPUS_ON_NODE")])


def usable_memory_mb() -> float:
    """The memory that is free now, within any limit."""
    limits: list[float] = [*_slurm("MEM_PER_NODE")]
    limits += [each * cores for each in _slurm("MEM_PER_CPU") for cores in _slurm("CPUS_ON_NODE")]
    for file in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # it is "max" if there is none
            limits.append(int(Path(file).read_text("ascii")) / 2**20)
    own = psutil.Process().memory_info().rss / 2**20
    return min(
        [psutil.virtual_memory().available / 2**20, *(max(1, each - own) for each in limits)]
    )


def _slurm(name: str) -> list[int]:
    """A variable of Slurm's, if it is set. Its 0 means all that the node has."""
    value = os.environ.get(f"SLURM_{name}", "")
    return [int(value)] if value.isdecimal() and int(value) else []
