"""Training a run's leaders again. The trainings are a small run of their own, inside the run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import fmean

from cluster import searching
from cluster.changes import refuse_changed_data
from cluster.driver import Driver
from cluster.errors import SearchFailed
from cluster.lease import driving
from cluster.observer import Observer
from cluster.plan import Plan, make_plan
from cluster.record import RunRecord, Trial
from cluster.settings import SearchSettings
from cluster.sites import Site
from cluster.spec import Spec, load_spec, single_spec
from cluster.status import RETRAINING
from qa_models.errors import InputError
from search_spaces.overrides import Overrides, read_overrides
from trainables import checkpoints
from trainables.config import TrialConfig
from trainables.jobs import Job


@dataclass(frozen=True)
class Candidate:
    """A trial of the search, and its trainings: one for each seed."""

    trial: int
    spec: Spec
    trainings: list[Trial]
    leader: bool  # among the top; otherwise it is here only as the reference
    reference: bool

    @property
    def completed(self) -> list[Trial]:
        return [each for each in self.trainings if each.state == "completed"]

    def merit(self, metric: str) -> tuple[int, float]:
        """Sorts best first. A config that broke on some seed ranks below one that never did."""
        scores = [getattr(each.evaluations[-1], metric) for each in self.completed]
        return -len(scores), fmean(scores or [0]) * (1 if metric == "loss" else -1)


def candidates(
    record: RunRecord, top: int, seeds: int | None, overrides: Overrides
) -> list[Candidate]:
    """The `top` trials and the reference. With no `seeds` and one leader, its own seed is kept."""
    for flag, count in (("--top", top), ("--seeds", seeds)):
        if count is not None and count < 1:
            raise InputError(f"{flag} {count}: must be at least 1.")
    if record.winner() is None:
        raise InputError(f"{record.folder}: has no fully trained trial yet. Run `qatune resume`.")
    given = read_overrides(overrides)
    for key, node in given:
        if key.partition(".")[0] == "search":
            raise node.place.error("a retraining searches nothing. Use --top and --seeds.")
    given = [(re.sub(r"^retrain\.", "train.", key), node) for key, node in given]
    searched = searching.stored_spec(record)
    leaders = [t for t in record.info.ranked(record.trials) if t.evaluations and not t.broken][:top]
    references = [t for t in record.trials if searched.search.reference and t.listed == 0]
    length = {f"train.{key}": value for key, value in searched.retrain if value is not None}
    changes = [*read_overrides(length), *given]
    fresh = seeds is not None or top > 1
    used = max(trial.config["train.seed"] for trial in record.trials)

    found: list[Candidate] = []
    for trial in leaders + [t for t in references if t not in leaders]:
        config = TrialConfig.from_flat(trial.config)
        exported = single_spec(searched.name, searched.data, config, searched.resources)
        spec = load_spec(exported, changes, f"{record.folder}, trial {trial.number}")
        flat = spec.single().flat()
        first = max(used, flat["train.seed"]) + 1 if fresh else flat["train.seed"]
        count = seeds or 1
        trainings = [
            Trial(
                number=len(found) * count + n,
                state="interrupted",
                config=flat | {"train.seed": first + n},
            )
            for n in range(count)
        ]
        found.append(
            Candidate(trial.number, spec, trainings, trial in leaders, trial in references)
        )
    return found


@dataclass(frozen=True)
class Retraining:
    plan: Plan
    record: RunRecord
    site: Site
    candidates: list[Candidate]

    def job(self, training: Trial) -> Job:
        job = self.plan.job(training.config, self.site.data(self.plan))
        return job.model_copy(update={"folder": str(self.record.trial_folder(training))})


@contextmanager
def retraining(
    run: RunRecord, entrants: list[Candidate], overrides: Overrides, site: Site, observer: Observer
) -> Iterator[Retraining]:
    """Train, or go on training. The checkpoints last until the block has ended without error."""
    folder, spec = run.folder / RETRAINING, entrants[0].spec
    trainings = [training for each in entrants for training in each.trainings]
    count = len(trainings)
    search = SearchSettings(trials=count, scheduler="none", keep_checkpoints=count)
    with site:
        site.inspect(spec, run.folder, observer)
        plan = make_plan(replace(spec, search=search), [each.spec for each in entrants])
        changed = {key.removeprefix("data.") for key, _ in read_overrides(overrides)}
        refuse_changed_data(run, plan, apart_from=changed)
        for each in entrants:
            _check_alike(each.spec, plan)
        site.admit(plan, folder)
        for note in plan.notes:
            observer.noted(note)
        with driving(folder) as lease:
            record = searching.new_record(plan.spec, folder)
            searching.add_plan(record, plan)
            record.trials += trainings
            _pick_up(record)
            site.drive(Driver(plan, record, lease, observer))
            for failed in (trial for trial in record.trials if trial.state == "failed"):
                record.info.error = f"a training failed: {failed.reason}"  # so that it is retried
                record.save_info()
                raise SearchFailed(f"{folder}: {record.info.error} Retrain again to retry it.")
            yield Retraining(plan, record, site, entrants)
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
                for name, value in theirs:
                    setattr(ours, name, value)
                if ours.state == "completed" and not checkpoints.has_whole(
                    record.checkpoints(ours)
                ):
                    ours.state = "interrupted"
            return
    for name in folder.names():
        (folder / name).delete()
    for trial in record.trials:
        record.save_trial(trial)


def _prints(record: RunRecord) -> dict[str, str]:
    return {role: value for role, value in record.info.fingerprints.items() if role != "test"}
