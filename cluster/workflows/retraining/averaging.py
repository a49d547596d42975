"""Average the weights of trials that began from one model, as long as validation improves.

This is the greedy soup of Wortsman et al. (2022), "Model soups". It answers as fast as one trial.
"""

from dataclasses import replace
from typing import Any

from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.search.limits import shape
from cluster.workflows.retraining.cache import finished_in_search
from cluster.workflows.retraining.candidates import Candidate
from cluster.workflows.retraining.selection import Average, Selection
from cluster.workflows.retraining.trainings import Retraining
from qa_models.dataset.prepared import PreparedData
from qa_models.inference.answers import (
    Prediction,
    apply_threshold,
    choose_threshold,
    median_threshold,
    summarise,
)
from trainables.state.config import TrialConfig
from trainables.state.progress import Evaluation
from trainables.worker.scoring import validation_answers

MAX_AVERAGED = 3  # each further trial costs a validation and, if it is taken, a training in a refit


def averageable(run: RunRecord) -> list[Trial]:
    """The best complete trials that have the winner's base model and shape, and a checkpoint."""
    winner = run.winner()
    if not winner or not (config := TrialConfig.from_flat(winner.config)).start:
        return []
    others = [
        trial
        for trial in run.trials
        if trial is not winner
        and trial.state == "completed"
        and shape(TrialConfig.from_flat(trial.config)) == shape(config)
        and finished_in_search(run, trial)
    ]
    others.sort(key=lambda trial: -run.info.objective.quality_and_loss(trial.evaluations[-1]))
    return others[: MAX_AVERAGED - 1]


def with_average(
    run: RunRecord, trained: Retraining, selection: Selection, others: list[Candidate]
) -> Selection:
    """Add each of `others` in turn, if the mean then validates better by its score and its loss."""
    best, merit = Average([], selection.kept.evaluations[-1]), run.info.objective.quality_and_loss
    for candidate in others:
        tried = replace(best, others=[*best.others, candidate])
        scores = _validate(trained, replace(selection, average=tried).as_saved().kept)
        if merit(scores) > merit(best.scores):
            best = replace(tried, scores=scores)
    return replace(selection, average=best) if best.others else selection


def _validate(trained: Retraining, training: Trial) -> Evaluation:
    """As a trial is validated: each fold with a threshold of its own."""
    data, answers, thresholds = trained.plan.data, list[Prediction](), []
    (found,) = trained.backend.map(validation_answers, trained.plan, [trained.job(training)])
    for fold in range(data.folds):
        questions = PreparedData(data.folder, fold=fold).validation_questions
        own = found[len(answers) : len(answers) + len(questions)]
        thresholds.append(choose_threshold(questions, own))
        answers += apply_threshold(own, thresholds[-1])
    scores = summarise(data.validation_of_all_folds(), answers)
    threshold = {"threshold": median_threshold(thresholds)}
    return training.evaluations[-1].model_copy(update=scores | threshold)


def average_summary(selection: Selection) -> dict[str, Any] | None:
    """The result's `averaged`."""
    if not selection.average:
        return None
    trials = [each.trial for each in (selection.winner, *selection.average.others)]
    return {"trials": trials, "winner_alone": selection.kept.evaluations[-1].scores()}
