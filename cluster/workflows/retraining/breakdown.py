"""Scores by question type and length, and sample answers, stored for the report."""

import random
import re
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from qa_models.data.examples.questions import Question, locate
from qa_models.data.tokenization import words
from qa_models.scoring.metrics import score_answer

if TYPE_CHECKING:
    from qa_models.inference.answers import Prediction

_TYPES = ("what", "which", "who", "when", "where", "why", "how many", "how")
_QUESTION_WORD = re.compile(r"\b(how many|how much|what|which|whom?|whose|when|where|why|how)\b")
_SAME_TYPE = {"whom": "who", "whose": "who", "how much": "how many"}
_SAMPLES = 4  # of each: right, partly right, wrong
_MARGIN = 300  # characters of context around a sample's answers

Group = tuple[int, str]  # sort key and label


def breakdown(questions: Sequence[Question], predictions: Sequence["Prediction"]) -> dict[str, Any]:
    scores = [score_answer(q, p.answer) for q, p in zip(questions, predictions, strict=True)]

    def by(group_of: Callable[[Question], Group]) -> list[dict[str, Any]]:
        groups: dict[Group, list[tuple[float, float]]] = {}
        for question, pair in zip(questions, scores, strict=True):
            groups.setdefault(group_of(question), []).append(pair)
        return [
            {"group": label, "questions": len(pairs)}
            | {name: 100 * fmean(p[n] for p in pairs) for n, name in enumerate(("em", "f1"))}
            for (_, label), pairs in sorted(groups.items())
        ]

    order = random.Random(0).sample(range(len(questions)), len(questions))
    kinds = (lambda f1: f1 == 1, lambda f1: 0 < f1 < 1, lambda f1: f1 == 0)
    chosen = [n for kind in kinds for n in [n for n in order if kind(scores[n][1])][:_SAMPLES]]
    return {
        "groups": {
            "question type": by(_question_type),
            "answer length": by(
                lambda q: _length(q.answers[0].text if q.answers else "", 1, 2, 4, 8)
            ),
            "context length": by(lambda q: _length(q.context, 100, 150, 200, 300)),
        },
        "samples": [_sample(questions[n], predictions[n], scores[n][1]) for n in chosen],
    }


def _question_type(question: Question) -> Group:
    match = _QUESTION_WORD.search(question.question.lower())
    kind = _SAME_TYPE.get(match[0], match[0]) if match else "other"
    return _TYPES.index(kind) if match else len(_TYPES), kind


def _length(text: str, *edges: int) -> Group:
    if not text:
        return 0, "no answer"
    size = len(words.tokenize(text))
    low = max((edge + 1 for edge in edges if edge < size), default=1)
    high = min((edge for edge in edges if edge >= size), default=None)
    span = f"{low}+" if high is None else f"{low}" if high == low else f"{low}–{high}"
    return low, "1 word" if span == "1" else f"{span} words"


def _sample(question: Question, prediction: "Prediction", f1: float) -> dict[str, Any]:
    known = locate(question)
    spans = {"predicted": (prediction.start, prediction.end)}
    spans |= {"known": (known.start, known.end)} if known else {}
    first = max(0, prediction.start - _MARGIN)
    last = prediction.end + _MARGIN
    if known and abs(known.start - prediction.start) < 4 * _MARGIN:
        first, last = min(first, max(0, known.start - _MARGIN)), max(last, known.end + _MARGIN)
    before = "… " if first > 0 else ""
    after = " …" if last < len(question.context) else ""
    shift = len(before) - first
    return {
        "question": question.question,
        "context": before + question.context[first:last] + after,
        "answers": list(dict.fromkeys(answer.text for answer in question.answers)),
        "f1": 100 * f1,
        "spans": {
            k: [a + shift, b + shift] for k, (a, b) in spans.items() if first <= a <= b <= last
        },
    }
