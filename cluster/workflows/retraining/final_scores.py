"""Score the winner, the runner-up and the baselines on test data, after the selection."""

from statistics import fmean, stdev
from typing import Any

import numpy as np

from cluster.workflows.retraining import bootstrap
from cluster.workflows.retraining.breakdown import breakdown
from cluster.workflows.retraining.candidates import Candidate
from cluster.workflows.retraining.selection import Selection
from cluster.workflows.retraining.trainings import Retraining
from cluster.workflows.untuned import tokenised, untuned_config, untuned_predictions
from qa_models.data.examples.questions import Question
from qa_models.inference.answers import Prediction, apply_threshold, by_id, summarise
from qa_models.scoring.metrics import no_answer_scores, rule_of, score_answer
from trainables.state.config import TrialConfig
from trainables.worker.scoring import answers, validation_answers


def score(trained: Retraining, selection: Selection, baseline: bool) -> dict[str, Any]:
    """The model folder's `result` and `breakdown`: on test data if any, or else on validation."""
    plan, backend, winner, kept = trained.plan, trained.backend, selection.winner, selection.kept
    test_set = plan.test_set()
    test = test_set.questions if test_set else []
    questions = test or plan.data.validation_of_all_folds()
    scored = [training for each in selection.compared for training in each.completed]
    jobs = [trained.job(training) for training in scored]
    if test:
        corpora = tokenised(plan, {TrialConfig.from_flat(job.config).start for job in jobs}, test)
        found = backend.map(answers, plan, jobs, corpora, test)
    else:
        found = backend.map(validation_answers, plan, jobs)
    predictions = {  # by id, since an average has the number of one of its parts
        id(training): apply_threshold(each, training.evaluations[-1].threshold)
        for training, each in zip(scored, found, strict=True)
    }
    untuned = None
    if baseline and (config := untuned_config(TrialConfig.from_flat(kept.config), plan.data)):
        (untuned,) = untuned_predictions(plan, backend, [config], questions)

    scores = [summarise(questions, predictions[id(each)]) for each in winner.completed]
    details = kept.summary() | {
        "trial": winner.trial,
        "seed": kept.config["train.seed"],
        "seeds": [each.config["train.seed"] for each in winner.completed],
        "validation": _candidate_summary(winner)["validation"],
        "test": _means(scores) if test else None,
        "validation_digest": plan.data.summary["validation_digest"],
        "validation_rule": plan.data.summary["rule"],
        "test_rule": rule_of(questions) if test else None,
        "scored_on": "test" if test else "validation",
        **plan.question_counts(test_set),
        "by_seed": scores,
        "no_answer": no_answer_scores(questions, by_id(questions, predictions[id(kept)])),
        "spread": {k: stdev(s[k] for s in scores) for k in ("em", "f1")} if scores[1:] else None,
        **_uncertainty(selection, questions, predictions, untuned),
        "candidates": [_candidate_summary(each) for each in selection.ranked],
    }
    return {"result": details, "breakdown": breakdown(questions, predictions[id(kept)])}


def _uncertainty(
    selection: Selection,
    questions: list[Question],
    predictions: dict[int, list[Prediction]],
    untuned: list[Prediction] | None,
) -> dict[str, Any]:
    """The winner's confidence intervals, and its paired comparisons with the other configs."""

    def scores_of(seeds: list[list[Prediction]]) -> np.ndarray:
        """`[seeds, questions, (em, f1)]`"""
        pairs = [zip(questions, seed, strict=True) for seed in seeds]
        return 100 * np.array([[score_answer(q, p.answer) for q, p in seed] for seed in pairs])

    def by_question(candidate: Candidate) -> np.ndarray:
        return scores_of([predictions[id(training)] for training in candidate.completed])

    def gain_over(theirs: np.ndarray, trained: bool = True) -> dict[str, Any]:
        compared = bootstrap.compare(ours[..., 1], theirs[..., 1], articles, trained)
        return {"f1": float(theirs[..., 1].mean())} | compared

    articles = bootstrap.articles_of(questions)
    ours, baselines = by_question(selection.winner), []
    if untuned:
        baselines.append({"against": "untuned"} | gain_over(scores_of([untuned]), trained=False))
    for role, each in selection.baselines.items():
        if each is selection.winner:
            outcome: dict[str, Any] = {"verdict": "same"}
        elif each.completed:
            seconds = fmean(training.seconds for training in each.completed)
            outcome = gain_over(by_question(each)) | {"seconds": seconds}
        else:
            outcome = {"verdict": "broke", "reason": each.trainings[0].reason}
        baselines.append({"against": role} | outcome)
    return {
        "interval": {
            k: bootstrap.score_interval(ours[..., n], articles) for n, k in enumerate(("em", "f1"))
        },
        "comparisons": [
            {"against": role, "trial": rival.trial} | gain_over(by_question(rival))
            for role, rival in selection.rivals.items()
        ],
        "baselines": baselines,
    }


def _candidate_summary(candidate: Candidate) -> dict[str, Any]:
    scores = [each.evaluations[-1].scores() for each in candidate.completed]
    return {
        "trial": candidate.trial,
        "reference": candidate.reference,
        "validation": _means(scores) if scores else None,
        "by_seed": scores,
        "broken": [each.reason for each in candidate.broken],
        "unfinished": [
            {"seed": each.config["train.seed"], "training": each.number, "reason": each.reason}
            for each in candidate.unfinished
        ],
    }


def _means(scores: list[dict[str, float]]) -> dict[str, float]:
    return {name: fmean(each[name] for each in scores) for name in scores[0]}
