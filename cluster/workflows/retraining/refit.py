"""Refitting: train the selected configs again on all labels, once validation has done its work."""

from dataclasses import replace

from cluster.errors import SearchFailed
from cluster.logs import get_logger
from cluster.run.trial import Trial
from cluster.spec.plan import Plan
from cluster.spec.spec import load_spec
from cluster.workflows.retraining.candidates import Candidate
from cluster.workflows.retraining.selection import Selection
from cluster.workflows.retraining.trainings import Retrainer, Retraining
from qa_models.errors import InputError
from search_spaces.overrides import Overrides

logger = get_logger(__name__)

_MIN_SHARE = 0.05  # of the labels: fewer are not worth another training
# A refit that a deadline cuts to less than this share of the training before it would be worse.
MIN_LENGTH_SHARE = 0.8
_FAILED = "The model lacks the validation questions, since a training on all labels failed: %s"


def label_count(plan: Plan) -> int:
    """The number of questions that a refit trains on."""
    summary = plan.data.summary
    held_out = (summary["validation_counts"] or {}).get("scored", summary["validation_questions"])
    if plan.spec.data.folds:
        return held_out
    return summary["train_questions"] + held_out * plan.spec.data.is_split


def held_out_share_matters(plan: Plan) -> bool:
    held_out = label_count(plan) - plan.data.summary["train_questions"]
    return held_out >= _MIN_SHARE * label_count(plan) or bool(plan.spec.data.folds)


def is_worth_refitting(plan: Plan, selection: Selection) -> bool:
    """Whether validation took a real share of the labels, and the training would reach them all."""
    train, labels = selection.winner.spec.single().train, label_count(plan)
    planned, trained = train.total_examples(len(plan.data.train)), selection.kept.examples
    length = train.total_examples(labels) if trained >= planned else trained  # if a deadline cut it
    reaches_all = length >= labels * train.windows_per_question
    return bool(plan.spec.data.folds) or (reaches_all and held_out_share_matters(plan))


def refitted(
    retrainer: Retrainer, selection: Selection, changes: Overrides = ()
) -> tuple[Retraining, Selection] | None:
    """The selection with each training that it needs done again on all labels, with `changes`.

    Each gets the validation scores, and so the no-answer threshold, of the training before it.
    Returns None if a training that the saved model needs fails.
    """
    compared = [each for each in selection.needed if each.completed]
    copies = {id(each): _on_all_labels(each, changes) for each in compared}
    logger.info(
        "The final training uses every label, those of validation too. "
        "--no-refit (in Python, refit=False) keeps them out."
    )
    winner = copies[id(selection.winner)]
    kept = winner.trainings[selection.winner.completed.index(selection.kept)]
    try:
        trained = retrainer.train(list(copies.values()))
    except (InputError, SearchFailed) as error:
        logger.warning(_FAILED, error)
        return None
    for each in compared:
        for before, after in zip(each.completed, copies[id(each)].trainings, strict=True):
            if after.state == "completed":
                after.evaluations = before.evaluations
                trained.record.save_trial(after)
    average = selection.average
    others = [copies[id(each)] for each in average.others] if average else []
    parts = (kept, *(each.trainings[0] for each in others))
    if failed := next((each for each in parts if each.state != "completed"), None):
        logger.warning(_FAILED, failed.reason)
        return None
    if min(each.examples for each in parts) < MIN_LENGTH_SHARE * selection.kept.examples:
        logger.warning(_FAILED, "The time ran out.")
        return None
    rivals, baselines = (
        {role: copies.get(id(each), each) for role, each in by_role.items()}
        for by_role in (selection.rivals, selection.baselines)
    )
    rivals = {role: each for role, each in rivals.items() if each.completed}
    average = average and replace(average, others=others)
    return trained, Selection(selection.ranked, winner, kept, rivals, baselines, average)


def only_kept(selection: Selection) -> Selection:
    """The selection without any training but those of the saved model."""
    winner = replace(selection.winner, trainings=[selection.kept])
    return replace(selection, winner=winner, rivals={}, baselines={})


def _on_all_labels(candidate: Candidate, changes: Overrides) -> Candidate:
    spec = load_spec(candidate.spec.plain(), changes) if changes else candidate.spec
    data = spec.data.model_copy(update={"train_on_validation": True})
    seeds = {each.number: {"train.seed": each.config["train.seed"]} for each in candidate.completed}
    config = spec.single().flat()
    trainings = [Trial(number=n, state="interrupted", config=config | seeds[n]) for n in seeds]
    return replace(candidate, spec=replace(spec, data=data), trainings=trainings)
