"""The resources and nodes that a trial asks Ray Tune for.

Tune pickles this request with the Trainable, so every worker imports this module. It must not
import torch, which would cost each worker seconds and hundreds of MB.
"""

from typing import Any

from ray import tune
from ray.util import placement_group_table

from cluster.ray_runtime.nodes import bundle, on_nodes
from cluster.spec.settings import Slot


def placement_group(default: Slot, config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """A trial's placement group. Tune also calls this with an empty config, before any trial."""
    nodes = config.get("nodes", "").split()
    where = {"bundle_label_selector": [on_nodes(nodes)]} if nodes else {}
    slot = Slot(config.get("cpus", default.cpus), config.get("gpus", default.gpus))
    slot = slot._replace(memory_mb=config.get("memory_mb", 0))
    return tune.PlacementGroupFactory([bundle(slot)], **where)


def waits_for_resources() -> bool:
    """Whether any placement group is waiting for room. Ray does not say which job's it is."""
    return any(group["state"] == "PENDING" for group in placement_group_table().values())
