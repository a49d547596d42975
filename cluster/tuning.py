"""The thin adapters that hand a driver to `tune.Tuner`."""

import json
import math
import tempfile
import warnings
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from cluster.driver import Driver
from cluster.local_ray import environment
from cluster.record import Trial
from cluster.settings import Resources
from trainables.tune_trainable import ReaderTrainable

_RETRIES = 2
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the run record is the log
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # signals reach Tune through the stopper
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the searcher counts slots; Tune's default here is 1
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # Tune's snapshots are never read
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints to standard output even when told not to
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def run_on_tune(driver: Driver) -> None:
    """Run trials until the policy has no more, or the driver is halted."""
    resources = driver.plan.spec.resources
    searcher = _Searcher(driver)
    with (
        tempfile.TemporaryDirectory(prefix="qatune-tune-") as scratch,
        environment(_TUNE_SETTINGS),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        tune.Tuner(
            tune.with_resources(ReaderTrainable, {"cpu": resources.cpus, "gpu": resources.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_Scheduler(searcher),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                stop=_Stopper(driver),
                failure_config=tune.FailureConfig(max_failures=_RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


def slots(resources: Resources) -> int:
    """How many trials the cluster can hold at once."""
    wanted = {"CPU": resources.cpus, "GPU": resources.gpus}
    return sum(
        min(
            math.floor(node["Resources"].get(kind, 0) / n + 1e-6) for kind, n in wanted.items() if n
        )
        for node in ray.nodes()
        if node["Alive"]
    )


def largest_node() -> dict[str, float]:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return {
        key: max(n.get(kind, 0) for n in nodes) for key, kind in (("cpus", "CPU"), ("gpus", "GPU"))
    }


class _Unpickled:
    """Tune pickles its adapters into its scratch folder. All their state is in the run record."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Searcher(_Unpickled, Searcher):
    """A Tune trial is one spell of one of ours: a new trial, or more steps of an earlier one.

    Tune's own way to continue a trial, PAUSE, deadlocks under a concurrency limit.
    """

    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self._driver = driver
        self._running: dict[str, Trial] = {}

    def suggest(self, trial_id: str) -> dict[str, str] | str | None:
        spec = self._driver.plan.spec
        limit = min(max(1, slots(spec.resources)), spec.search.concurrency or math.inf)
        if len(self._running) >= limit:
            return None
        trial = self._driver.next_trial()
        if trial is None:
            return None if self._running else Searcher.FINISHED
        self._running[trial_id] = trial
        return {"job": json.dumps(self._driver.job(trial))}

    def take(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Pass a result on. Returns whether its trial goes on."""
        trial = self._running[trial_id]
        goes_on = self._driver.report(trial, json.loads(result["report"]), result["hostname"])
        if not goes_on:
            del self._running[trial_id]
        return goes_on

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if trial_id not in self._running:
            return
        if result and result["done"]:  # a final result reaches only this method
            self.take(trial_id, result)
        elif error:
            reason = f"Its process died {_RETRIES + 1} times, perhaps for lack of memory."
            self._driver.fail(self._running.pop(trial_id), reason)

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save."""


class _Scheduler(_Unpickled, FIFOScheduler):
    def __init__(self, searcher: _Searcher) -> None:
        super().__init__()
        self._searcher = searcher

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self._searcher.take(trial.trial_id, result)
        return TrialScheduler.CONTINUE if goes_on else TrialScheduler.STOP


class _Stopper(_Unpickled, tune.Stopper):
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._driver.halted
