"""The thin adapters that hand a driver to `tune.Tuner`."""

import logging
import math
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from cluster.ray_runtime.local_ray import environment
from cluster.ray_runtime.nodes import Node, autoscaled_slots, live_nodes
from cluster.ray_runtime.private import tune_outliving_any_worker
from cluster.run.trial import Trial
from cluster.search.driver import Driver
from trainables.causes import Cause, CrowdedOut, NodeLost, ProcessDied
from trainables.reports import Report

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the run record is the log
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # signals reach Tune through the stopper
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the searcher counts slots; Tune's default here is 1
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # Tune's snapshots are never read
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints to standard output even when told not to
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_LOOK_SECONDS = 1.0


def run_on_tune(driver: Driver, trainable: Any, data: str, callbacks: Sequence[Any] = ()) -> None:
    """Run trials until the policy has no more, or the driver is halted."""
    resources = driver.plan.spec.resources
    searcher = _Searcher(driver, data)
    with (
        tempfile.TemporaryDirectory(prefix="qatune-tune-") as scratch,
        environment(_TUNE_SETTINGS),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
        _without_tunes_log(),
        tune_outliving_any_worker(),
    ):
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": resources.cpus, "gpu": resources.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_Scheduler(searcher),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=driver.plan.spec.slug,
                storage_path=scratch,
                verbose=0,
                stop=_Stopper(driver),
                callbacks=list(callbacks),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


@contextmanager
def _without_tunes_log() -> Iterator[None]:
    """Tune would print a traceback for each lost process. The trial's own log has it already."""
    logger = logging.getLogger("ray.tune")
    before = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(before)


class _Unpickled:
    """Tune pickles its adapters into its scratch folder. All their state is in the run record."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


@dataclass
class _Running:
    trial: Trial
    may_be_on: set[str]  # the ids of all nodes until it first reports, and then that of its own
    memory_mb: float = 0.0
    crowded_out: CrowdedOut | None = None  # set if its node ran out of memory since it reported


class _Searcher(_Unpickled, Searcher):
    """Gives Tune a new trial of its own each time that one of ours starts or goes on.

    So a trial of ours that is promoted, or whose process was lost, is several to Tune. Tune's
    own way to continue a trial, PAUSE, deadlocks under a concurrency limit.
    """

    def __init__(self, driver: Driver, data: str) -> None:
        super().__init__()
        self._driver, self._data = driver, data
        self._running: dict[str, _Running] = {}
        self._autoscaled = autoscaled_slots(driver.plan.spec.resources)
        self._nodes: dict[str, Node] = {}
        self._lost: dict[str, list[tuple[Trial, int]]] = {}  # by node, each with its step then
        self.slots = -1
        self._looked_at = self._asked_in_vain_at = -math.inf

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        """Tune calls this many times a second."""
        now = time.monotonic()
        if now - self._looked_at > _LOOK_SECONDS:
            self._look()
        # Trials that wait for a slot are what makes an autoscaler add nodes.
        room = max(self.slots, min(self._autoscaled, 2 * self.slots + 8), 1)
        limit = min(room, self._driver.plan.spec.search.concurrency or math.inf)
        if len(self._running) >= limit or now - self._asked_in_vain_at < _LOOK_SECONDS:
            return None
        trial = self._driver.next_trial()
        if trial is None:
            self._asked_in_vain_at = now
            return None if self._running else Searcher.FINISHED
        self._running[trial_id] = _Running(trial, set(self._nodes))
        job = self._driver.job(trial, self._data).model_dump_json()
        searched = {k: v for k, v in trial.config.items() if k in self._driver.record.info.searched}
        return {"job": job, "trial": trial.number, **searched}

    def take(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Pass a result on. Returns whether its trial goes on."""
        trial, node = self._running[trial_id].trial, result["node"]
        if node not in self._nodes:
            self._look()
        name = self._nodes[node].name if node in self._nodes else result["hostname"]
        goes_on = self._driver.report(trial, Report.model_validate_json(result["report"]), name)
        self._running[trial_id] = _Running(trial, {node}, result.get("memory_mb", 0.0))
        if not goes_on:
            del self._running[trial_id]
        self._asked_in_vain_at = -math.inf
        return goes_on

    def lose(self, trial_id: str, error: str) -> None:
        if running := self._running.get(trial_id):
            self._look()
            self._driver.lose(running.trial, self._cause_of_loss(running, error), error)
            del self._running[trial_id]
            self._asked_in_vain_at = -math.inf

    def _cause_of_loss(self, lost: _Running, error: str) -> Cause:
        if lost.may_be_on - self._nodes.keys():
            return NodeLost()
        if error.startswith("OutOfMemoryError"):
            if not lost.crowded_out:
                self._blame_the_largest(lost.may_be_on)
            return lost.crowded_out or ProcessDied(how="out of memory")
        if len(lost.may_be_on) == 1:
            (node,) = lost.may_be_on
            self._lost.setdefault(node, []).append((lost.trial, lost.trial.step))
        return ProcessDied()

    def _blame_the_largest(self, nodes: set[str]) -> None:
        """Ray frees memory by killing a node's workers, whichever of them has used it up."""
        neighbours = [each for each in self._running.values() if each.may_be_on & nodes]
        largest = max(neighbours, key=lambda each: each.memory_mb)
        for each in neighbours:
            if each is not largest:
                each.crowded_out = CrowdedOut(by=largest.trial.number)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if trial_id in self._running and result and result["done"]:
            self.take(trial_id, result)  # a final result reaches only this method

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save."""

    def _look(self) -> None:
        """Ask Ray which nodes are alive, and count how many trials they hold."""
        self._nodes = {node.id: node for node in live_nodes()}
        # Ray tells of a dead node's workers at once, and of the node only many seconds later.
        for gone in self._lost.keys() - self._nodes.keys():
            for trial, step in self._lost.pop(gone):
                self._driver.acquit(trial, step)
        slots = sum(node.slots(self._driver.plan.spec.resources) for node in self._nodes.values())
        if slots != self.slots >= 0:
            waiting = "" if slots else " The search waits for a node."
            self._driver.observer.noted(f"The cluster now holds {slots} trials at once.{waiting}")
        self._driver.resize(slots)
        self.slots, self._looked_at = slots, time.monotonic()


class _Scheduler(_Unpickled, FIFOScheduler):
    def __init__(self, searcher: _Searcher) -> None:
        super().__init__()
        self._searcher = searcher
        self._unfinished: list[Any] = []

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._unfinished.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """The trial that gets an actor which has just become free.

        By default Tune gives it to the oldest pending trial, and kills the actor that was starting
        for that trial on another node. If trials end faster than an actor starts, that node would
        never be used. So the oldest pending trials, one for each other free slot, are left to wait
        for their own actors.
        """
        self._unfinished = [trial for trial in self._unfinished if not trial.is_finished()]
        pending = [trial for trial in self._unfinished if trial.status == trial.PENDING]
        starting = self._searcher.slots - (len(self._unfinished) - len(pending)) - 1
        return pending[max(0, min(starting, len(pending) - 1))] if pending else None

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self._searcher.take(trial.trial_id, result)
        return TrialScheduler.CONTINUE if goes_on else TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        # `trial.get_error` looks for a copy of this file, which is not there yet.
        written = Path(trial.error_file).read_text() if trial.error_file else ""
        self._searcher.lose(trial.trial_id, written.partition("\n")[2])  # without its heading


class _Stopper(_Unpickled, tune.Stopper):
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._driver.halted
