"""The driver hands trials to a back end, and writes down what they report. It knows no Ray."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from cluster.run.lease import Lease
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.search.budget import Budget
from cluster.search.dispatcher import Dispatcher
from cluster.search.observer import Observer
from cluster.search.situation import Situation
from cluster.spec.plan import Plan
from trainables import checkpoints
from trainables.causes import Cause, NodeLost, ProcessDied
from trainables.jobs import Job, Report
from trainables.logs import Log
from trainables.secrets import redacted

# After this many failures in a row the search halts, since the fault is then unlikely to lie in the
# configs. A failure is forgotten once another trial gets past the rung at which it happened.
_MOST_FAILURES = 3
# A trial whose process dies this often without getting any further is given up.
_MOST_DEATHS = 3


class _Failure(NamedTuple):
    trial: Trial
    rungs_reached: int
    reason: str


class Driver:
    def __init__(
        self,
        plan: Plan,
        record: RunRecord,
        lease: Lease,
        observer: Observer,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        spec = plan.spec
        # A run keeps its rungs, whatever the default ones are by now.
        self.plan = replace(plan, rungs=record.info.rungs)
        self.record = record
        self.observer = observer
        self.budget = Budget(spec.search.trials, spec.search.time, record.info.seconds, clock)
        self.signalled = False  # by Ctrl-C or SIGTERM
        self.error = ""  # why the search cannot go on
        self._lease = lease
        self._failures: list[_Failure] = []
        self._deaths: Counter[tuple[int, int]] = Counter()  # by trial and step
        self._warned_of_cpu = False
        self._with_checkpoints = {trial.number: trial for trial in record.trials}
        # A killed driver leaves trials marked as running. One that gave up leaves failed ones,
        # whose cause the user may have mended.
        self._interrupt("running")
        if record.info.error:
            self._interrupt("failed")
        self._situation = Situation(record, spec.search, self.budget)
        self.dispatcher = Dispatcher(self.plan, self._situation)
        record.info.finished, record.info.error = False, ""
        record.save_info()
        observer.started(record, self.budget)

    @property
    def interrupted(self) -> bool:
        return self.signalled or self._lease.stop_asked or self._lease.lost

    @property
    def halted(self) -> bool:
        return self.interrupted or bool(self.error)

    def resize(self, slots: int) -> None:
        """The back end has room for this many trials at once."""
        self._situation.slots = max(1, min(slots, self.plan.spec.search.concurrency or slots))

    def next_trial(self) -> Trial | None:
        """The trial for a free slot. With None while no trial runs, the search is over."""
        trial = None if self.halted else self.dispatcher.next_trial()
        if trial:
            self._changed(trial)
        return None if self.halted else trial

    def job(self, trial: Trial, data: str) -> Job:
        folder, spell = str(self.record.trial_folder(trial)), len(trial.spells)
        return self.plan.job(trial.config, data).model_copy(
            update={"folder": folder, "spell": spell}
        )

    def report(self, trial: Trial, report: Report, node: str) -> bool:
        """Record a worker's report. Returns whether the trial goes on."""
        trial.spells[-1].node = node
        progress = report.progress
        if progress is None:
            assert report.error
            error = report.error.model_copy(update={"message": redacted(report.error.message)})
            self._fail(trial, error, report.trace, resumable=report.outside)
            return False
        if trial.is_ahead_of(progress):
            return True
        at_rung = len(progress.evaluations) > len(trial.evaluations)
        trial.take(progress)
        if trial.state == "running" and (cause := self.dispatcher.cause_to_stop(trial, at_rung)):
            trial.stop(cause)
        if at_rung:
            reached = len(trial.evaluations)
            self._failures = [each for each in self._failures if each.rungs_reached >= reached]
        if at_rung or trial.state != "running":
            self._changed(trial)
        else:
            self._save(trial, backup=False)
        self._warn_of_cpu(trial, node)
        self.observer.progressed(trial)
        return trial.state == "running"

    def lose(self, trial: Trial, trace: str, with_node: bool) -> None:
        """The trial's process is gone. If its whole node is, that says nothing about the config."""
        if not with_node and not self.halted:
            self._deaths[trial.number, trial.step] += 1
        if self._deaths[trial.number, trial.step] >= _MOST_DEATHS:
            return self._fail(trial, ProcessDied(times=_MOST_DEATHS), trace, resumable=False)
        trial.interrupt(NodeLost() if with_node else ProcessDied())
        self._log(trial, f"{trial.reason}\n{trace}")
        return self._changed(trial)

    def close(self, ran_to_the_end: bool) -> None:
        """Leave the record so that a resume goes on from here."""
        if self._lease.lost:
            return
        info = self.record.info
        info.finished = ran_to_the_end and not self.halted
        if info.finished and self.record.winner() is None:
            best = info.ranked(self.record.trials)[0]
            self.error = (
                f"no trial could be trained to the end. Trial {best.number} "
                f"{best.state.replace('_', ' ')}: {best.reason}"
            )
        info.seconds, info.error = self.budget.spent, self.error
        with self._storage():
            self._interrupt("running")
            self.record.save_info()

    def _fail(self, trial: Trial, cause: Cause, trace: str, resumable: bool) -> None:
        if resumable:
            trial.interrupt(cause)
        else:
            trial.fail(cause)
        self._failures.append(_Failure(trial, len(trial.evaluations), trial.reason))
        running = sum(each.state == "running" for each in self.record.trials)
        if len(self._failures) >= max(_MOST_FAILURES, running + 1) and not self.error:
            first = self._failures[0]
            self.error = (
                f"trials failed {len(self._failures)} times in a row, so the search stopped. "
                f"The first error, of trial {first.trial.number}: {first.reason}"
            )
        self._log(trial, trace)
        self._changed(trial)

    def _interrupt(self, state: str) -> None:
        for trial in self.record.trials:
            if trial.state == state:
                trial.interrupt()
                self.record.save_trial(trial)

    def _changed(self, trial: Trial) -> None:
        self._save(trial, backup=True)
        if trial.state not in ("running", "interrupted") and not self.halted:
            self._prune(trial)
        self.observer.changed(trial)

    def _save(self, trial: Trial, backup: bool) -> None:
        trial.spells[-1].ended = self.budget.spent
        if not self._lease.lost:
            with self._storage():
                self.record.save_trial(trial, backup)

    def _log(self, trial: Trial, text: str) -> None:
        log = Log(self.record.trial_folder(trial), len(trial.spells), suffix="_end")
        log.add(text)
        with self._storage():
            log.save()

    def _prune(self, ended: Trial) -> None:
        """Delete the checkpoints that are unlikely to be needed again."""
        self._with_checkpoints[ended.number] = ended
        kept = self.dispatcher.worth_keeping() + [failure.trial for failure in self._failures]
        with self._storage():
            for number in self._with_checkpoints.keys() - {trial.number for trial in kept}:
                self.record.checkpoints(self._with_checkpoints.pop(number)).delete()
            if ended.number in self._with_checkpoints:
                checkpoints.keep_newest(self.record.checkpoints(ended), 1)

    def _warn_of_cpu(self, trial: Trial, node: str) -> None:
        if trial.device == "cpu" and self.plan.spec.resources.gpus and not self._warned_of_cpu:
            self._warned_of_cpu = True
            self.observer.noted(f"torch sees no GPU on {node}, so trials there use the CPU.")

    @contextmanager
    def _storage(self) -> Iterator[None]:
        """Storage that fails halts the search. What was stored before stays whole."""
        try:
            yield
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            self.error = self.error or f"the run could not be written ({cause})."
