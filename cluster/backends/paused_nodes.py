"""Nodes that pass their checks but cannot start a trial, as when their memory is taken."""

import time
from collections import Counter

from cluster.logs import get_logger
from cluster.ray_runtime.nodes import Node
from cluster.spec.settings import show_duration

logger = get_logger(__name__)

_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 5, 120


class PausedNodes:
    """Such a node gets no trials for a while, and for twice as long each time in a row."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._times: Counter[str] = Counter()  # by node id
        self._retry_at: dict[str, float] = {}
        self._first: tuple[str, float] | None = None  # fault, since any trial last reported

    def __contains__(self, node_id: str) -> bool:
        return time.monotonic() < self._retry_at.get(node_id, 0)

    def add(self, node: Node, fault: str) -> None:
        """`fault` completes a sentence about the node."""
        if node.id in self:  # several workers fail at once
            return
        if not self._times[node.id]:
            logger.warning(f"Node {node.name} {fault}, and gets no trial for now.")
        now, pause = time.monotonic(), _FIRST_PAUSE_SECONDS * 2 ** self._times[node.id]
        self._retry_at[node.id] = now + min(pause, _MAX_PAUSE_SECONDS)
        self._times[node.id] += 1
        self._first = self._first or (f"node {node.name} {fault}", now)

    def trial_reported(self, node_id: str) -> None:
        del self._times[node_id]
        self._first = None

    def reason_to_give_up(self) -> str:
        if not self._first or time.monotonic() - self._first[1] <= self._patience:
            return ""
        return (
            f"no trial has run for {show_duration(self._patience)}, since {self._first[0]}. "
            "Mend that, or raise resources.node_wait."
        )
