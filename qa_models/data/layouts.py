"""The layouts of question data: SQuAD's nested articles, MRQA's paragraphs, and flat rows."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from qa_models.data.questions import Answer, Question, check_lengths, context_digest
from qa_models.errors import InputError

_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}
_OTHER_NAMES = {
    **dict.fromkeys(["questions", "query", "question_text"], "question"),
    **dict.fromkeys(["contexts", "passage", "paragraph"], "context"),
    **dict.fromkeys(["answer", "answer_text", "answers_text"], "answers"),
    **dict.fromkeys(["answers_answer_start", "answer_starts"], "answer_start"),
    **dict.fromkeys(["qid", "question_id"], "id"),
}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": None}


def from_rows(records: Iterable[tuple[str, Any]], source: str) -> list[Question]:
    """Read `(place, record)` pairs, each in any of the layouts."""
    found = (each for place, record in records for each in _walk(record, place, None, source))
    return _identified(found, source)


def to_row(question: Question) -> dict[str, Any]:
    """The Hugging Face layout, in which empty `answers` mean that the context holds none."""
    answers = {
        "text": [answer.text for answer in question.answers],
        "answer_start": [answer.start for answer in question.answers],
    }
    return {
        "id": question.id,
        "title": question.title,
        "context": question.context,
        "question": question.question,
        "answers": answers if question.answers or question.unanswerable else None,
    }


def to_line(question: Question) -> str:
    return json.dumps(to_row(question)) + "\n"


@lru_cache(1024)
def column_name(name: str) -> str:
    """What qatune calls a column, whatever its case and spacing."""
    plain = re.sub(r"[\W_]+", "_", name.lower()).strip("_")
    return _OTHER_NAMES.get(plain, plain)


def _walk(record: Any, place: str, title: Any, source: str) -> Iterator[tuple[str, Question]]:
    where, inside = f"{source}: {place}" if place else source, f"{place}." if place else ""
    if isinstance(record, list) and not place:
        for n, each in enumerate(record):
            yield from _walk(each, f"[{n}]", title, source)
        return
    if not isinstance(record, dict):
        raise InputError(f"{where}: expected an object, found {record!r:.40}.")
    title = record.get("title", title)
    holder = "paragraphs" if "paragraphs" in record else "data"
    if "qas" in record or ".paragraphs[" in f".{place}":
        context = _field(record, "context", str, where)
        for n, entry in enumerate(_field(record, "qas", list, where)):
            at = f"{inside}qas[{n}]"
            yield at, _question(_named(entry), context, title, f"{source}: {at}")
    elif holder in record and "context" not in record and place.count("[") < 3:
        for n, each in enumerate(_field(record, holder, list, where)):
            yield from _walk(each, f"{inside}{holder}[{n}]", title, source)
    elif record.keys() != {"header"}:  # MRQA's first line
        row = _named(record)
        yield place, _question(row, _field(row, "context", str, where), row.get("title"), where)


def _named(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    return {column_name(key): value for key, value in entry.items()} | entry


def _question(entry: Any, context: str, title: Any, where: str) -> Question:
    text = _field(entry, "question", str, where)
    check_lengths(text, context, f"{where}: ")
    name = "" if entry.get("id") is None else str(entry["id"])
    stated = str("" if entry.get("is_impossible") is None else entry["is_impossible"])
    if stated.strip().lower() not in _TRUTHS:
        raise InputError(f"{where}: is_impossible must be true or false, not {stated!r:.40}.")
    impossible = _TRUTHS[stated.strip().lower()]
    answers = () if impossible else _all_answers(entry, context, where)
    if impossible is None:
        impossible = not answers and entry.get("answers") is not None
    return Question(name, text, context, answers, str(title or ""), impossible)


def _all_answers(entry: dict[str, Any], context: str, where: str) -> tuple[Answer, ...]:
    detected, given = _detected(entry, context, where), _answers(entry, where)
    placed = {answer.text for answer in detected}
    return detected + tuple(answer for answer in given if answer.text not in placed)


def _detected(entry: dict[str, Any], context: str, where: str) -> tuple[Answer, ...]:
    """MRQA's spans, which may differ from its accepted answers in case and punctuation."""
    detected = entry.get("detected_answers") or []
    try:
        if isinstance(detected, dict):  # as Hugging Face stores them
            pairs = zip(detected["text"], detected["char_spans"], strict=True)
            spans = [(text, each["start"][0], each["end"][0]) for text, each in pairs]
        else:
            spans = [(each["text"], *each["char_spans"][0]) for each in detected]
        found = [(text, context[first : last + 1], first) for text, first, last in spans]
        return tuple(Answer(at if _bare(at) == _bare(text) else text, n) for text, at, n in found)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(f"{where}: each of detected_answers needs text and char_spans.") from None


def _bare(text: str) -> str:
    return re.sub(r"\W+", "", text.lower())


def _answers(entry: dict[str, Any], where: str) -> tuple[Answer, ...]:
    given, starts = entry.get("answers"), entry.get("answer_start")
    if isinstance(given, dict):
        given, starts = (
            _field(given, "text", object, f"{where}: answers"),
            given.get("answer_start"),
        )
    given = [] if given != given else given  # NaN, which pandas writes for an empty cell
    texts = given if isinstance(given, list) else [] if given is None else [given]
    if not texts or starts in (None, "", []):
        starts = [None] * len(texts)
    starts = starts if isinstance(starts, list) else [starts]
    if len(starts) != len(texts):
        raise InputError(f"{where}: answers needs one answer_start for each text.")
    return tuple(_answer(text, start, where) for text, start in zip(texts, starts, strict=True))


def _answer(text: Any, start: Any, where: str) -> Answer:
    if isinstance(text, dict):
        text, start = _field(text, "text", object, f"{where}: an answer"), text.get("answer_start")
    if isinstance(text, bool) or not isinstance(text, str | int | float):
        raise InputError(f"{where}: an answer must be text, not {text!r:.40}.")
    if start is None or str(start).strip().lower() in ("", "nan"):
        return Answer(str(text), None)
    # pandas writes 12.0 in a column that has gaps.
    if not (whole := re.fullmatch(r"(-?\d{1,12})([.,]0{1,2})?", str(start).strip())):
        raise InputError(f"{where}: answer_start must be a whole number, not {start!r:.40}.")
    return Answer(str(text), int(whole[1]) if int(whole[1]) >= 0 else None)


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
    contexts: dict[str, tuple[str, bytes]] = {}  # one copy of each, however many rows repeat it
    for place, question in placed:
        if question.context not in contexts:
            contexts[question.context] = question.context, context_digest(question.context)
        context, digest = contexts[question.context]
        name = question.id
        if not name:
            name = hashlib.sha256(digest + json.dumps(question.question).encode()).hexdigest()[:16]
            twins[name] += 1
            name = f"{name}-{twins[name]}"
        if name in places:
            raise InputError(f"{source}: id {name} is used twice, at {places[name]} and {place}.")
        places[name] = place
        is_same = name == question.id and context is question.context
        questions.append(question if is_same else replace(question, id=name, context=context))
    if not questions:
        raise InputError(f"{source}: holds no questions.")
    return questions
