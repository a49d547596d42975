"""A question with its context and answers, whatever file it came from."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass

from qa_models.data.examples.alignment import Location, locate_text
from qa_models.errors import InputError

MAX_CHARACTERS = 1_000_000  # of a context, or a question
DERIVED_ID = re.compile(r"[0-9a-f]{16}-\d+")  # the id of a question whose file gives it none


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    start: int | None  # in code points, as the file stated it


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    question: str
    context: str
    answers: tuple[Answer, ...] = ()  # empty if unlabelled or unanswerable
    title: str = ""
    unanswerable: bool = False  # the context is known to hold no answer
    language: str = ""  # selects the scoring rules; SQuAD's if empty


def check_lengths(question: str, context: str, place: str = "") -> None:
    """Raise `InputError` if a text is over MAX_CHARACTERS. `place` prefixes the message."""
    for name, text in (("question", question), ("context", context)):
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"{place}the {name} has {len(text):,} characters, and the limit is "
                f"{MAX_CHARACTERS:,}."
            )


def one_question(question: str, context: str) -> Question:
    """Validate and build a question that is passed directly, not read from a file."""
    for name, text in (("question", question), ("context", context)):
        if not isinstance(text, str):
            raise InputError(f"the {name} must be text, not {text!r:.40}.")
        if not text.strip():
            raise InputError(f"the {name} is empty.")
    check_lengths(question, context)
    return Question("", question, context)


def context_digest(context: str) -> bytes:
    """An 8-byte hash that is equal for contexts that differ only in spacing or Unicode form."""
    plain = unicodedata.normalize("NFC", " ".join(context.split()))
    return hashlib.blake2b(plain.encode(errors="surrogatepass"), digest_size=8).digest()


def locate(question: Question) -> Location | None:
    """The span of the first answer that can be found in the context."""
    locations = (locate_answer(answer, question.context) for answer in question.answers)
    return next(filter(None, locations), None)


def locate_answer(answer: Answer, context: str) -> Location | None:
    return locate_text(answer.text, answer.start, context)
