"""Which nodes of a cluster get trials, while nodes come and go.

A node gets none until it has passed its checks. One that fails them is left out, and is checked
again at ever longer intervals, so that in the end it idles and an autoscaler takes it away.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Generator
from typing import Any

import ray

from cluster.logs import get_logger
from cluster.ray_runtime import private
from cluster.ray_runtime.autoscaling import Demand
from cluster.ray_runtime.nodes import Node, live_nodes
from cluster.ray_runtime.tasks import cannot_run
from cluster.spec.settings import Slot, show_duration
from cluster.spec.spec import Spec
from qa_models.errors import InputError

logger = get_logger(__name__)

# Yields Ray's reference to each task that it starts, is sent the result, and raises `InputError`.
Check = Generator[Any, Any, None]

_FIRST_RETRY_SECONDS = 5
_MAX_UNFIT = 3  # after so many nodes in a row, the next that is paid for would be unfit too
_DOUBT_SECONDS = 600  # a node whose trials keep failing is checked again at most so often
_SILENCE_SECONDS = 45  # an autoscaler that can meet a request begins to within 5 or 10
_STRAGGLER_SECONDS = 120  # the search begins without a node whose checks take longer


class NodeHealth:
    def __init__(
        self,
        spec: Spec,
        check: Callable[[Node], Check],
        slot_on: Callable[[Node], Slot],
    ) -> None:
        self.live: dict[str, Node] = {}  # all by their ids
        self.fit: dict[str, Node] = {}
        self._spec, self._check, self._slot_on = spec, check, slot_on
        self._checks: dict[str, tuple[Check, Any]] = {}  # each with the task that it waits for
        self._faults: dict[str, str] = {}
        self._failures: Counter[str] = Counter()
        self._retry_at: dict[str, float] = {}
        self._doubted_at: dict[str, float] = {}
        self._unfit_in_a_row = 0
        self._demand = Demand(spec.resources.slot)
        self._can_grow = private.autoscaler_state().exists
        self._last_had_one = time.monotonic()
        # One of these that is unfit refuses the search, while the user is there to see it.
        self._founders = {node.id for node in live_nodes()}

    @property
    def slots(self) -> int:
        return sum(node.slots(self._slot_on(node)) for node in self.fit.values())

    def gather(self, wanted: float, stop_asked: Callable[[], bool]) -> None:
        """Wait until there are nodes to begin with, or refuse the search."""
        began = last_heard = time.monotonic()
        failed_launch = ""
        while not stop_asked():
            self.look(0 if self.fit else wanted)
            now = time.monotonic()
            for node_id in self._faults.keys() & self._founders:
                raise InputError(self._faults[node_id])
            if self.fit and (not self._checks or now - began > _STRAGGLER_SECONDS):
                self._founders.clear()
                self._demand.withdraw()
                return
            if not self.fit:
                autoscaler = private.autoscaler_state()
                failed_launch = autoscaler.failure or failed_launch
                if autoscaler.is_launching or self._checks:
                    last_heard = now
                elif self._faults:  # all that were launched are unfit, as the next would be
                    raise InputError(next(iter(self._faults.values())))
                if reason := self.reason_to_give_up(failed_launch):
                    raise InputError(reason)
                if now - last_heard > _SILENCE_SECONDS and not failed_launch:
                    raise no_node_holds(self._spec, ", and the autoscaler adds none")
            time.sleep(0.3)
        raise KeyboardInterrupt

    def look(self, wanted: float) -> None:
        """Catch up with the cluster, and ask for nodes if the search could use more slots."""
        trial, now = self._spec.resources.slot, time.monotonic()
        self.live = {node.id: node for node in live_nodes()}
        for by_node in (self.fit, self._checks, self._faults, self._retry_at):
            for gone in by_node.keys() - self.live.keys():
                del by_node[gone]
        for node in self.live.values():
            is_settled = node.id in self.fit or now < self._retry_at.get(node.id, 0)
            if node.slots(trial) and not is_settled:
                self._go_on_checking(node)
        if self.fit:
            self._last_had_one = now
        if self.fit and self._unfit_in_a_row >= _MAX_UNFIT:
            wanted = 0
        if self._can_grow:
            coming = [*self.fit.values(), *(self.live[each] for each in self._checks)]
            soon = sum(node.slots(self._slot_on(node)) for node in coming)
            # The demand is in unshared slots, each of which may come to hold several trials.
            packed = max(1, soon // max(1, sum(node.slots(trial) for node in coming)))
            # In steps, so that a search that fails at once has not paid for a whole cluster.
            lacking = int(min(wanted, 2 * soon + 8)) - soon
            self._demand.ask(math.ceil(lacking / packed), self.live)

    def doubt(self, node_id: str) -> bool:
        """Check a node again, unless the search has no other. Returns whether it is left out."""
        now = time.monotonic()
        is_due = now - self._doubted_at.get(node_id, -math.inf) > _DOUBT_SECONDS
        if is_due and node_id in self.fit and len(self.fit) > 1:
            self._doubted_at[node_id] = now
            del self.fit[node_id]
        return node_id not in self.fit

    def reason_to_give_up(self, failed_launch: str = "") -> str:
        """Empty until there has been no fit node for `resources.node_wait`."""
        patience = self._spec.resources.node_wait
        if self.fit or time.monotonic() - self._last_had_one <= patience:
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
        self._demand.withdraw()

    def _go_on_checking(self, node: Node) -> None:
        check, task = self._checks.pop(node.id, None) or (self._check(node), None)
        try:
            while True:
                task = check.send(None if task is None else ray.get(task, timeout=0))
        except ray.exceptions.GetTimeoutError:
            self._checks[node.id] = check, task
        except StopIteration:
            logger.debug("Node %s passed its checks.", node.name)
            self.fit[node.id] = node
            self._faults.pop(node.id, None)
            del self._failures[node.id]
            self._unfit_in_a_row = 0
        except InputError as error:
            self._leave_out(node, str(error))
        except ray.exceptions.RayError as error:
            if node in live_nodes():
                self._leave_out(node, cannot_run(node, error))

    def _leave_out(self, node: Node, fault: str) -> None:
        if node.id not in self._founders and node.id not in self._faults:
            logger.warning(f"One node gets no trials until it is mended: {fault}")
            self._unfit_in_a_row += 1
            if self._can_grow and self._unfit_in_a_row == _MAX_UNFIT:
                logger.warning("So many were unfit that the search asks for no more nodes.")
        self._faults[node.id] = fault
        pause = _FIRST_RETRY_SECONDS * 2 ** self._failures[node.id]
        logger.debug("Node %s is checked again in %.0f s: %s", node.name, pause, fault)
        self._retry_at[node.id] = time.monotonic() + pause
        self._failures[node.id] += 1


def no_node_holds(spec: Spec, more: str = "") -> Exception:
    kinds = "; ".join(sorted({node.kind for node in live_nodes()}))
    return spec.place("resources").error(
        f"resources: no node holds a trial of {spec.resources.slot}{more}. The nodes have: {kinds}."
    )
