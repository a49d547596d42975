"""Which nodes a trial is offered to, when its share of a GPU differs between kinds of node."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from cluster.ray_runtime.nodes import Node
from cluster.spec.settings import Slot


class Pool(NamedTuple):
    """The nodes on which a trial holds the same. Ray chooses among them."""

    nodes: frozenset[str]
    slots: int


class Claim(NamedTuple):
    """What one running trial has asked of Ray."""

    pool: Slot  # the usual slot there, by which pools go
    nodes: frozenset[str]
    slot: Slot

    @property
    def slots(self) -> int:
        """How many of the usual ones it takes up."""
        return math.ceil(self.slot.gpus / self.pool.gpus - 0.01) if self.pool.gpus else 1


def pools_of(
    fit: Iterable[Node],
    slot_on: Callable[[Node], Slot],
    live: Collection[str],
    before: Mapping[Slot, Pool],
) -> dict[Slot, Pool]:
    """Tune reuses a worker only for the same request, so a pool keeps naming nodes that died."""
    members: defaultdict[Slot, list[Node]] = defaultdict(list)
    for node in fit:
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
    """Of the pools that have any. `waiting` are the claims whose trials have not reported yet."""
    free = Counter({usual: pool.slots for usual, pool in pools.items()})
    for each in (*placed, *waiting):
        free[each.pool] -= each.slots
    # A trial that needs several slots of one GPU would otherwise never find them free at once.
    held_back = {each.pool for each in waiting if each.slots > 1}
    return {usual: count for usual, count in free.items() if count > 0 and usual not in held_back}


def claim(pools: Mapping[Slot, Pool], free: Mapping[Slot, int], least_gpus: float) -> Claim:
    """In the pool with the most free slots."""
    usual = max(free, key=free.__getitem__)
    gpus = max(usual.gpus, least_gpus) if usual.gpus else 0
    return Claim(usual, pools[usual].nodes, usual._replace(gpus=gpus))
