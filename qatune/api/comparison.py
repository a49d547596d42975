"""Two sets of answers to the same questions, compared question by question."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cluster.workflows.retraining import bootstrap
from qa_models.data.examples.questions import Question
from qa_models.scoring.metrics import Scores, score_answer

_SHOWN = 5  # questions on which each side is furthest ahead
Side = tuple[Scores, dict[str, str]]


@dataclass(frozen=True)
class Comparison:
    first: Scores
    second: Scores
    difference: float  # in F1, of the first over the second
    interval: list[float]  # 95%, from resampling whole articles
    better: int  # questions on which the first has the higher F1
    worse: int
    # id, question, answers, and each side's answer and F1, from the first's best to its worst.
    examples: list[dict[str, Any]]

    def __repr__(self) -> str:
        return f"<Comparison: {self.sentence()}>"

    @property
    def notes(self) -> list[str]:
        return self.first.notes

    def sentence(self) -> str:
        low, high = self.interval
        verdict = "that may be noise" if low <= 0 <= high else "that is more than noise"
        return (
            f"The first differs from the second by {self.difference:+.2f} F1 ({low:+.2f} to "
            f"{high:+.2f}): {verdict}. It is better on {self.better:,} questions, and worse on "
            f"{self.worse:,}."
        )


def compared(questions: list[Question], first: Side, second: Side) -> Comparison:
    ours, theirs = (
        100 * np.array([score_answer(q, side[q.id])[1] if q.id in side else 0 for q in questions])
        for _, side in (first, second)
    )
    gaps = ours - theirs
    order = np.argsort(-gaps, kind="stable")
    shown = [n for n in order[:_SHOWN] if gaps[n] > 0] + [n for n in order[-_SHOWN:] if gaps[n] < 0]
    examples = [
        {
            "id": questions[n].id,
            "question": questions[n].question,
            "answers": list(dict.fromkeys(answer.text for answer in questions[n].answers)),
            "first": first[1].get(questions[n].id),
            "second": second[1].get(questions[n].id),
            "first_f1": float(ours[n]),
            "second_f1": float(theirs[n]),
        }
        for n in shown
    ]
    interval = bootstrap.interval(gaps[None], bootstrap.articles_of(questions))
    counts = int((gaps > 0).sum()), int((gaps < 0).sum())
    return Comparison(first[0], second[0], float(gaps.mean()), interval, *counts, examples)
