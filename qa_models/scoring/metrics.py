"""Exact match and F1, by the rules of each question's language."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from qa_models.data.examples.questions import Question
from qa_models.scoring.rules import RULES, rule_name


@dataclass(frozen=True)
class Scores:
    """Mean exact match and F1 over a set of questions."""

    em: float  # 0 to 100
    f1: float
    questions: int
    missing: int  # questions with no prediction; they score 0
    unknown: int = 0  # predictions with no question
    notes: list[str] = field(default_factory=list, compare=False)
    rule: str = RULES[""].name  # whose rules gave `em` and `f1`
    # Questions that are not scored, by cause: trained, chosen and withheld.
    left_out: dict[str, int] = field(default_factory=dict, compare=False)
    no_answer: dict[str, Any] | None = field(default=None, compare=False)  # `no_answer_scores`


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
        unknown=len(predictions.keys() - {question.id for question in questions}),
        rule=rule_of(questions),
    )


def no_answer_scores(
    questions: Sequence[Question], predictions: Mapping[str, str]
) -> dict[str, Any] | None:
    """The scores on the answerable and the unanswerable questions, if there are both kinds."""
    parts = {
        "answerable": [question for question in questions if not question.unanswerable],
        "unanswerable": [question for question in questions if question.unanswerable],
    }
    if not all(parts.values()):
        return None
    scores = {name: score(part, predictions) for name, part in parts.items()}
    found = {k: {"em": s.em, "f1": s.f1, "questions": s.questions} for k, s in scores.items()}
    silent = score(questions, {question.id: "" for question in questions})
    return found | {"always_abstaining": {"em": silent.em, "f1": silent.f1}}


def no_answer_sentences(scores: Mapping[str, Any] | None) -> list[str]:
    if not scores:
        return []
    answerable, others = scores["answerable"], scores["unanswerable"]
    return [
        f"That is {answerable['f1']:.2f} F1 on the {answerable['questions']:,} answerable "
        f"questions, and {others['f1']:.2f} on the {others['questions']:,} others. Never "
        f"answering would score {scores['always_abstaining']['f1']:.2f}."
    ]


def rule_of(questions: Sequence[Question]) -> str:
    """The name of the rules that score these questions."""
    return rule_name(question.language for question in questions)


def score_answer(question: Question, prediction: str) -> tuple[float, float]:
    """EM and F1 from 0 to 1. Where a question has no answer, only an empty prediction is right."""
    rules = RULES[question.language]
    if not question.answers:
        is_right = float(not rules.normalised(prediction))
        return is_right, is_right
    pairs = [rules.compare(prediction, answer.text) for answer in question.answers]
    return max(em for em, _ in pairs), max(f1 for _, f1 in pairs)


def _without_blanks(question: Question) -> Question:
    """Drop answers with no word, such as ".", as SQuAD's v2.0 script does and v1.1's does not."""
    normalised = RULES[question.language].normalised
    return replace(question, answers=tuple(a for a in question.answers if normalised(a.text)))
