"""Asking a cluster's autoscaler for more nodes."""

from collections.abc import Collection
from typing import Any

from ray.util import placement_group, remove_placement_group

from cluster.ray_runtime.nodes import NODE_ID, bundle
from cluster.spec.settings import Slot

_MAX_PLACEMENT_GROUPS = 64


class NodeRequest:
    """Placement groups that exclude every present node, so that an autoscaler adds nodes.

    Placement groups end with the driver. Ray's `request_resources` would keep nodes up after a
    driver is killed, and would replace what other jobs have requested.
    """

    def __init__(self, trial: Slot) -> None:
        self._bundle = bundle(trial)
        self._groups: list[Any] = []
        self._present: set[str] = set()

    def update(self, slots: int, present: Collection[str]) -> None:
        """Replace the request with one for `slots` slots on nodes other than those in `present`."""
        if set(present) != self._present:  # the groups may now occupy a new node
            self.cancel()
            self._present = set(present)
        while len(self._groups) > max(0, slots):
            remove_placement_group(self._groups.pop())
        elsewhere = {NODE_ID: f"!in({','.join(sorted(present))})"}
        while len(self._groups) < min(slots, _MAX_PLACEMENT_GROUPS):
            self._groups.append(placement_group([self._bundle], bundle_label_selector=[elsewhere]))

    def cancel(self) -> None:
        self.update(0, self._present)
