"""The steps of a retraining: train, select and average by validation, refit, then score on test."""

import json
from dataclasses import replace
from typing import Any

from cluster.logs import get_logger
from cluster.ray_runtime import jobs_api
from cluster.ray_runtime.connection import is_jobs_address
from cluster.run.record import RunRecord
from cluster.run.resume.overrides import stored_spec
from cluster.run.time_budget import TimeBudget, forget_budget
from cluster.search.limits import affects_cost
from cluster.search.observer import Observer
from cluster.workflows import submission
from cluster.workflows.retraining import averaging, length, timed
from cluster.workflows.retraining.candidates import (
    Candidate,
    candidates,
    retraining_changes,
)
from cluster.workflows.retraining.final_scores import score
from cluster.workflows.retraining.options import Options, refuse_with_time
from cluster.workflows.retraining.refit import (
    MIN_LENGTH_SHARE,
    is_worth_refitting,
    only_kept,
    refitted,
)
from cluster.workflows.retraining.rounds import candidates_for, select_length
from cluster.workflows.retraining.saving import better_present_f1, save
from cluster.workflows.retraining.selection import Selection
from cluster.workflows.retraining.trainings import Retrainer, Retraining, retraining
from search_spaces.overrides import Overrides, read_overrides
from trainables.state.config import Length
from trainables.storage import Location

logger = get_logger(__name__)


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
        refuse_with_time(options, overrides)
        searched = replace(searched, retrain=Length())
    changes = retraining_changes(searched, overrides)
    selected = candidates_for(record, options, changes)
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
            selected = candidates_for(record, options, changes)
            saved = _retrain(record, retrainer, selected, changes, options)
            budget.is_done = True
            return saved


def _retrain(
    record: RunRecord,
    retrainer: Retrainer,
    selected: list[Candidate],
    changes: Overrides,
    options: Options,
) -> tuple[Location, dict[str, Any]]:
    trained, selections = select_length(record, retrainer, selected, changes, options)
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
