"""The steps of a retraining: train, select and average by validation, refit, then score on test."""

import json
from dataclasses import dataclass
from typing import Any

from cluster.errors import SearchFailed
from cluster.logs import get_logger
from cluster.ray_runtime import jobs_api
from cluster.ray_runtime.connection import is_jobs_address
from cluster.run.record import RunRecord
from cluster.run.resume.overrides import stored_spec
from cluster.run.trial import Trial
from cluster.search.limits import affects_cost
from cluster.search.observer import Observer
from cluster.workflows import submission
from cluster.workflows.retraining import averaging, length
from cluster.workflows.retraining.candidates import (
    Candidate,
    candidates,
    default_candidate,
    retraining_changes,
)
from cluster.workflows.retraining.final_scores import score
from cluster.workflows.retraining.refit import is_worth_refitting, only_kept, refitted
from cluster.workflows.retraining.saving import better_present_f1, save
from cluster.workflows.retraining.selection import Selection, choose
from cluster.workflows.retraining.trainings import Retrainer, Retraining, retraining
from qa_models.errors import InputError
from search_spaces.errors import SpecError
from search_spaces.overrides import Overrides, read_overrides
from trainables.storage import Location

logger = get_logger(__name__)


@dataclass(frozen=True)
class Options:
    """The flags of `qatune retrain`."""

    top: int
    seeds: int | None
    trial: int | None
    baseline: bool
    refit: bool

    def flags(self) -> list[str]:
        counts = {"top": self.top, "seeds": self.seeds, "trial": self.trial}
        switches = {"baseline": self.baseline, "refit": self.refit}
        flags = [f"--{name}={value}" for name, value in counts.items() if value is not None]
        return flags + [f"--no-{name}" for name, is_on in switches.items() if not is_on]


def retrain(
    run: Location, overrides: Overrides, options: Options, address: str | None, observer: Observer
) -> tuple[Location, dict[str, Any]] | None:
    """Return the model's folder and its result.json, or None if a job was submitted instead."""
    record, overrides = RunRecord.open(run), read_overrides(overrides)
    changes = retraining_changes(stored_spec(record), overrides)
    selected = _candidates(record, options, changes)
    if address and is_jobs_address(address):
        _submit(record, selected, address, options.flags(), overrides)
        return None
    submission.forget_job(record.folder, "retrain")
    with retraining(record, overrides, address, observer) as retrainer:
        trained, selection = _select(record, retrainer, selected, changes, options)
        lengths = []
        if options.trial is None and length.may_be_too_long(record, trained.plan, selection):
            trained, both = _with_searched_length(record, retrainer, selection, changes, options)
            selection, lengths = both[0], list(map(length.length_summary, both)) if both[1:] else []
        if any(affects_cost(key) for key, _ in overrides):
            _warn_over_limits(record, selection)
        averaged = averaging.average_summary(selection)
        trained, selection, documents = _finish(retrainer, trained, selection, options)
        result, summary = documents["result"], trained.plan.data.summary
        result |= {"lengths": lengths, "averaged": averaged, "compute": _compute(record, retrainer)}
        is_refit = trained.plan.spec.data.train_on_validation
        result["refit_questions"] = summary["train_questions"] if is_refit else None
        result["best_f1"] = None
        if options.trial is None:
            result["best_f1"] = better_present_f1(record, result, summary["validation_questions"])
        return save(record, trained, selection, documents), result


def _candidates(record: RunRecord, options: Options, changes: Overrides) -> list[Candidate]:
    others = _averageable(record, options, changes)
    return candidates(record, options.top, options.seeds, changes, options.trial, others)


def _averageable(record: RunRecord, options: Options, changes: Overrides) -> list[Trial]:
    """Weights are averaged only where the search has done the trainings as they are wanted."""
    is_plain = (options.top, options.seeds, options.trial) == (1, None, None)
    is_as_searched = all(key == "data.test" for key, _ in read_overrides(changes))
    return averaging.averageable(record) if is_plain and is_as_searched else []


