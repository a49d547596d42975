"""SQuAD's exact match and F1."""

import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from qa_models.data.questions import Question

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(a|an|the)\b")


@dataclass(frozen=True)
class Scores:
    em: float  # 0 to 100
    f1: float
    questions: int
    missing: int  # questions with no prediction; they score 0


def score(questions: Sequence[Question], predictions: Mapping[str, str]) -> Scores:
    """Average, over the questions, each one's best score against any of its answers."""
    answered = [question for question in questions if question.id in predictions]
    if any(question.unanswerable for question in questions):
        answered = [_without_blanks(question) for question in answered]
    pairs = [score_answer(question, predictions[question.id]) for question in answered]
    return Scores(
        em=100 * sum(em for em, _ in pairs) / len(questions),
        f1=100 * sum(f1 for _, f1 in pairs) / len(questions),
        questions=len(questions),
        missing=len(questions) - len(answered),
    )


def score_answer(question: Question, prediction: str) -> tuple[float, float]:
    """EM and F1 from 0 to 1. Where a question has no answer, only an empty prediction is right."""
    predicted = _words(prediction)
    if not question.answers:
        return float(not predicted), float(not predicted)
    golds = [_words(answer.text) for answer in question.answers]
    return float(predicted in golds), max(_f1(predicted, gold) for gold in golds)


def _without_blanks(question: Question) -> Question:
    """The script for v2.0, unlike that for v1.1, drops answers such as "." that hold no word."""
    return replace(question, answers=tuple(a for a in question.answers if _words(a.text)))


def _words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def _f1(predicted: list[str], gold: list[str]) -> float:
    shared = (Counter(predicted) & Counter(gold)).total()
    return 2 * shared / (len(predicted) + len(gold)) if shared else 0.0
