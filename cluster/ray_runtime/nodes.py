"""The nodes of the Ray cluster that this process has joined."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import ray

from cluster.spec.settings import Slot

NODE_ID = "ray.io/node-id"  # a label that Ray gives every node


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: float
    gpus: float
    accelerator: str = ""
    memory_mb: float = math.inf  # that was free when Ray started there, less its object store

    def slots(self, trial: Slot) -> int:
        """How many trials it holds at once. A trial's fraction cannot span two GPUs."""
        return trial.count_in(self.cpus, self.gpus, self.memory_mb)

    @property
    def kind(self) -> str:
        """A description of its hardware, which is equal for interchangeable nodes."""
        return f"{self.cpus:g} CPU, {self.gpus:g} GPU {self.accelerator}".strip()


def live_nodes() -> list[Node]:
    return [
        _node(
            n["NodeID"], f"{n['NodeManagerHostname']} ({n['NodeManagerAddress']})", n["Resources"]
        )
        for n in ray.nodes()
        if n["Alive"]
    ]


def bundle(trial: Slot) -> dict[str, float]:
    """A slot as a placement group's resource bundle."""
    wanted = {"CPU": trial.cpus, "GPU": trial.gpus, "memory": trial.memory_mb * 2**20}
    return {name: amount for name, amount in wanted.items() if amount}


def on_nodes(ids: Iterable[str]) -> dict[str, str]:
    """A label selector that keeps work to these nodes."""
    return {NODE_ID: f"in({','.join(sorted(ids))})"}


def _node(id: str, name: str, resources: dict[str, float]) -> Node:
    marker = "accelerator_type:"
    accelerator = "".join(key.removeprefix(marker) for key in resources if key.startswith(marker))
    memory_mb = resources.get("memory", math.inf) / 2**20
    return Node(id, name, resources.get("CPU", 0), resources.get("GPU", 0), accelerator, memory_mb)
