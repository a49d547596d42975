"""The candidates' trainings, which are a small run of their own inside the search's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from cluster.backends.backend import Backend
from cluster.errors import SearchFailed
from cluster.run.beginning import add_plan, new_record
from cluster.run.changes import refuse_changed_data
from cluster.run.lease import driving
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.search.driver import Driver
from cluster.search.observer import Observer
from cluster.spec.plan import Plan, make_plan
from cluster.spec.settings import SearchSettings
from cluster.spec.spec import Spec
from cluster.workflows.retraining.candidates import Candidate
from cluster.workflows.status import RETRAINING
from qa_models.errors import InputError
from search_spaces.overrides import Overrides, read_overrides
from trainables import checkpoints
from trainables.config import TrialConfig
from trainables.jobs import Job


@dataclass(frozen=True)
class Retraining:
    plan: Plan
    record: RunRecord
    backend: Backend

    def job(self, training: Trial) -> Job:
        job = self.plan.job(training.config, self.backend.data(self.plan))
        return job.model_copy(update={"folder": str(self.record.trial_folder(training))})


@contextmanager
def retraining(
    run: RunRecord,
    entrants: list[Candidate],
    overrides: Overrides,
    backend: Backend,
    observer: Observer,
) -> Iterator[Retraining]:
    """Train, or go on training. The checkpoints last until the block has ended without error."""
    folder, spec = run.folder / RETRAINING, entrants[0].spec
    trainings = [training for each in entrants for training in each.trainings]
    count = len(trainings)
    search = SearchSettings(trials=count, scheduler="none", keep_checkpoints=count)
    with backend:
        backend.inspect(spec, run.folder, observer)
        plan = make_plan(replace(spec, search=search), [each.spec for each in entrants])
        changed = {key.removeprefix("data.") for key, _ in read_overrides(overrides)}
        refuse_changed_data(run, plan, apart_from=changed)
        for each in entrants:
            _check_alike(each.spec, plan)
        backend.admit(plan, folder)
        for note in plan.notes:
            observer.noted(note)
        with driving(folder) as lease:
            record = new_record(plan.spec, folder)
            add_plan(record, plan)
            record.trials += trainings
            _pick_up(record)
            backend.drive(Driver(plan, record, lease, observer))
            for failed in (trial for trial in record.trials if trial.state == "failed"):
                # A driver retries failed trials only if the last one ended with an error.
                record.info.error = f"a training failed: {failed.reason}"
                record.save_info()
                raise SearchFailed(f"{folder}: {record.info.error} Retrain again to retry it.")
            yield Retraining(plan, record, backend)
    folder.delete()


def _check_alike(spec: Spec, plan: Plan) -> None:
    questions = len(plan.data.train)
    spec.audit(questions)
    if spec.length().total_examples(questions) != plan.rungs[-1]:
        raise InputError(
            "the leaders' batch sizes differ, so a length in steps would give them different "
            "amounts of data. Give it in examples or epochs."
        )


def _pick_up(record: RunRecord) -> None:
    """Take the progress of an interrupted retraining of the same configs, or clear another away."""
    folder = record.folder
    if folder.has("run.json"):
        before = RunRecord.open(folder.location)
        same = len(before.trials) == len(record.trials) and all(
            TrialConfig.from_flat(ours.config).was_stored_as(theirs.config)
            for ours, theirs in zip(record.trials, before.trials, strict=True)
        )
        if same and before.info.data == record.info.data and _prints(before) == _prints(record):
            record.info.seconds, record.info.error = before.info.seconds, before.info.error
            record.info.rungs = before.info.rungs
            for ours, theirs in zip(record.trials, before.trials, strict=True):
                ours.take(theirs)
                if ours.state == "completed" and not checkpoints.has_whole(
                    record.checkpoints(ours)
                ):
                    ours.interrupt()
            return
    for name in folder.names():
        (folder / name).delete()
    for trial in record.trials:
        record.save_trial(trial)


def _prints(record: RunRecord) -> dict[str, str]:
    return {role: value for role, value in record.info.fingerprints.items() if role != "test"}
