"""Refitting: train the selected configs again on all labels, once validation has done its work."""

from dataclasses import replace

from cluster.logs import get_logger
from cluster.run.trial import Trial
from cluster.spec.plan import Plan
from cluster.workflows.retraining.candidates import Candidate
from cluster.workflows.retraining.selection import Selection
from cluster.workflows.retraining.trainings import Retrainer, Retraining

logger = get_logger(__name__)

_MIN_SHARE = 0.05  # of the labels: fewer are not worth another training


def is_worth_refitting(plan: Plan, selection: Selection) -> bool:
    """Whether validation took a real share of the labels, and the model has used all the others."""
    summary, train = plan.data.summary, selection.winner.spec.single().train
    if isinstance(plan.spec.data.validation, str):
        return False
    trained = summary["train_questions"]
    held_out = (summary["validation_counts"] or {}).get("scored", summary["validation_questions"])
    has_used_all = train.total_examples(trained) >= trained * train.windows_per_question
    return has_used_all and held_out >= _MIN_SHARE * (held_out + trained)


def refitted(retrainer: Retrainer, selection: Selection) -> tuple[Retraining, Selection] | None:
    """The selection with each compared training done again on all labels; None if one fails.

    Each keeps the validation scores, and so the no-answer threshold, of the training before it.
    """
    compared = [each for each in selection.compared if each.completed]
    copies = {id(each): _on_all_labels(each) for each in compared}
    logger.info(
        "The final training uses every label, those of validation too. "
        "--no-refit (in Python, refit=False) keeps them out."
    )
    trained, kept = retrainer.train(list(copies.values())), selection.kept
    for each in compared:
        for before, after in zip(each.completed, copies[id(each)].trainings, strict=True):
            if after.state != "completed":
                logger.warning(
                    "The model is trained without the validation questions, since a training on "
                    f"all labels did not finish: {after.reason}"
                )
                return None
            after.evaluations = before.evaluations
            kept = after if before is selection.kept else kept

    def swapped(by_role: dict[str, Candidate]) -> dict[str, Candidate]:
        return {role: copies.get(id(each), each) for role, each in by_role.items()}

    rivals, baselines = swapped(selection.rivals), swapped(selection.baselines)
    return trained, Selection(
        selection.ranked, copies[id(selection.winner)], kept, rivals, baselines
    )


def only_kept(selection: Selection) -> Selection:
    """The selection without any training but that of the saved model."""
    winner = replace(selection.winner, trainings=[selection.kept])
    return Selection(selection.ranked, winner, selection.kept, {}, {})


def _on_all_labels(candidate: Candidate) -> Candidate:
    data = candidate.spec.data.model_copy(update={"train_on_validation": True})
    trainings = [
        Trial(number=each.number, state="interrupted", config=each.config)
        for each in candidate.completed
    ]
    return replace(candidate, spec=replace(candidate.spec, data=data), trainings=trainings)
