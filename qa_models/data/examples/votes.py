"""Majority vote on whether a question is answerable, where its labellers disagree."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from qa_models.data.examples.questions import Question


class Votes(NamedTuple):
    """How many labellers found an answer, and how many said that there is none."""

    answer: int
    no_answer: int


def by_majority(
    questions: list[Question], votes: list[Votes], per_id: bool = False
) -> tuple[list[Question], list[str]]:
    """Label rows that share a question and context by majority. A tie counts as answerable.

    Every row is kept, so that each id can still be predicted and scored. With `per_id`, rows
    with different ids are different questions.
    """

    def key_of(q: Question) -> tuple[str, ...]:
        return q.id if per_id else "", " ".join(q.question.casefold().split()), q.context.strip()

    voted_unanswerable = {
        key_of(q) for q, row_votes in zip(questions, votes, strict=True) if row_votes.no_answer
    }
    groups: dict[tuple[str, ...], list[int]] = {}
    for number, question in enumerate(questions):
        if (
            voted_unanswerable
            and any(votes[number])
            and (key := key_of(question)) in voted_unanswerable
        ):
            groups.setdefault(key, []).append(number)
    disputed = [rows for rows in groups.values() if any(votes[n].answer for n in rows)]
    if not disputed:
        return questions, []
    resolved, answerable = list(questions), 0
    for rows in disputed:
        has_answer = sum(votes[n].answer - votes[n].no_answer for n in rows) >= 0
        given = Counter(answer for n in rows for answer in questions[n].answers)
        answers = tuple(answer for answer, _ in given.most_common()) if has_answer else ()
        answerable += has_answer
        for n in rows:
            resolved[n] = replace(questions[n], answers=answers, unanswerable=not has_answer)
    return resolved, [
        f"labellers disagree on whether {len(disputed):,} of the questions have an answer, such "
        f"as {questions[disputed[0][0]].question[:60]!r}. The majority decides, and in a tie the "
        f"answer stands: {answerable:,} have an answer, and {len(disputed) - answerable:,} none."
    ]


def for_training(questions: list[Question]) -> tuple[list[Question], list[str]]:
    """Apply the majority vote across ids, since a benchmark may repeat a question under several."""
    return by_majority(questions, [Votes(bool(q.answers), q.unanswerable) for q in questions])
