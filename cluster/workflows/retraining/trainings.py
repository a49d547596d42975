"""Train the candidates, as a run of their own in the search's `retraining` folder."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from time import time

from cluster.backends.backend import Backend
from cluster.errors import SearchFailed
from cluster.logs import get_logger
from cluster.run.create import add_plan, new_record
from cluster.run.lease import Lease, driving
from cluster.run.record import RunRecord
from cluster.run.resume.changes import refuse_changed_data
from cluster.run.seen import read_chosen
from cluster.run.time_budget import TimeBudget
from cluster.run.trial import Trial
from cluster.run.upgrade.data import upgrade_data
from cluster.search.driver import Driver
from cluster.search.observer import Observer
from cluster.spec.plan import Plan, make_plan, plan_rungs
from cluster.spec.settings import SearchSettings
from cluster.workflows.retraining.backend import choose_backend
from cluster.workflows.retraining.cache import restore_cached
from cluster.workflows.retraining.candidates import Candidate
from cluster.workflows.retraining.selection import AveragedTraining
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
        others = training.others if isinstance(training, AveragedTraining) else []
        own, *rest = (str(self.record.trial_folder(each)) for each in (training, *others))
        return job.model_copy(update={"folder": own, "averaged_with": rest})


class Retrainer:
    """Trains candidates in one or more rounds. Use it through `retraining`."""

    def __init__(
        self,
        run: RunRecord,
        overrides: Overrides,
        address: str | None,
        observer: Observer,
        stack: ExitStack,
    ) -> None:
        self._run, self._address, self._observer, self._stack = run, address, observer, stack
        self._changed = {key.removeprefix("data.") for key, _ in read_overrides(overrides)}
        self._concurrency = run.info.spec["search"]["concurrency"]
        self._backends = stack.enter_context(ExitStack())
        self._lease: Lease | None = None
        self.record: RunRecord | None = None  # of the last round
        self.trainings: dict[int, Trial] = {}  # of all rounds, by number
        self.budget: TimeBudget | None = None  # which shortens a training that would overrun it

    def hold(self) -> Lease:
        """Take the retraining's lease, unless this has it already."""
        if not self._lease:
            self._lease = self._stack.enter_context(driving(self._run.folder / RETRAINING))
        return self._lease

    @property
    def seconds_to_train(self) -> float:
        budget = self.budget
        return budget.left - budget.final.closing_seconds if budget and budget.final else math.inf

    def train(self, candidates: list[Candidate]) -> Retraining:
        """Run the trainings that are not cached. Those that fail stay unfinished.

        A back end serves one set of data, so each round has its own, which lasts until the next.
        """
        run, folder = self._run, self._run.folder / RETRAINING
        trainings = [training for each in candidates for training in each.trainings]
        self._backends.close()
        backend = self._backends.enter_context(choose_backend(self._address, run, candidates))
        backend.inspect(candidates[0].spec, run.folder)
        chosen = read_chosen(run, candidates[0].spec.data)
        plan = _plan(candidates, len(trainings), self._concurrency, chosen)
        warnings = upgrade_data(run.info, plan)
        refuse_changed_data(run, plan, apart_from=self._changed)
        plan = replace(plan, notes=plan.notes + warnings)
        backend.admit(plan, folder)
        if self.budget:  # early rungs would only take time
            plan = replace(plan, rungs=plan.rungs[-1:], deadline=time() + self.seconds_to_train)
        if not self.record and not (self.budget and self.budget.command == "fit"):
            for note in plan.notes:
                logger.warning(note)
        lease = self.hold()
        record = new_record(plan.spec, folder)
        add_plan(record, plan)
        unfinished = restore_cached(record, trainings, run, self.budget.id if self.budget else "")
        record.save_info()
        (folder / CONCLUDED).delete()
        if done := len(trainings) - len(unfinished):
            logger.info(
                f"The search or an earlier retraining did {done} of {len(trainings)} trainings."
            )
        self.record, trained = record, Retraining(plan, record, backend)
        _train(trained, unfinished, lease, self._observer)
        self.trainings |= {training.number: training for training in trainings}
        return trained


@contextmanager
def retraining(
    run: RunRecord, overrides: Overrides, address: str | None, observer: Observer
) -> Iterator[Retrainer]:
    """The retraining is marked as concluded once the block has ended without error."""
    with ExitStack() as stack:
        retrainer = Retrainer(run, overrides, address, observer, stack)
        try:
            yield retrainer
        except SearchFailed as error:
            if retrainer.record:
                retrainer.record.info.error = str(error)
                retrainer.record.save_info()
            raise
        if record := retrainer.record:
            record.save_info()
            record.folder.write_json(CONCLUDED, list(retrainer.trainings))


def _plan(candidates: list[Candidate], count: int, concurrency: int | None, chosen: Seen) -> Plan:
    """A plan whose last rung is the longest candidate's length. Shorter ones end at their own."""
    specs = [each.spec for each in candidates]
    lengths = [spec.single().train for spec in specs]
    if len({length.batch_size for length in lengths if length.steps}) > 1:
        raise InputError(
            "the leaders' batch sizes differ, so a length in steps would give them different "
            "amounts of data. Give it in examples or epochs."
        )
    # It trains the given trials to the end, and proposes none.
    search = SearchSettings(
        trials=count, scheduler="none", keep_checkpoints=count, concurrency=concurrency
    )
    plan = make_plan(replace(specs[0], search=search), specs, chosen)
    questions = len(plan.data.train)
    for spec in specs:
        spec.audit(questions)
    longest = max(specs, key=lambda spec: spec.single().train.total_examples(questions))
    return replace(plan, rungs=plan_rungs(replace(longest, search=search), questions))


def _train(trained: Retraining, waiting: list[Trial], lease: Lease, observer: Observer) -> None:
    """Run the trainings. If a driver gives up after repeated failures, another runs the rest."""
    record = trained.record
    while waiting:
        attempts = {training.number: len(training.spells) for training in waiting}
        record.trials = list(waiting)
        search = trained.plan.spec.search.model_copy(update={"trials": len(waiting)})
        plan = replace(trained.plan, spec=replace(trained.plan.spec, search=search))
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
