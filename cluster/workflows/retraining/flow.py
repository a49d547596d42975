"""The steps of a retraining: train, select and average by validation, refit, then score on test."""

import json
from dataclasses import dataclass, replace
from typing import Any

from cluster.errors import SearchFailed
from cluster.logs import get_logger
from cluster.ray_runtime import jobs_api
from cluster.ray_runtime.connection import is_jobs_address
from cluster.run.record import RunRecord
from cluster.run.resume.overrides import stored_spec
from cluster.run.time_budget import FinalTraining, TimeBudget, forget_budget
from cluster.run.trial import Trial
from cluster.search.limits import affects_cost
from cluster.search.observer import Observer
from cluster.workflows import submission
from cluster.workflows.retraining import averaging, length, timed
from cluster.workflows.retraining.candidates import (
    Candidate,
    candidates,
    default_candidate,
    retraining_changes,
)
from cluster.workflows.retraining.final_scores import score
from cluster.workflows.retraining.refit import (
    MIN_LENGTH_SHARE,
    is_worth_refitting,
    only_kept,
    refitted,
)
from cluster.workflows.retraining.saving import better_present_f1, save
from cluster.workflows.retraining.selection import Selection, choose
from cluster.workflows.retraining.trainings import Retrainer, Retraining, retraining
from qa_models.errors import InputError
from search_spaces.errors import SpecError
from search_spaces.overrides import Overrides, read_overrides
from trainables.state.config import LENGTHS, Length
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
    final: FinalTraining | None = None  # under a time budget
    sets: tuple[str, ...] = ()  # as `--set` takes them

    @property
    def repeated(self) -> list[str]:
        """The flags that a further retraining needs to build on this one."""
        trial = [] if self.trial is None else [f"--trial={self.trial}"]
        return trial + ["--no-refit"] * (not self.refit) + [f"--set={each}" for each in self.sets]

    def flags(self) -> list[str]:
        counts = {"top": self.top, "seeds": self.seeds, "trial": self.trial}
        switches = {"baseline": self.baseline, "refit": self.refit}
        flags = [f"--{name}={value}" for name, value in counts.items() if value is not None]
        return flags + [f"--no-{name}" for name, is_on in switches.items() if not is_on]


def retrain(
    run: Location,
    overrides: Overrides,
    options: Options,
    address: str | None,
    observer: Observer,
    budget: TimeBudget | None = None,
) -> tuple[Location, dict[str, Any]] | None:
    """Return the model's folder and its result.json, or None if a job was submitted instead."""
    record, overrides = RunRecord.open(run), read_overrides(overrides)
    options = replace(options, sets=tuple(f"{k}={json.dumps(v.plain())}" for k, v in overrides))
    searched = stored_spec(record)
    if budget:
        _refuse_with_time(options, overrides)
        searched = replace(searched, retrain=Length())
    changes = retraining_changes(searched, overrides)
    selected = _candidates(record, options, changes)
    if address and is_jobs_address(address):
        flags = options.flags() + ([f"--time={budget.seconds:f}"] if budget else [])
        flags += [f"--set={each}" for each in options.sets]
        _submit(record, selected, address, flags, overrides)
        return None
    submission.forget_job(record.folder, "retrain")
    with retraining(record, overrides, address, observer) as retrainer:
        if not budget:
            saved = _retrain(record, retrainer, selected, changes, options)
            forget_budget(record.folder)  # an interrupted `fit` has its model now
            return saved
        retrainer.hold()
        retrainer.budget = budget
        with budget.kept_in(record.folder):
            if not budget.final:
                number = options.trial
                number = timed.best_for_time(record, budget).number if number is None else number
                chosen = candidates(record, 1, None, changes, number)[0]
                budget.final = timed.plan_final_training(
                    record, chosen, budget, address, options.refit
                )
                logger.info(budget.decisions[-1])
            options = replace(options, baseline=False, final=budget.final)
            selected = _candidates(record, options, changes)
            saved = _retrain(record, retrainer, selected, changes, options)
            budget.is_done = True
            return saved


def _refuse_with_time(options: Options, overrides: Overrides) -> None:
    if options.top != 1 or options.seeds is not None:
        raise InputError("--time trains one model, so it takes neither --top nor --seeds.")
    for key, node in read_overrides(overrides):
        if key.partition(".")[0] == "retrain" or key.removeprefix("train.") in LENGTHS:
            raise node.place.error("--time sets the length. Give one of the two.")


