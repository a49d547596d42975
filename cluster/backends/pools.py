"""Node pools: placing trials when their share of a GPU differs between kinds of node."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from cluster.ray_runtime.nodes import Node
from cluster.spec.settings import Slot


class Pool(NamedTuple):
    """The nodes on which a trial gets the same slot. Ray chooses among them."""

    nodes: frozenset[str]
    slots: int


class Claim(NamedTuple):
    """What one running trial has asked of Ray."""

    pool: Slot  # the pool's default slot, which is also its key
    nodes: frozenset[str]
    slot: Slot

    @property
    def slots(self) -> int:
        """How many of the pool's default slots it occupies."""
        return math.ceil(self.slot.gpus / self.pool.gpus - 0.01) if self.pool.gpus else 1


def pools_of(
    healthy: Iterable[Node],
    slot_on: Callable[[Node], Slot],
    live: Collection[str],
    before: Mapping[Slot, Pool],
) -> dict[Slot, Pool]:
    """Group the healthy nodes by their slot.

    Tune reuses an actor only for an identical request, so a pool keeps the ids of nodes that died.
    """
    members: defaultdict[Slot, list[Node]] = defaultdict(list)
    for node in healthy:
        members[slot_on(node)].append(node)
    pools = {}
    for slot, nodes in members.items():
        ids = frozenset(node.id for node in nodes)
        if slot in before and before[slot].nodes.intersection(live) == ids:
            ids = before[slot].nodes
        pools[slot] = Pool(ids, sum(node.slots(slot) for node in nodes))
    return pools


def free_slots(
    pools: Mapping[Slot, Pool], placed: Iterable[Claim], waiting: Collection[Claim]
) -> dict[Slot, int]:
    """Free slots in each pool that has any. `waiting` are of trials that have not reported yet."""
    free = Counter({default_slot: pool.slots for default_slot, pool in pools.items()})
    for each in (*placed, *waiting):
        free[each.pool] -= each.slots
    # A trial that needs several slots of one GPU would otherwise never find them free at once.
    held_back = {each.pool for each in waiting if each.slots > 1}
    return {
        default_slot: count
        for default_slot, count in free.items()
        if count > 0 and default_slot not in held_back
    }


def claim(pools: Mapping[Slot, Pool], free: Mapping[Slot, int], min_gpus: float) -> Claim:
    """Claim a slot of at least `min_gpus` in the pool with the most free slots."""
    default_slot = max(free, key=free.__getitem__)
    gpus = max(default_slot.gpus, min_gpus) if default_slot.gpus else 0
    return Claim(default_slot, pools[default_slot].nodes, default_slot._replace(gpus=gpus))
