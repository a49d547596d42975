"""Choosing a cloud machine type for a node's needs."""

from qa_models.errors import InputError

# Name, virtual CPUs, GPUs (all NVIDIA L4) and memory in GB, smallest first.
_MACHINES = {
    "aws": [
        *((f"m6i.{n // 4 if n > 4 else ''}xlarge", n, 0, 4 * n) for n in (4, 8, 16, 32, 64)),
        *((f"g6.{n // 4 if n > 4 else ''}xlarge", n, 1, 4 * n) for n in (4, 8, 16, 32, 64)),
        ("g6.12xlarge", 48, 4, 192),
        ("g6.48xlarge", 192, 8, 768),
    ],
    "gcp": [
        *((f"n2-standard-{n}", n, 0, 4 * n) for n in (4, 8, 16, 32, 64)),
        *((f"g2-standard-{n}", n, 1, 4 * n) for n in (4, 8, 16, 32)),
        *((f"g2-standard-{12 * n}", 12 * n, n, 48 * n) for n in (2, 4, 8)),
    ],
}


def smallest(cloud: str, cpus: int, gpus: int, memory_gb: int) -> str:
    """The smallest machine type with at least these resources."""
    for name, its_cpus, its_gpus, its_memory in _MACHINES[cloud]:
        if its_cpus >= cpus and its_gpus >= gpus and its_memory >= memory_gb:
            return name
    raise InputError(
        f"launch-files {cloud}: no usual machine has {cpus} CPUs, {gpus} GPUs and {memory_gb} GB. "
        "Lower --trials-per-node, or name one with --machine."
    )