def _select(
    record: RunRecord,
    retrainer: Retrainer,
    selected: list[Candidate],
    changes: Overrides,
    options: Options,
) -> tuple[Retraining, Selection]:
    """Train the candidates and choose one. A spec with no reference gets the default config too."""
    default = _default(record, selected, changes) if options.baseline else None
    added = [default] if default and default.trial is None else []
    if added and not retrainer.trainings:
        logger.info(
            f"One more training is added: {added[0].spec.single().model.name} with qatune's "
            "defaults for what was searched, to show what the search has gained. "
            "--no-baseline (in Python, baseline=False) leaves it out."
        )
    trained = retrainer.train(selected + added)
    selection = choose(record, selected, default, options.trial is not None)
    by_trial = {each.trial: each for each in selected if each.completed}
    numbers = [trial.number for trial in _averageable(record, options, changes)]
    others = [by_trial[n] for n in numbers if n in by_trial and selection.winner is selected[0]]
    return trained, averaging.with_average(record, trained, selection, others)


def _with_searched_length(
    record: RunRecord,
    retrainer: Retrainer,
    longer: Selection,
    changes: Overrides,
    options: Options,
) -> tuple[Retraining, list[Selection]]:
    """Select again at the search's length. Returns the selections that succeeded, best first."""
    logger.info("It scores lower than in the search, so the search's length is tried too.")
    try:
        changes = length.without_length(changes)
        selected = _candidates(record, options, changes)
        trained, shorter = _select(record, retrainer, selected, changes, options)
    except (InputError, SearchFailed, SpecError) as error:
        logger.warning(f"The longer training is kept, since the other is not possible: {error}")
        return retrainer.train(longer.needed), [longer]
    return trained, sorted([longer, shorter], key=lambda each: -length.quality(record, each))


def _finish(
    retrainer: Retrainer, trained: Retraining, selection: Selection, options: Options
) -> tuple[Retraining, Selection, dict[str, Any]]:
    """Refit if that is wanted. Returns what to save, and the documents with its scores."""
    test_set, baseline = trained.plan.test_set(), options.baseline
    refits = options.refit and is_worth_refitting(trained.plan, selection)
    if refits and test_set and test_set.questions:  # the baselines get all labels too, to be fair
        final = refitted(retrainer, selection) or (retrainer.train(selection.needed), selection)
        trained, selection, refits = *final, False
    documents = score(trained, selection.as_saved(), test_set, baseline)
    if refits:
        trained, selection = refitted(retrainer, only_kept(selection)) or (trained, selection)
        documents["result"] |= selection.as_saved().kept.summary()
    return trained, selection.as_saved(), documents


def _default(record: RunRecord, selected: list[Candidate], changes: Overrides) -> Candidate | None:
    if any(each.reference for each in selected):
        return None
    try:
        default = default_candidate(record, selected, changes)
        default.spec.audit(record.info.data["train_questions"])
    except SpecError as error:
        logger.warning(f"The winner cannot be compared with {error} Name a search.reference.")
        return None
    return default


def _warn_over_limits(run: RunRecord, selection: Selection) -> None:
    for name, limit in stored_spec(run).search.limits:
        if limit and (value := getattr(selection.kept, name) or 0) > limit:
            logger.warning(
                f"With --set, the model is over search.limits.{name}: "
                f"{round(value, 1):,} against {limit:,}."
            )


def _compute(run: RunRecord, retrainer: Retrainer) -> dict[str, float]:
    """Seconds of training and validating, added up over the trainings."""
    trials = [trial for trial in run.trials if trial.origin is None]
    return {
        "trials": len(trials),
        "search_seconds": sum(trial.seconds for trial in trials),
        "search_wall_seconds": run.info.seconds,
        "retraining_seconds": sum(t.seconds for t in retrainer.trainings.values() if not t.origin),
    }


def _submit(
    record: RunRecord,
    selected: list[Candidate],
    address: str,
    flags: list[str],
    overrides: Overrides,
) -> None:
    submission.refuse_other_data(overrides)
    jobs_api.check_cluster(address)
    submission.refuse_active_job(record.folder)
    spec = stored_spec(record)
    submission.ship_if_local(record, spec)
    readers = spec.readers.union(*(candidate.spec.readers for candidate in selected))
    changes = [f"--set={k}={json.dumps(node.plain())}" for k, node in read_overrides(overrides)]
    jobs_api.send(address, record.folder, readers, "retrain", flags + changes)
