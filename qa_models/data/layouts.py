"""The two layouts of question data: SQuAD's nested articles, and Hugging Face rows."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from qa_models.data.questions import Answer, Question
from qa_models.errors import InputError

_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}


def from_squad(document: Any, source: str) -> list[Question]:
    return _identified(_squad_questions(document, source), source)


def from_rows(rows: Iterable[tuple[str, Any]], source: str) -> list[Question]:
    """Read `(place, row)` pairs."""
    return _identified(((place, _row(row, f"{source}: {place}")) for place, row in rows), source)


def to_row(question: Question) -> dict[str, Any]:
    return {
        "id": question.id,
        "title": question.title,
        "context": question.context,
        "question": question.question,
        "answers": {
            "text": [answer.text for answer in question.answers],
            "answer_start": [answer.start for answer in question.answers],
        },
    }


def _squad_questions(document: Any, source: str) -> Iterator[tuple[str, Question]]:
    for a, article in enumerate(_field(document, "data", list, source)):
        for p, paragraph in enumerate(_field(article, "paragraphs", list, f"{source}: data[{a}]")):
            place = f"data[{a}].paragraphs[{p}]"
            context = _field(paragraph, "context", str, f"{source}: {place}")
            for q, entry in enumerate(_field(paragraph, "qas", list, f"{source}: {place}")):
                where = f"{source}: {place}.qas[{q}]"
                yield f"{place}.qas[{q}]", _question(entry, context, article.get("title"), where)


def _row(row: Any, where: str) -> Question:
    return _question(row, _field(row, "context", str, where), row.get("title"), where)


def _question(entry: Any, context: str, title: Any, where: str) -> Question:
    text = _field(entry, "question", str, where)
    name = "" if entry.get("id") is None else str(entry["id"])
    return Question(name, text, context, _answers(entry.get("answers"), where), str(title or ""))


def _answers(answers: Any, where: str) -> tuple[Answer, ...]:
    if isinstance(answers, dict):
        texts = _field(answers, "text", list, f"{where}: answers")
        starts = answers.get("answer_start") or [None] * len(texts)
        if not isinstance(starts, list) or len(starts) != len(texts):
            raise InputError(f"{where}: answers needs one answer_start for each text.")
        answers = [{"text": t, "answer_start": s} for t, s in zip(texts, starts, strict=True)]
    if not isinstance(answers, list | None):
        raise InputError(f"{where}: answers must be a list, not {answers!r:.40}.")
    found = []
    for answer in answers or ():
        text, start = _field(answer, "text", str, f"{where}: an answer"), answer.get("answer_start")
        if not isinstance(start, int | None):
            raise InputError(f"{where}: answer_start must be a whole number, not {start!r:.40}.")
        found.append(Answer(text, start))
    return tuple(found)


def _field(holder: Any, key: str, kind: type, where: str) -> Any:
    if not isinstance(holder, dict):
        raise InputError(f"{where}: expected an object with {key!r}, found {holder!r:.40}.")
    if key not in holder:
        raise InputError(f"{where}: has no {key!r}, only {', '.join(map(repr, holder)):.200}.")
    if not isinstance(holder[key], kind):
        raise InputError(f"{where}: {key!r} must be {_KINDS[kind]}, not {holder[key]!r:.40}.")
    return holder[key]


def _identified(placed: Iterable[tuple[str, Question]], source: str) -> list[Question]:
    """Refuse repeated ids, and derive missing ones from the text so that they are stable."""
    questions = []
    places: dict[str, str] = {}
    twins: Counter[str] = Counter()
    for place, question in placed:
        if not question.id:
            content = json.dumps([question.context, question.question]).encode()
            digest = hashlib.sha256(content).hexdigest()[:16]
            twins[digest] += 1
            question = replace(question, id=f"{digest}-{twins[digest]}")
        if question.id in places:
            raise InputError(
                f"{source}: id {question.id} is used twice, at {places[question.id]} and {place}."
            )
        places[question.id] = place
        questions.append(question)
    if not questions:
        raise InputError(f"{source}: holds no questions.")
    return questions
