"""The driver hands trials to a back end and records what they report. It does not import Ray."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from cluster.logs import get_logger
from cluster.run.lease import Lease
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.search.budget import Budget
from cluster.search.dispatcher import Dispatcher
from cluster.search.failures import FailureStreak
from cluster.search.observer import Observer
from cluster.search.state import SearchState
from cluster.spec.plan import Plan
from cluster.spec.settings import Slot
from trainables.state.causes import Cause, OutOfTime, ProcessDied, Raised, WorkerDidNotStart
from trainables.state.progress import Progress
from trainables.state.reports import Report
from trainables.system.secrets import redacted
from trainables.training import checkpoints
from trainables.worker.jobs import Job
from trainables.worker.logs import Log

logger = get_logger(__name__)

# A trial fails once its process has died this many times at the same step.
_MAX_CRASHES = 3
# The timeout for start-up (building the model, the first steps and the first validation batches) is
# this multiple of `resources.patience`, but at most this share of the time budget.
_STARTUP_PATIENCE_FACTOR, _MAX_STARTUP_BUDGET_SHARE = 5, 0.5


class Driver:
    """The one object that decides for a search and writes its run record.

    A back end calls `next_trial` and `job` for each free slot, `report` for each report of a
    worker, `lose` when a worker is gone, and `close` at the end.
    """

    def __init__(
        self,
        plan: Plan,
        record: RunRecord,
        lease: Lease,
        observer: Observer,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        spec = plan.spec
        # Use the stored rungs, since the defaults may have changed since the run was created.
        self.plan = replace(plan, rungs=record.info.rungs)
        self.record = record
        self.observer = observer
        self.budget = Budget(spec.search.trials, spec.search.time, record.info.seconds, clock)
        self.signalled = False  # by Ctrl-C or SIGTERM
        self.error = ""  # why the search cannot go on
        # Asked before a trial starts. Once it gives a reason, the time budget counts as spent.
        self.stopping_rule: Callable[[SearchState], str] | None = None
        self.reason_to_stop = ""
        self._lease = lease
        self._crashes: Counter[tuple[int, int]] = Counter()  # by trial and step
        self._gpu_shares: dict[int, float] = {}  # of a GPU, by trial, in its last attempt
        self._warned_of_cpu = self._has_trained = False
        self._with_checkpoints = {trial.number: trial for trial in record.trials}
        # A killed driver leaves trials marked as running. One that halted on an error leaves failed
        # trials, which are retried because the user may have fixed the cause.
        self._interrupt(self._running())
        suspects = record.info.suspects if record.info.error else []
        failed = [trial for trial in record.trials if trial.state == "failed"]
        retried = [trial for trial in failed if suspects is None or trial.number in suspects]
        self._interrupt(retried)
        self._failures = FailureStreak(record.trials, retried)
        self._state = SearchState(record, self.plan, self.budget)
        self.dispatcher = Dispatcher(self.plan, self._state)
        record.info.finished, record.info.error, record.info.suspects = False, "", None
        record.save_info()
        observer.started(record, self.budget)

    @property
    def interrupted(self) -> bool:
        """Whether a signal, `qatune stop` or the loss of the lease has ended the search."""
        return self.signalled or self._lease.stop_asked or self._lease.lost

    @property
    def halted(self) -> bool:
        """Whether the search was interrupted or has hit a fatal error."""
        return self.interrupted or bool(self.error)

    def resize(self, slots: int) -> None:
        """Set how many trials the back end can run at once."""
        self._state.slots = max(1, min(slots, self.plan.spec.search.concurrency or slots))

    def slots_wanted(self) -> float:
        """How many trials the search could run at once, if the back end had room."""
        search = self._state
        new = min(self.budget.trials, search.space_size) - search.own_trials
        wanted = len(search.rung_results.unfinished) + (new if search.may_start() else 0)
        return min(max(1, wanted), self.plan.spec.search.concurrency or math.inf)

    def next_trial(self) -> Trial | None:
        """Start a trial for a free slot. None while no trial is running ends the search."""
        # After many failed configs in a row, only trials that have a score continue. If one of them
        # reaches another rung, the error does not affect every trial, and new configs are tried
        # again.
        error = self._failures.config_error()
        self._state.new_configs_fail = bool(error)
        gives_up = self.halted or (error and self._failures.affects_scored_trials())
        self._apply_stopping_rule()
        trial = None if gives_up else self.dispatcher.next_trial()
        if trial:
            logger.debug("A free slot goes to trial %d, from step %d.", trial.number, trial.step)
            self._has_trained = True
            self._record_change(trial)
        elif error and not self._running():
            self.error = self.error or error
        return None if self.halted else trial

    def job(self, trial: Trial, data: str, slot: Slot | None = None) -> Job:
        """The worker's job for the attempt that has just begun. `slot` defaults to the spec's."""
        slot = slot or self.plan.spec.resources.slot
        self._gpu_shares[trial.number] = slot.gpus
        patience = self.plan.spec.resources.patience
        first = min(
            _STARTUP_PATIENCE_FACTOR * patience, _MAX_STARTUP_BUDGET_SHARE * self.budget.seconds
        )
        return self.plan.job(trial.config, data, slot).model_copy(
            update={
                "folder": str(self.record.trial_folder(trial)),
                "seeds": self.plan.spec.search.seeds,
                "attempt": len(trial.spells),
                "patience": patience,
                "first_patience": max(patience, first),
            }
        )

    def report(self, trial: Trial, report: Report, node: str) -> bool:
        """Record a worker's report. Returns whether the trial goes on."""
        trial.spells[-1].node = node
        progress, error = report.progress, report.error
        if isinstance(error, Raised):
            error = error.model_copy(update={"message": redacted(error.message)})
        if isinstance(error, ProcessDied):
            self.lose(trial, error, report.trace)
        elif error:
            self._fail(trial, error, report.trace or str(error), report.infrastructure)
        elif progress is None and (cause := self.dispatcher.cause_to_stop(trial, at_rung=False)):
            trial.stop(cause)  # the budget holds for a trial that is stuck in one step too
            self._record_change(trial)
        if progress is None:
            return trial.state == "running"
        if self._needs_larger_gpu_share(trial, progress):
            trial.double_gpu_share(self._gpu_shares[trial.number])
            self._log(trial, f"{trial.reason}\n{progress.reason}")
            self._record_change(trial)
            return False
        if trial.is_ahead_of(progress):
            return True
        at_rung = len(progress.evaluations) > len(trial.evaluations)
        trial.update(progress)
        if trial.state == "running" and (cause := self.dispatcher.cause_to_stop(trial, at_rung)):
            trial.stop(cause)
        if at_rung:
            outcome = trial.reason or trial.state
            logger.debug("Trial %d at rung %d: %s", trial.number, len(trial.evaluations), outcome)
            self._failures.clear_below(len(trial.evaluations))
        if at_rung or trial.state != "running":
            self._record_change(trial)
        else:
            self._save(trial, backup=False)
        self._warn_of_cpu(trial, node)
        self.observer.progressed(trial)
        return trial.state == "running"

    def lose(self, trial: Trial, cause: Cause, trace: str, counts: bool = True) -> None:
        """Record that a trial's process is gone.

        If it `counts`, too many crashes fail the trial, and too many failed starts halt the search.
        """
        counts = counts and not self.halted
        if isinstance(cause, WorkerDidNotStart) and counts:
            return self._fail(trial, cause, f"{cause}\n{trace}", infrastructure=True)
        if isinstance(cause, ProcessDied) and counts:
            self._crashes[trial.number, trial.step] += 1
            if self._crashes[trial.number, trial.step] >= _MAX_CRASHES:
                cause = ProcessDied(times=_MAX_CRASHES, how=cause.how)
                return self._fail(trial, cause, f"{cause}\n{trace}", infrastructure=False)
        logger.debug("Trial %d lost its process, and may be retried: %s", trial.number, cause)
        trial.interrupt(cause)
        self._log(trial, f"{cause}\n{trace}")
        return self._record_change(trial)

    def retract_crash(self, trial: Trial, step: int) -> None:
        """Take back a crash at `step`, which turned out to be the loss of the whole node."""
        self._crashes[trial.number, step] -= 1

    def close(self, ran_to_the_end: bool) -> None:
        """Save the run record so that the search can be resumed from here."""
        if self._lease.lost:
            return
        info = self.record.info
        if info.predictions or self._has_trained:  # else a winner by score would change for nothing
            self._predict()
        if self.error:
            info.suspects = sorted({trial.number for trial in self._failures.suspects})
        info.finished = ran_to_the_end and not self.halted
        if info.finished and self.record.winner() is None:
            best = info.ranked(self.record.trials)[0]
            self.error = (
                f"no trial could be trained to the end. Trial {best.number} "
                f"{best.state.replace('_', ' ')}: {best.reason}"
            )
        if info.finished:
            self._stop_out_of_time()
            self._prune_checkpoints()
        info.seconds, info.error = self.budget.spent, self.error
        with self._halt_on_storage_error():
            self._interrupt(self._running())
            self.record.save_info()

    def _stop_out_of_time(self) -> None:
        """Stop the interrupted trials that the search had no time left to resume."""
        if self.budget.left <= 0:
            for trial in self.record.trials:
                if trial.state == "interrupted":
                    trial.stop(OutOfTime())
                    self._with_checkpoints[trial.number] = trial
                    with self._halt_on_storage_error():
                        self.record.save_trial(trial)

    def _apply_stopping_rule(self) -> None:
        if self.stopping_rule and self.budget.left > 0:
            self._state.rung_results.refresh()
            if reason := self.stopping_rule(self._state):
                self.reason_to_stop, self.budget.seconds = reason, self.budget.spent

    def _fail(self, trial: Trial, cause: Cause, trace: str, infrastructure: bool) -> None:
        if infrastructure:
            trial.interrupt(cause)
        else:
            trial.fail(cause)
        logger.debug("Trial %d raised an error:\n%s", trial.number, trace.rstrip())
        self._failures.add(trial, infrastructure)
        self.error = self.error or self._failures.storage_error()
        self._log(trial, trace)
        self._record_change(trial)

    def _needs_larger_gpu_share(self, trial: Trial, progress: Progress) -> bool:
        """Whether a trial on a shared GPU ran out of memory, or had to split its batch.

        A split batch is much slower, so it is accepted only if the user set the share.
        """
        is_split = progress.state == "running" and progress.batch_parts > 1
        is_split = is_split and self.plan.spec.resources.measures_gpus
        shares = 0 < self._gpu_shares.get(trial.number, 0) < 1
        return shares and (is_split or progress.state == "out_of_memory")

    def _running(self) -> list[Trial]:
        return [trial for trial in self.record.trials if trial.state == "running"]

    def _interrupt(self, trials: list[Trial]) -> None:
        for trial in trials:
            trial.interrupt()
            self.record.save_trial(trial)

    def _record_change(self, trial: Trial) -> None:
        self._save(trial, backup=True)
        if trial.state == "completed" and self._state.predicts and not self._lease.lost:
            self._predict()
            with self._halt_on_storage_error():
                self.record.save_info()
        if trial.state not in ("running", "interrupted") and not self.halted:
            self._with_checkpoints[trial.number] = trial
            self._prune_checkpoints(trial)
        self.observer.changed(trial)

    def _predict(self) -> None:
        """Put the newest predictions into the record, once a complete trial gives them a scale."""
        state, found = self._state, {}
        if state.predicts and any(trial.state == "completed" for trial in state.trials):
            found = state.predictor.final_scores(all_trials=False)
        self.record.info.predictions = {
            number: (round(state.objective.sign * mean, 4), round(deviation, 4))
            for number, (mean, deviation) in found.items()
        }

    def _save(self, trial: Trial, backup: bool) -> None:
        trial.spells[-1].ended = self.budget.spent
        if not self._lease.lost:
            with self._halt_on_storage_error():
                self.record.save_trial(trial, backup)

    def _log(self, trial: Trial, text: str) -> None:
        log = Log(self.record.trial_folder(trial), len(trial.spells), suffix="_end")
        log.add(text)
        with self._halt_on_storage_error():
            log.save()

    def _prune_checkpoints(self, ended: Trial | None = None) -> None:
        """Delete the checkpoints that are unlikely to be needed again."""
        kept = self.dispatcher.checkpoints_to_keep(self.record.info.finished)
        numbers = {trial.number for trial in kept + self._failures.suspects}
        with self._halt_on_storage_error():
            for number in self._with_checkpoints.keys() - numbers:
                self.record.checkpoints(self._with_checkpoints.pop(number)).delete()
            if ended and ended.number in self._with_checkpoints:
                checkpoints.keep_newest(self.record.checkpoints(ended), 1)

    def _warn_of_cpu(self, trial: Trial, node: str) -> None:
        if trial.device == "cpu" and self.plan.spec.resources.gpus and not self._warned_of_cpu:
            self._warned_of_cpu = True
            logger.warning(f"torch sees no GPU on {node}, so trials there use the CPU.")

    @contextmanager
    def _halt_on_storage_error(self) -> Iterator[None]:
        """Halt the search if a write fails. What was stored before stays intact."""
        try:
            yield
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            self.error = self.error or f"the run could not be written ({cause})."
