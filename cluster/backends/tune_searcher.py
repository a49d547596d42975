"""The Ray Tune searcher, which places the driver's trials and passes on what becomes of them."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ray.tune.search import Searcher

from cluster.backends.node_health import NodeHealth
from cluster.backends.paused_nodes import PausedNodes
from cluster.backends.pools import Claim, Pool, claim, free_slots, pools_of
from cluster.logs import get_logger
from cluster.ray_runtime.nodes import Node, live_nodes
from cluster.ray_runtime.placement import waits_for_resources
from cluster.ray_runtime.private import node_of_failed_start, node_out_of_memory
from cluster.run.trial import Trial
from cluster.search.driver import Driver
from cluster.spec.settings import Slot
from trainables.state.causes import Cause, CrowdedOut, NodeLost, ProcessDied, WorkerDidNotStart
from trainables.state.reports import Report

logger = get_logger(__name__)

_POLL_SECONDS = 1.0
_MAX_WORKER_START_SECONDS = 15  # if one of its nodes has room


class PickledEmpty:
    """Tune pickles its adapters into its scratch folder. All their state is in the run record."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


@dataclass
class _RunningTrial:
    trial: Trial
    # ids of the healthy nodes of its pool until it reports, then of its own node
    possible_nodes: set[str]
    claim: Claim
    since: float
    has_worker: bool = False
    has_reported: bool = False
    memory_mb: float = 0.0
    crowded_out: CrowdedOut | None = None  # set if its node ran out of memory since it reported


