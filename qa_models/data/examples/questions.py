"""A question with its context and answers, whatever file it came from."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass

from qa_models.data.examples.alignment import Location, locate_text
from qa_models.errors import InputError

MAX_CHARACTERS = 1_000_000  # of a context, or a question
DERIVED_ID = re.compile(r"[0-9a-f]{16}-\d+")  # of a question whose file gives it none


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
    language: str = ""  # whose rules score its answers; SQuAD's if none is named


def check_lengths(question: str, context: str, place: str = "") -> None:
    for name, text in (("question", question), ("context", context)):
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"{place}the {name} has {len(text):,} characters, and the limit is "
                f"{MAX_CHARACTERS:,}."
            )


def one_question(question: str, context: str) -> Question:
    """A question that is asked directly, and not read from a file."""
    for name, text in (("question", question), ("context", context)):
        if not isinstance(text, str):
            raise InputError(f"the {name} must be text, not {text!r:.40}.")
        if not text.strip():
            raise InputError(f"the {name} is empty.")
    check_lengths(question, context)
    return Question("", question, context)


def context_digest(context: str) -> bytes:
    """Eight bytes, equal for contexts that differ only in spacing or Unicode form."""
    plain = unicodedata.normalize("NFC", " ".join(context.split()))
    return hashlib.blake2b(plain.encode(errors="surrogatepass"), digest_size=8).digest()


def locate(question: Question) -> Location | None:
    """Where the first answer that is in its context stands."""
    places = (locate_answer(answer, question.context) for answer in question.answers)
    return next(filter(None, places), None)


def locate_answer(answer: Answer, context: str) -> Location | None:
    return locate_text(answer.text, answer.start, context)
