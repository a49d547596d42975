"""A question with its context and answers, whatever file it came from."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from qa_models.errors import InputError

MOST_CHARACTERS = 1_000_000  # of a context, or a question
DERIVED_ID = re.compile(r"[0-9a-f]{16}-\d+")  # of a question whose file gives it none
_SPACE = re.compile(r"[^\S ]")


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    start: int | None  # in code points, as the file stated it


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    question: str
    context: str
    answers: tuple[Answer, ...] = ()  # empty where none is known
    title: str = ""
    unanswerable: bool = False  # the context is known to hold no answer


@dataclass(frozen=True, slots=True)
class Location:
    """Where an answer really stands: `context[start:end]`."""

    start: int
    end: int
    repaired: bool


def check_lengths(question: str, context: str, place: str = "") -> None:
    for name, text in (("question", question), ("context", context)):
        if len(text) > MOST_CHARACTERS:
            raise InputError(
                f"{place}the {name} has {len(text):,} characters, and the limit is "
                f"{MOST_CHARACTERS:,}."
            )


def context_digest(context: str) -> bytes:
    """Eight bytes, equal for contexts that differ only in spacing or Unicode form."""
    plain = unicodedata.normalize("NFC", " ".join(context.split()))
    return hashlib.blake2b(plain.encode(errors="surrogatepass"), digest_size=8).digest()


def locate(question: Question) -> Location | None:
    """Where the first answer that is in its context stands."""
    places = (locate_answer(answer, question.context) for answer in question.answers)
    return next(filter(None, places), None)


def locate_answer(answer: Answer, context: str) -> Location | None:
    """The occurrence nearest the stated offset; without one, the first that is whole words."""
    text = answer.text.strip()
    if not text:
        return None
    lead = len(answer.text) - len(answer.text.lstrip())
    stated = max(0, (answer.start or 0) + lead)
    if answer.start is not None and context.startswith(text, stated):
        return Location(stated, stated + len(text), False)
    text, context = _SPACE.sub(" ", text), _SPACE.sub(" ", context)  # offsets stay as they are
    # An accent may be written as one character in the answer, and as two in the context.
    forms = sorted({text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)})
    if answer.start is None:
        spans = sorted(span for form in forms for span in _first_spans(form, context))
        spans = [span for span in spans if _is_whole(context, *span)][:1] or spans[:1]
    else:
        spans = [
            (start, start + len(form))
            for form in forms
            for start in (context.rfind(form, 0, stated + len(form)), context.find(form, stated))
            if start >= 0
        ]
    return Location(*min(spans, key=lambda s: abs(s[0] - stated)), True) if spans else None


def _first_spans(text: str, context: str) -> Iterator[tuple[int, int]]:
    """Occurrences up to the first that is whole words, apart from such as "no" in "known"."""
    start = context.find(text)
    while start >= 0:
        end = start + len(text)
        pair = context[max(0, start - 1) : start + 1] if start else ""
        if not (pair.isascii() and pair.isalnum()):
            yield start, end
        start = -1 if _is_whole(context, start, end) else context.find(text, end)


def _is_whole(context: str, start: int, end: int) -> bool:
    return not (context[max(0, start - 1) : start].isalnum() or context[end : end + 1].isalnum())