class DriverSearcher(PickledEmpty, Searcher):
    """Creates a new Tune trial each time that one of the driver's trials starts or resumes.

    So a trial that is promoted, or whose process was lost, is several trials to Tune. Tune's own
    way to continue a trial, PAUSE, deadlocks under a concurrency limit.
    """

    def __init__(
        self,
        driver: Driver,
        data: str,
        node_health: NodeHealth | None,
        slot_on: Callable[[Node], Slot],
    ) -> None:
        super().__init__()
        self._driver, self._data = driver, data
        self._node_health, self._slot_on = node_health, slot_on
        self._running: dict[str, _RunningTrial] = {}
        self._nodes: dict[str, Node] = {}
        self._healthy: dict[str, Node] = {}
        self._pools: dict[Slot, Pool] = {}
        self._paused = PausedNodes(driver.plan.spec.resources.node_wait)
        # each trial with its step at the crash
        self._crashes_by_node: dict[str, list[tuple[Trial, int]]] = {}
        self.slots = -1
        self.has_started_trials: Callable[[], bool] = lambda: False  # only the scheduler knows
        self._unplaced_since, self._warned_of_wait = time.monotonic(), False
        self._refreshed_at = self._no_trial_at = -math.inf

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        """Tune calls this many times a second."""
        now = time.monotonic()
        if now - self._refreshed_at > _POLL_SECONDS:
            self._refresh_nodes()
        if self._driver.halted and not self._running:  # with no trial, Tune never asks its stopper
            return Searcher.FINISHED
        if not self.slots and not self._running:
            time.sleep(_POLL_SECONDS / 5)  # Tune has nothing to wait for, and would spin
        if now - self._no_trial_at < _POLL_SECONDS or not (free := self._free_slots()):
            return None
        trial = self._driver.next_trial()
        if trial is None:
            self._no_trial_at = now
            return None if self._running else Searcher.FINISHED
        taken = claim(self._pools, free, trial.least_gpus)
        self._running[trial_id] = _RunningTrial(
            trial, self._healthy.keys() & taken.nodes, taken, now
        )
        job = self._driver.job(trial, self._data, taken.slot).model_dump_json()
        searched = {k: v for k, v in trial.config.items() if k in self._driver.record.info.searched}
        nodes = " ".join(sorted(taken.nodes)) if self._node_health else ""
        place = {"nodes": nodes, "cpus": taken.slot.cpus, "gpus": taken.slot.gpus}
        place |= {"memory_mb": taken.slot.memory_mb} if taken.slot.memory_mb else {}
        return {"job": job, "trial": trial.number, **place, **searched}

    def _free_slots(self) -> dict[Slot, int]:
        running = self._running.values()
        if len(running) >= (self._driver.plan.spec.search.concurrency or math.inf):
            return {}
        placed = (each.claim for each in running if each.has_reported)
        return free_slots(self._pools, placed, [e.claim for e in running if not e.has_reported])

    def on_worker(self, trial_id: str) -> None:
        if running := self._running.get(trial_id):
            running.has_worker = True

    def is_stranded(self, trial_id: str) -> bool:
        """Whether a pending trial should be placed again, because its pool's nodes have changed."""
        waiting = self._running.get(trial_id)
        if waiting is None:
            return False
        nodes, pool = waiting.claim.nodes, self._pools.get(waiting.claim.pool)
        is_late = time.monotonic() - waiting.since > _MAX_WORKER_START_SECONDS
        return pool is None or nodes.isdisjoint(self._healthy) or (is_late and nodes != pool.nodes)

    def cancel_pending(self, trial_id: str) -> None:
        self._driver.lose(self._running.pop(trial_id).trial, NodeLost(), "")

    def on_result(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Pass a worker's result to the driver. Returns whether the trial continues."""
        running, node = self._running[trial_id], result["node"]
        trial, report = running.trial, Report.model_validate_json(result["report"])
        if node not in self._nodes:
            self._refresh_nodes()
        name = self._nodes[node].name if node in self._nodes else result["hostname"]
        if report.error and self._is_node_error(report, node):
            self._driver.lose(trial, report.error, report.trace)
            goes_on = False
        else:
            goes_on = self._driver.report(trial, report, name)
        running.possible_nodes, running.memory_mb = {node}, result.get("memory_mb", 0.0)
        running.crowded_out, running.has_reported = None, True
        self._unplaced_since = time.monotonic()
        self._paused.trial_reported(node)
        if not goes_on:
            del self._running[trial_id]
        self._no_trial_at = -math.inf
        return goes_on

    def _is_node_error(self, report: Report, node: str) -> bool:
        """Recheck the node after a storage or CUDA error. Returns whether the node is to blame.

        A config can cause a CUDA error too, so that kind still counts against its trial.
        """
        if not (self._node_health and (report.infrastructure or "CUDA" in str(report.error))):
            return False
        is_excluded = self._node_health.recheck(node)
        self._refresh_nodes()
        return is_excluded and report.infrastructure

    def on_error(self, trial_id: str, error: str) -> None:
        if running := self._running.get(trial_id):
            self._refresh_nodes()
            # Of a lack of memory, Ray goes on to list the commands of the node's other programs.
            trace = error.partition("\n")[0] if node_out_of_memory(error) else error
            cause = self._cause_of_loss(running, error)
            counts = not (isinstance(cause, WorkerDidNotStart) and self._pause_node_of(error))
            self._driver.lose(running.trial, cause, trace, counts)
            del self._running[trial_id]
            self._no_trial_at = -math.inf

    def _pause_node_of(self, error: str) -> bool:
        """Pause the node on which a worker did not start, if another is left. Returns whether so.

        After a moment's full disk, Ray refuses such workers on that node for ten minutes.
        """
        node = self._nodes.get(node_of_failed_start(error) or "")
        if not (node and self._healthy.keys() - {node.id}):
            return False
        self._paused.add(node, "cannot start a worker")
        self._refresh_nodes()
        return True

    def _cause_of_loss(self, lost: _RunningTrial, error: str) -> Cause:
        if lost.possible_nodes - self._nodes.keys():
            return NodeLost()
        if full := self._nodes.get(node_out_of_memory(error) or ""):
            if not lost.crowded_out:
                self._mark_crowded_out(full.id, lost)
            if lost.has_reported:
                return lost.crowded_out or ProcessDied(how="out of memory")
            # It had taken little memory yet, since a worker reports each large rise at once.
            self._paused.add(full, "is out of memory")
            self._refresh_nodes()
            return lost.crowded_out or CrowdedOut()
        if not lost.has_worker:  # so none of the config's code has run
            return WorkerDidNotStart()
        if len(lost.possible_nodes) == 1:
            (node,) = lost.possible_nodes
            self._crashes_by_node.setdefault(node, []).append((lost.trial, lost.trial.step))
        return ProcessDied()

    def _mark_crowded_out(self, node: str, lost: _RunningTrial) -> None:
        """Blame a node's lack of memory on its largest trial, and mark the others as crowded out.

        Ray's memory monitor kills workers regardless of which one used the memory up.
        """
        running = (each for each in self._running.values() if each.has_reported)
        if neighbours := [each for each in running if node in each.possible_nodes]:
            largest = max(neighbours, key=lambda each: each.memory_mb)
            for each in (*neighbours, lost):
                if each is not largest:
                    each.crowded_out = CrowdedOut(by=largest.trial.number)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if trial_id in self._running and result and result["done"]:
            self.on_result(trial_id, result)  # a final result reaches only this method

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save."""

    def _refresh_nodes(self) -> None:
        """Ask Ray which nodes are alive, and count how many trials they hold."""
        if node_health := self._node_health:
            node_health.refresh(self._driver.slots_wanted())
            self._nodes, healthy = node_health.live, node_health.healthy
            self._driver.error = self._driver.error or node_health.reason_to_give_up()
        else:
            self._nodes = healthy = {node.id: node for node in live_nodes()}
        self._healthy = {id: node for id, node in healthy.items() if id not in self._paused}
        self._driver.error = self._driver.error or self._paused.reason_to_give_up()
        self._pools = pools_of(
            self._healthy.values(), self._slot_on, self._nodes.keys(), self._pools
        )
        # Ray reports a dead node's workers at once, and the node itself only many seconds later.
        for gone in self._crashes_by_node.keys() - self._nodes.keys():
            for trial, step in self._crashes_by_node.pop(gone):
                self._driver.retract_crash(trial, step)
        slots = sum(pool.slots for pool in self._pools.values())
        if slots != self.slots >= 0:
            waiting = "" if slots else " The search waits for a node."
            log = logger.info if slots else logger.warning
            log(f"The cluster now holds {slots} trials at once.{waiting}")
        self._driver.resize(slots)
        self._check_placement()
        self.slots, self._refreshed_at = slots, time.monotonic()

    def _check_placement(self) -> None:
        """Say so if no trial can start because other jobs hold the nodes, and in time give up."""
        now = time.monotonic()
        if not self._running or self.has_started_trials():
            self._unplaced_since, self._warned_of_wait = now, False
        waited = now - self._unplaced_since
        if waited < _MAX_WORKER_START_SECONDS or not waits_for_resources():
            return
        resources = self._driver.plan.spec.resources
        why = f"no trial can start, since other jobs leave no node {resources.slot}"
        if waited > resources.node_wait:
            advice = "To wait longer, raise resources.node_wait."
            self._driver.error = self._driver.error or f"{why}. {advice}"
        elif not self._warned_of_wait:
            self._warned_of_wait = True
            logger.warning(f"The search waits: {why}.")
