"""Carrying out the policy's decisions and writing down what trials report. It knows no Ray."""

from typing import Any

from cluster.budget import Budget
from cluster.observer import Observer
from cluster.plan import Plan
from cluster.policy import Policy
from cluster.record import RunRecord, Spell, Trial
from cluster.sampler import Sampler
from trainables import checkpoints
from trainables.progress import Progress

# This many failures in a row are not about the configs, and end the search.
_MOST_FAILURES = 3


class Driver:
    def __init__(self, plan: Plan, record: RunRecord, observer: Observer) -> None:
        spec = plan.spec
        self.plan = plan
        self.record = record
        self.budget = Budget(spec.search.trials, spec.search.time, record.info.seconds)
        self.interrupted = False  # set by a signal
        self.failures: list[Trial] = []  # the current streak
        self._observer = observer
        sampler = Sampler(spec.space, plan.resolve, spec.search, spec.listed())
        self._policy = Policy(record.info, record.trials, sampler.propose, self.budget)
        self._with_checkpoints = {trial.number: trial for trial in record.trials}
        self.pause()  # a driver that was killed leaves its trials marked as running
        observer.started(record, self.budget)

    @property
    def gave_up(self) -> bool:
        return len(self.failures) >= _MOST_FAILURES

    @property
    def halted(self) -> bool:
        return self.interrupted or self.gave_up

    def next_trial(self) -> Trial | None:
        trial = None if self.halted else self._policy.next_trial()
        if trial:
            trial.spells.append(Spell(began=self.budget.spent, ended=self.budget.spent))
            self._save(trial)
            self._observer.changed(trial)
        return trial

    def job(self, trial: Trial) -> dict[str, Any]:
        """What a worker needs to run the trial: paths, never data."""
        resources = self.plan.spec.resources
        return {
            "config": trial.config,
            "data": str(self.plan.data.folder),
            "rungs": self.plan.rungs,
            "checkpoints": str(self.record.checkpoints(trial)),
            "threads": resources.threads,
            "gpu": resources.gpus > 0,
        }

    def report(self, trial: Trial, report: dict[str, Any], node: str = "") -> bool:
        """Record a worker's report. Returns whether the trial goes on."""
        trial.spells[-1].node = node
        if "error" in report:
            self.fail(trial, report["error"], report["trace"])
            return False
        progress = Progress.model_validate(report["progress"])
        if progress.state == "running" and progress.step < trial.step:
            return True  # it lost its checkpoint, and is training up to where it was
        at_rung = len(progress.evaluations) > len(trial.evaluations)
        for name, value in progress:
            setattr(trial, name, value)
        if trial.state == "running" and (reason := self._policy.stop_reason(trial, at_rung)):
            trial.state, trial.reason = "stopped", reason
        self._save(trial, report["history"])
        if trial.state != "running":
            self.failures.clear()
            self._prune(trial)
        if at_rung or trial.state != "running":
            self._observer.changed(trial)
        return trial.state == "running"

    def fail(self, trial: Trial, reason: str, trace: str = "") -> None:
        trial.state, trial.reason = "failed", reason
        self.failures.append(trial)
        if trace:
            self.record.trial_folder(trial).write("error.txt", trace.encode())
        self._save(trial)
        self._prune(trial)
        self._observer.changed(trial)

    def pause(self) -> None:
        """Mark the trials that are running as interrupted, so that a resume continues them."""
        for trial in self.record.trials:
            if trial.state == "running":
                trial.state = "interrupted"
                self.record.save_trial(trial)
        self._save_time()

    def _save(self, trial: Trial, history: list[dict[str, Any]] | None = None) -> None:
        trial.spells[-1].ended = self.budget.spent
        self.record.save_trial(trial, history)
        self._save_time()

    def _save_time(self) -> None:
        self.record.info.seconds = self.budget.spent
        self.record.save_info()

    def _prune(self, ended: Trial) -> None:
        checkpoints.keep_newest(self.record.checkpoints(ended), 1)
        self._with_checkpoints[ended.number] = ended
        kept = {trial.number for trial in self._policy.worth_keeping()}
        for number in self._with_checkpoints.keys() - kept:
            self.record.checkpoints(self._with_checkpoints.pop(number)).delete()
