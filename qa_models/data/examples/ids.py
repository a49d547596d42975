"""Assign every question a unique id that is the same on every read."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from qa_models.data.examples.questions import Question, context_digest


def assign_ids(placed: Iterable[tuple[str, Question]]) -> tuple[list[Question], list[str]]:
    """Give `(place, question)` pairs unique ids. Returns the questions and notes on repeats.

    Rows with the same id, question and context are merged into one question with all their answers.
    """
    questions: list[Question] = []
    numbers: dict[tuple[str, str, str], int] = {}
    first_places: dict[str, str] = {}
    reused: list[tuple[int, str]] = []
    merged: list[str] = []
    prefix_counts: Counter[str] = Counter()
    contexts: dict[str, tuple[str, bytes]] = {}  # one copy of each, however many rows repeat it
    for place, question in placed:
        if question.context not in contexts:
            contexts[question.context] = question.context, context_digest(question.context)
        context, digest = contexts[question.context]
        name = question.id
        if not name:
            name = derived_id_prefix(digest, question.question)
            prefix_counts[name] += 1
            name = f"{name}-{prefix_counts[name]}"
        number = numbers.setdefault((name, question.question, context), len(questions))
        if number < len(questions):
            questions[number] = _merge_answers(questions[number], question)
            merged.append(f"id {name} at {place}")
            continue
        if name in first_places:
            reused.append((number, place))
        first_places.setdefault(name, place)
        is_same = name == question.id and context is question.context
        questions.append(question if is_same else replace(question, id=name, context=context))

    notes = []
    if merged:
        notes.append(
            f"{len(merged):,} rows repeat the id, question and context of another, and add their "
            f"answers to it: the first is {merged[0]}."
        )
    if reused:
        number, place = reused[0]
        name = questions[number].id
        _rename(questions, [number for number, _ in reused], set(first_places))
        notes.append(
            f"id {name} is used twice, at {first_places[name]} and {place}, so the second is "
            f"called {questions[number].id}."
            + (f" In all, {len(reused):,} questions are renamed." if reused[1:] else "")
        )
    return questions, notes


def derived_id_prefix(digest: bytes, question: str) -> str:
    """The id prefix for a question without an id. `digest` is its `context_digest`."""
    return hashlib.sha256(digest + json.dumps(question).encode()).hexdigest()[:16]


def _merge_answers(first: Question, second: Question) -> Question:
    answers = first.answers + tuple(each for each in second.answers if each not in first.answers)
    unanswerable = not answers and (first.unanswerable or second.unanswerable)
    return replace(first, answers=answers, unanswerable=unanswerable)


def _rename(questions: list[Question], numbers: list[int], taken: set[str]) -> None:
    """Add a free numeric suffix to the ids of the questions at `numbers`."""
    last_suffix: dict[str, int] = {}
    for number in numbers:
        name = questions[number].id
        suffix = last_suffix.get(name, 1) + 1
        while f"{name}-{suffix}" in taken:
            suffix += 1
        last_suffix[name] = suffix
        taken.add(f"{name}-{suffix}")
        questions[number] = replace(questions[number], id=f"{name}-{suffix}")
