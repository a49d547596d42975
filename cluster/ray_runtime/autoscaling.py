"""Asking a cluster's autoscaler for more nodes."""

from collections.abc import Collection
from typing import Any

from ray.util import placement_group, remove_placement_group

from cluster.ray_runtime.nodes import NODE_ID, bundle
from cluster.spec.settings import Slot

_MAX_AT_ONCE = 64


class Demand:
    """Requests for room that no present node may meet, so that an autoscaler adds nodes.

    They are placement groups, which lapse with the driver. Ray's `request_resources` would keep
    nodes up after a driver is killed, and would replace what other jobs have asked for.
    """

    def __init__(self, trial: Slot) -> None:
        self._bundle = bundle(trial)
        self._groups: list[Any] = []
        self._present: set[str] = set()

    def ask(self, slots: int, present: Collection[str]) -> None:
        """Ask for so many slots beyond the nodes with these ids, in place of what was asked."""
        if set(present) != self._present:  # the requests have taken a new node's room
            self.withdraw()
            self._present = set(present)
        while len(self._groups) > max(0, slots):
            remove_placement_group(self._groups.pop())
        elsewhere = {NODE_ID: f"!in({','.join(sorted(present))})"}
        while len(self._groups) < min(slots, _MAX_AT_ONCE):
            self._groups.append(placement_group([self._bundle], bundle_label_selector=[elsewhere]))

    def withdraw(self) -> None:
        self.ask(0, self._present)
