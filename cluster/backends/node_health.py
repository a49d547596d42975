"""Health checks that decide which nodes of a cluster get trials, as nodes join and leave.

A node gets no trials until it has passed its checks. One that fails is excluded, and rechecked with
exponential backoff, so that it ends up idle and an autoscaler removes it.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Generator
from typing import Any

import ray

from cluster.logs import get_logger
from cluster.ray_runtime import private
from cluster.ray_runtime.autoscaling import NodeRequest
from cluster.ray_runtime.nodes import Node, live_nodes
from cluster.ray_runtime.tasks import node_error_message
from cluster.spec.settings import Slot, show_duration
from cluster.spec.spec import Spec
from qa_models.errors import InputError

logger = get_logger(__name__)

# A node's checks, as a generator: it yields the `ObjectRef` of each task that it starts, is sent
# the task's result, and raises `InputError` if the node is unhealthy.
Check = Generator[Any, Any, None]

_FIRST_RETRY_SECONDS = 5
_MAX_UNHEALTHY_IN_A_ROW = 3  # then no more nodes are requested, as they would fail too
_MIN_RECHECK_SECONDS = 600  # a node whose trials keep failing is checked again at most so often
_AUTOSCALER_TIMEOUT_SECONDS = 45  # an autoscaler that can meet a request begins to within 5 or 10
_MAX_CHECK_WAIT_SECONDS = 120  # the search begins without a node whose checks take longer


class NodeHealth:
    def __init__(
        self,
        spec: Spec,
        check: Callable[[Node], Check],
        slot_on: Callable[[Node], Slot],
    ) -> None:
        self.live: dict[str, Node] = {}  # by node id, as are the other dicts
        self.healthy: dict[str, Node] = {}
        self._spec, self._check, self._slot_on = spec, check, slot_on
        self._checks: dict[str, tuple[Check, Any]] = {}  # each with the task that it waits for
        self._faults: dict[str, str] = {}
        self._failures: Counter[str] = Counter()
        self._retry_at: dict[str, float] = {}
        self._rechecked_at: dict[str, float] = {}
        self._unhealthy_in_a_row = 0
        self._request = NodeRequest(spec.resources.slot)
        self._can_grow = private.autoscaler_state().exists
        self._last_healthy_at = time.monotonic()
        # If a node that was there from the start is unhealthy, the search is refused, while the
        # user is still there to see why.
        self._initial_nodes = {node.id for node in live_nodes()}

    @property
    def slots(self) -> int:
        return sum(node.slots(self._slot_on(node)) for node in self.healthy.values())

    def wait_for_nodes(self, wanted: float, stop_asked: Callable[[], bool]) -> None:
        """Wait until there are healthy nodes to start on. Raises `InputError` if none will come."""
        began = last_progress = time.monotonic()
        failed_launch = ""
        while not stop_asked():
            self.refresh(0 if self.healthy else wanted)
            now = time.monotonic()
            if failed := self._faults.keys() & self._initial_nodes:
                raise InputError(self._faults[failed.pop()])
            if self.healthy and (not self._checks or now - began > _MAX_CHECK_WAIT_SECONDS):
                self._initial_nodes.clear()
                self._request.cancel()
                return
            if not self.healthy:
                autoscaler = private.autoscaler_state()
                failed_launch = autoscaler.failure or failed_launch
                if autoscaler.is_launching or self._checks:
                    last_progress = now
                elif self._faults:  # every launched node is unhealthy, as the next would be
                    raise InputError(next(iter(self._faults.values())))
                if reason := self.reason_to_give_up(failed_launch):
                    raise InputError(reason)
                if now - last_progress > _AUTOSCALER_TIMEOUT_SECONDS and not failed_launch:
                    raise no_node_fits_error(self._spec, ", and the autoscaler adds none")
            time.sleep(0.3)
        raise KeyboardInterrupt

    def refresh(self, wanted: float) -> None:
        """Update the list of nodes, advance their checks, and request nodes for `wanted` slots."""
        trial, now = self._spec.resources.slot, time.monotonic()
        self.live = {node.id: node for node in live_nodes()}
        for by_node in (self.healthy, self._checks, self._faults, self._retry_at):
            for gone in by_node.keys() - self.live.keys():
                del by_node[gone]
        for node in self.live.values():
            needs_no_check = node.id in self.healthy or now < self._retry_at.get(node.id, 0)
            if node.slots(trial) and not needs_no_check:
                self._advance_check(node)
        if self.healthy:
            self._last_healthy_at = now
        if self.healthy and self._unhealthy_in_a_row >= _MAX_UNHEALTHY_IN_A_ROW:
            wanted = 0
        if self._can_grow:
            coming = [*self.healthy.values(), *(self.live[each] for each in self._checks)]
            expected_slots = sum(node.slots(self._slot_on(node)) for node in coming)
            # The request counts unshared slots, each of which may later hold several trials.
            packed = max(1, expected_slots // max(1, sum(node.slots(trial) for node in coming)))
            # Grow in steps, so that a search that fails at once has not paid for a whole cluster.
            lacking = int(min(wanted, 2 * expected_slots + 8)) - expected_slots
            self._request.update(math.ceil(lacking / packed), self.live)

    def recheck(self, node_id: str) -> bool:
        """Check a node again, unless it is the only one. Returns whether it is now excluded."""
        now = time.monotonic()
        is_due = now - self._rechecked_at.get(node_id, -math.inf) > _MIN_RECHECK_SECONDS
        if is_due and node_id in self.healthy and len(self.healthy) > 1:
            self._rechecked_at[node_id] = now
            del self.healthy[node_id]
        return node_id not in self.healthy

    def reason_to_give_up(self, failed_launch: str = "") -> str:
        """An error message once no node has been healthy for `resources.node_wait`; else empty."""
        patience = self._spec.resources.node_wait
        if self.healthy or time.monotonic() - self._last_healthy_at <= patience:
            return ""
        why = next(iter(self._faults.values()), "")
        if self._checks and not why:
            why = f"node {self.live[next(iter(self._checks))].name} is busy or does not answer"
        why = why or private.autoscaler_state().failure or failed_launch
        return (
            f"no node has been able to run a trial for {show_duration(patience)}"
            f"{': ' if why else ''}{why.rstrip('.')}. To wait longer, raise resources.node_wait."
        )

    def close(self) -> None:
        self._request.cancel()

    def _advance_check(self, node: Node) -> None:
        check, task = self._checks.pop(node.id, None) or (self._check(node), None)
        try:
            while True:
                task = check.send(None if task is None else ray.get(task, timeout=0))
        except ray.exceptions.GetTimeoutError:
            self._checks[node.id] = check, task
        except StopIteration:
            logger.debug("Node %s passed its checks.", node.name)
            self.healthy[node.id] = node
            self._faults.pop(node.id, None)
            del self._failures[node.id]
            self._unhealthy_in_a_row = 0
        except InputError as error:
            self._exclude(node, str(error))
        except ray.exceptions.RayError as error:
            if node in live_nodes():
                self._exclude(node, node_error_message(node, error))

    def _exclude(self, node: Node, fault: str) -> None:
        if node.id not in self._initial_nodes and node.id not in self._faults:
            logger.warning(f"One node gets no trials until it is mended: {fault}")
            self._unhealthy_in_a_row += 1
            if self._can_grow and self._unhealthy_in_a_row == _MAX_UNHEALTHY_IN_A_ROW:
                logger.warning("So many were unfit that the search asks for no more nodes.")
        self._faults[node.id] = fault
        pause = _FIRST_RETRY_SECONDS * 2 ** self._failures[node.id]
        logger.debug("Node %s is checked again in %.0f s: %s", node.name, pause, fault)
        self._retry_at[node.id] = time.monotonic() + pause
        self._failures[node.id] += 1


def no_node_fits_error(spec: Spec, more: str = "") -> Exception:
    kinds = "; ".join(sorted({node.kind for node in live_nodes()}))
    return spec.place("resources").error(
        f"resources: no node holds a trial of {spec.resources.slot}{more}. The nodes have: {kinds}."
    )
