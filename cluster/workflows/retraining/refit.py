"""Refitting: train the selected configs again on all labels, once validation has done its work."""

from dataclasses import replace

from cluster.errors import SearchFailed
from cluster.logs import get_logger
from cluster.run.trial import Trial
from cluster.spec.plan import Plan
from cluster.workflows.retraining.candidates import Candidate
from cluster.workflows.retraining.selection import Selection
from cluster.workflows.retraining.trainings import Retrainer, Retraining
from qa_models.errors import InputError

logger = get_logger(__name__)

_MIN_SHARE = 0.05  # of the labels: fewer are not worth another training
_FAILED = "The model lacks the validation questions, since a training on all labels failed: %s"


def is_worth_refitting(plan: Plan, selection: Selection) -> bool:
    """Whether validation took a real share of the labels, and the training would reach them all."""
    summary, train = plan.data.summary, selection.winner.spec.single().train
    if not plan.spec.data.is_split:
        return False
    held_out = (summary["validation_counts"] or {}).get("scored", summary["validation_questions"])
    labels = held_out if plan.spec.data.folds else summary["train_questions"] + held_out
    reaches_all = train.total_examples(labels) >= labels * train.windows_per_question
    return reaches_all and held_out >= _MIN_SHARE * labels


def refitted(retrainer: Retrainer, selection: Selection) -> tuple[Retraining, Selection] | None:
    """The selection with each compared training done again on all labels.

    Each gets the validation scores, and so the no-answer threshold, of the training before it.
    Returns None if a training that the saved model needs fails.
    """
    compared = [each for each in selection.needed if each.completed]
    copies = {id(each): _on_all_labels(each) for each in compared}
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


def _on_all_labels(candidate: Candidate) -> Candidate:
    data = candidate.spec.data.model_copy(update={"train_on_validation": True})
    trainings = [
        Trial(number=each.number, state="interrupted", config=each.config)
        for each in candidate.completed
    ]
    return replace(candidate, spec=replace(candidate.spec, data=data), trainings=trainings)
