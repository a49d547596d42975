"""Train the candidates, as a run of their own in the search's `retraining` folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from cluster.backends.backend import Backend
from cluster.errors import SearchFailed
from cluster.logs import get_logger
from cluster.run.create import add_plan, new_record
from cluster.run.lease import Lease, driving
from cluster.run.record import RunRecord
from cluster.run.resume.changes import refuse_changed_data
from cluster.run.seen import read_chosen
from cluster.run.trial import Trial
from cluster.run.upgrade.data import upgrade_data
from cluster.search.driver import Driver
from cluster.search.observer import Observer
from cluster.spec.plan import Plan, make_plan, plan_rungs
from cluster.spec.settings import SearchSettings
from cluster.spec.spec import Spec
from cluster.workflows.retraining.cache import restore_cached
from cluster.workflows.retraining.candidates import Candidate
from cluster.workflows.status import CONCLUDED, RETRAINING
from qa_models.errors import InputError
from qa_models.scoring.seen import Seen
from search_spaces.overrides import Overrides, read_overrides
from trainables.worker.jobs import Job

logger = get_logger(__name__)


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
    candidates: list[Candidate],
    overrides: Overrides,
    backend: Backend,
    observer: Observer,
) -> Iterator[Retraining]:
    """Run the trainings that are not cached, then yield. Those that fail stay unfinished.

    The retraining is marked as concluded once the block has ended without error.
    """
    folder, spec = run.folder / RETRAINING, candidates[0].spec
    trainings = [training for each in candidates for training in each.trainings]
    with backend:
        backend.inspect(spec, run.folder)
        plan = _plan(candidates, len(trainings), read_chosen(run, spec.data))
        changed = {key.removeprefix("data.") for key, _ in read_overrides(overrides)}
        warnings = upgrade_data(run.info, plan)
        refuse_changed_data(run, plan, apart_from=changed)
        plan = replace(plan, notes=plan.notes + warnings)
        backend.admit(plan, folder)
        for note in plan.notes:
            logger.warning(note)
        with driving(folder) as lease:
            record = new_record(plan.spec, folder)
            add_plan(record, plan)
            unfinished = restore_cached(record, trainings, run.info)
            record.save_info()
            (folder / CONCLUDED).delete()
            if done := len(trainings) - len(unfinished):
                logger.info(f"An earlier retraining did {done} of {len(trainings)} trainings.")
            trained = Retraining(plan, record, backend)
            _train(trained, unfinished, lease, observer)
            try:
                yield trained
            except SearchFailed as error:
                record.info.error = str(error)
                record.save_info()
                raise
            record.save_info()
            folder.write_json(CONCLUDED, [training.number for training in trainings])


def _plan(candidates: list[Candidate], count: int, chosen: Seen) -> Plan:
    """A plan whose last rung is the longest candidate's length. Shorter ones end at their own."""
    specs = [each.spec for each in candidates]
    lengths = [spec.single().train for spec in specs]
    if len({length.batch_size for length in lengths if length.steps}) > 1:
        raise InputError(
            "the leaders' batch sizes differ, so a length in steps would give them different "
            "amounts of data. Give it in examples or epochs."
        )
    plan = make_plan(_without_pruning(specs[0], count), specs, chosen)
    questions = len(plan.data.train)
    for spec in specs:
        spec.audit(questions)
    longest = max(specs, key=lambda spec: spec.single().train.total_examples(questions))
    return replace(plan, rungs=plan_rungs(_without_pruning(longest, count), questions))


def _without_pruning(spec: Spec, count: int) -> Spec:
    """The spec with a search that trains `count` given trials to the end, and proposes none."""
    return replace(
        spec, search=SearchSettings(trials=count, scheduler="none", keep_checkpoints=count)
    )


def _train(trained: Retraining, waiting: list[Trial], lease: Lease, observer: Observer) -> None:
    """Run the trainings. If a driver gives up after repeated failures, another runs the rest."""
    record = trained.record
    while waiting:
        attempts = {training.number: len(training.spells) for training in waiting}
        record.trials = list(waiting)
        plan = replace(trained.plan, spec=_without_pruning(trained.plan.spec, len(waiting)))
        with suppress(SearchFailed):  # each training has its own cause, which the result gives
            trained.backend.drive(Driver(plan, record, lease, observer))
        remaining = [
            each
            for each in waiting
            if each.state == "interrupted"
            and (each.cause is None or len(each.spells) == attempts[each.number])
        ]
        if len(remaining) == len(waiting):  # no training caused the failure
            raise SearchFailed(f"{record.folder}: {record.info.error}")
        waiting = remaining
    record.info.error = ""