def _retrain(
    record: RunRecord,
    retrainer: Retrainer,
    selected: list[Candidate],
    changes: Overrides,
    options: Options,
) -> tuple[Location, dict[str, Any]]:
    trained, selections = _select_length(record, retrainer, selected, changes, options)
    selection = selections[0]
    lengths = list(map(length.length_summary, selections)) if selections[1:] else []
    if any(affects_cost(key) for key, _ in read_overrides(changes)):
        _warn_over_limits(record, selection)
    averaged = averaging.average_summary(selection)
    trained, selection, documents = _finish(retrainer, trained, selection, changes, options)
    result, summary = documents["result"], trained.plan.data.summary
    result |= {"lengths": lengths, "averaged": averaged, "compute": _compute(record, retrainer)}
    is_refit = trained.plan.spec.data.train_on_validation
    result["refit_questions"] = summary["train_questions"] if is_refit else None
    result |= {"train_questions": summary["train_questions"], "config": selection.kept.config}
    result["flags"] = options.repeated
    result["decisions"] = retrainer.budget.decisions if retrainer.budget else []
    result["best_f1"] = None
    if options.trial is None:
        result["best_f1"] = better_present_f1(record, result, summary["validation_questions"])
    return save(record, trained, selection, documents), result


def _candidates(record: RunRecord, options: Options, changes: Overrides) -> list[Candidate]:
    others, final = _averageable(record, options, changes), options.final
    if not final:
        return candidates(record, options.top, options.seeds, changes, options.trial, others)
    if final.validates:  # it is one training, so not on folds
        carried = final.overrides() | {"data.folds": None}
        changes = [*read_overrides(carried), *read_overrides(changes)]
    # There is no time to train a reference only to compare with it.
    wanted = {final.trial, *(trial.number for trial in others)}
    found = candidates(record, 1, None, changes, final.trial, others)
    return [replace(each, reference=False) for each in found if each.trial in wanted]


def _averageable(record: RunRecord, options: Options, changes: Overrides) -> list[Trial]:
    """Weights are averaged only where the search has done the trainings as they are wanted."""
    is_plain = (options.top, options.seeds, options.trial) == (1, None, None)
    is_as_searched = all(key == "data.test" for key, _ in read_overrides(changes))
    found = averaging.averageable(record) if is_plain and is_as_searched else []
    if final := options.final:
        is_winner = (winner := record.winner()) and winner.number == final.trial
        return found[: final.max_averaged - 1] if is_winner and not final.examples else []
    return found


def _select_length(
    record: RunRecord,
    retrainer: Retrainer,
    selected: list[Candidate],
    changes: Overrides,
    options: Options,
) -> tuple[Retraining, list[Selection]]:
    """Select at the length that is asked for and, if that does worse, at the search's too.

    Returns the selections that succeeded, best first.
    """
    final, winner = options.final, record.winner()
    if final and winner and options.trial is None:
        final = final.model_copy(update={"trial": winner.number})
    as_searched = replace(options, final=final and final.as_searched())
    try:
        trained, longer = _select(record, retrainer, selected, changes, options)
    except SearchFailed as error:
        if not (final and final.validates):
            raise
        logger.warning(f"The search's own training is taken, since the longer one failed: {error}")
        selected = _candidates(record, as_searched, changes)
        trained, shorter = _select(record, retrainer, selected, changes, as_searched)
        return trained, [shorter]
    if options.trial is not None or not length.may_be_too_long(record, trained.plan, longer):
        return trained, [longer]
    logger.info("It scores lower than in the search, so the search's length is tried too.")
    try:
        changes = length.without_length(changes)
        selected = _candidates(record, as_searched, changes)
        trained, shorter = _select(record, retrainer, selected, changes, as_searched)
    except (InputError, SearchFailed, SpecError) as error:
        logger.warning(f"The longer training is kept, since the other is not possible: {error}")
        return retrainer.train(longer.needed), [longer]
    return trained, sorted([longer, shorter], key=lambda each: -length.quality(record, each))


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


def _finish(
    retrainer: Retrainer,
    trained: Retraining,
    selection: Selection,
    changes: Overrides,
    options: Options,
) -> tuple[Retraining, Selection, dict[str, Any]]:
    """Refit if that is wanted. Returns what to save, and the documents with its scores."""
    final, carried = options.final, []
    refits = options.refit and is_worth_refitting(trained.plan, selection)
    if final and not final.validates:
        refits = refits or bool(final.examples)
        carried = [*read_overrides(final.overrides()), *read_overrides(changes)]
    needed = MIN_LENGTH_SHARE * selection.kept.train_seconds / trained.plan.data.folds
    is_resumed = retrainer.budget and retrainer.budget.is_refitting
    if refits and not is_resumed and retrainer.seconds_to_train < needed:
        logger.warning("The model lacks the validation questions, since no time is left to refit.")
        refits = False
    if refits and retrainer.budget:
        retrainer.budget.is_refitting = True
    if refits and trained.plan.test_questions:  # the baselines get all labels too, to be fair
        done = refitted(retrainer, selection, carried)
        trained, selection = done or (retrainer.train(selection.needed), selection)
        refits = False
    documents = score(trained, selection.as_saved(), options.baseline)
    if refits:
        done = refitted(retrainer, only_kept(selection), carried)
        trained, selection = done or (trained, selection)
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
    jobs_api.send(address, record.folder, readers, "retrain", flags)
