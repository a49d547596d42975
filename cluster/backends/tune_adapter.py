"""Run a search on Ray Tune, with a scheduler and a stopper that leave decisions to the driver."""

import errno
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from cluster.backends.node_health import NodeHealth
from cluster.backends.tune_searcher import DriverSearcher, PickledEmpty
from cluster.logs import log_level
from cluster.ray_runtime.nodes import Node
from cluster.ray_runtime.placement import placement_group
from cluster.ray_runtime.private import (
    stop_pending_trial,
    tune_naming_nodes_of_failed_starts,
    tune_tolerating_killed_workers,
)
from cluster.search.driver import Driver
from cluster.spec.settings import Slot
from trainables.system.environment import environment

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the run record is the log
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # signals reach Tune through the stopper
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the searcher counts slots; Tune's default here is 1
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # Tune's snapshots are never read
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints to standard output even when told not to
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def run_on_tune(
    driver: Driver,
    trainable: Any,
    data: str,
    callbacks: Sequence[Any],
    node_health: NodeHealth | None,
    slot_on: Callable[[Node], Slot],
) -> None:
    """Run trials until the driver has no more, or is halted."""
    searcher = DriverSearcher(driver, data, node_health, slot_on)
    request = partial(placement_group, driver.plan.spec.resources.slot)
    with (
        _scratch_folder() as scratch,
        environment(_TUNE_SETTINGS),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
        # Tune would print a traceback for each lost process. The trial's own log has it already.
        log_level("ray.tune", logging.CRITICAL),
        tune_tolerating_killed_workers(),
        tune_naming_nodes_of_failed_starts(),
    ):
        tune.Tuner(
            tune.with_resources(trainable, request),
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
def _scratch_folder() -> Iterator[str]:
    """A temporary one for Tune's own files, which is named if its disk is full."""
    with tempfile.TemporaryDirectory(prefix="qatune-tune-") as scratch:
        try:
            yield scratch
        except OSError as error:
            if error.errno == errno.ENOSPC and not error.filename:
                error.filename = tempfile.gettempdir()
            raise


class _Scheduler(PickledEmpty, FIFOScheduler):
    def __init__(self, searcher: DriverSearcher) -> None:
        super().__init__()
        self._searcher = searcher
        self._unfinished: list[Any] = []
        searcher.has_started_trials = lambda: any(t.status == t.RUNNING for t in self._unfinished)

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._unfinished.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """The trial that gets an actor which has just become free.

        By default Tune gives it to the oldest pending trial, and kills the actor that was starting
        for that trial on another node. If trials end faster than an actor starts, that node would
        never be used. So the oldest pending trials, one for each other free slot, are left to wait
        for their own actors.
        """
        for trial in self._unfinished:
            if trial.status == trial.RUNNING:
                self._searcher.on_worker(trial.trial_id)
            elif trial.status == trial.PENDING and self._searcher.is_stranded(trial.trial_id):
                self._searcher.cancel_pending(trial.trial_id)
                stop_pending_trial(tune_controller, trial)
        self._unfinished = [trial for trial in self._unfinished if not trial.is_finished()]
        pending = [trial for trial in self._unfinished if trial.status == trial.PENDING]
        starting = self._searcher.slots - (len(self._unfinished) - len(pending)) - 1
        return pending[max(0, min(starting, len(pending) - 1))] if pending else None

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self._searcher.on_result(trial.trial_id, result)
        return TrialScheduler.CONTINUE if goes_on else TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        # `trial.get_error` looks for a copy of this file, which is not there yet.
        written = Path(trial.error_file).read_text("utf-8", "replace") if trial.error_file else ""
        self._searcher.on_error(trial.trial_id, written.partition("\n")[2])  # without its heading


class _Stopper(PickledEmpty, tune.Stopper):
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._driver.halted
