"""Scoring a retraining's winner and its rivals on the test data, once everything is chosen."""

from statistics import fmean, stdev
from typing import Any

import numpy as np

from cluster.workflows.retraining import luck
from cluster.workflows.retraining.breakdown import breakdown
from cluster.workflows.retraining.candidates import Candidate
from cluster.workflows.retraining.choosing import Choice
from cluster.workflows.retraining.trainings import Retraining
from qa_models.answering import Prediction, summarise
from qa_models.data.corpus import Corpus
from qa_models.data.prepared import PreparedData
from qa_models.data.questions import Question
from qa_models.data.sources import read_scorable
from qa_models.metrics import score_answer
from trainables.config import TrialConfig
from trainables.jobs import answers


def score(trained: Retraining, choice: Choice) -> dict[str, Any]:
    """The model folder's `result` and `breakdown`. Without test data, they are on validation."""
    plan, winner, kept, rivals = trained.plan, choice.winner, choice.kept, choice.rivals
    test = plan.spec.data.test
    questions = read_scorable(test)[0] if test else plan.data.validation_questions
    scored = {t.number: t for each in (winner, *rivals.values()) for t in each.completed}
    jobs = [trained.job(training) for training in scored.values()]
    corpora = {
        start: Corpus.of(questions, PreparedData(plan.data.folder, start).vocabulary())
        for start in {TrialConfig.from_flat(job.config).start for job in jobs}
    }
    found = trained.backend.map(answers, plan, jobs, corpora, questions)
    predictions = dict(zip(scored, found, strict=True))

    scores = [summarise(questions, predictions[each.number]) for each in winner.completed]
    details = kept.summary() | {
        "trial": winner.trial,
        "seed": kept.config["train.seed"],
        "seeds": [each.config["train.seed"] for each in winner.completed],
        "validation": _candidate(winner)["validation"],
        "test": _means(scores) if test else None,
        "scored_on": "test" if test else "validation",
        "by_seed": scores,
        "spread": {k: stdev(s[k] for s in scores) for k in ("em", "f1")} if scores[1:] else None,
        **_luck(winner, rivals, questions, predictions),
        "candidates": [_candidate(each) for each in choice.ranked],
    }
    return {"result": details, "breakdown": breakdown(questions, predictions[kept.number])}


def _luck(
    winner: Candidate,
    rivals: dict[str, Candidate],
    questions: list[Question],
    predictions: dict[int, list[Prediction]],
) -> dict[str, Any]:
    def by_question(candidate: Candidate) -> np.ndarray:
        """`[seeds, questions, (em, f1)]`"""
        seeds = [zip(questions, predictions[t.number], strict=True) for t in candidate.completed]
        return 100 * np.array([[score_answer(q, p.answer) for q, p in seed] for seed in seeds])

    articles = [question.title or question.context for question in questions]
    if len(set(articles)) < 2:
        articles = [question.id for question in questions]
    ours = by_question(winner)
    return {
        "interval": {k: luck.interval(ours[..., n], articles) for n, k in enumerate(("em", "f1"))},
        "comparisons": [
            {"against": role, "trial": rival.trial}
            | luck.compare(ours[..., 1], by_question(rival)[..., 1], articles)
            for role, rival in rivals.items()
        ],
    }


def _candidate(candidate: Candidate) -> dict[str, Any]:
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
