"""A question with its context and answers, whatever file it came from."""

from dataclasses import dataclass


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


@dataclass(frozen=True, slots=True)
class Location:
    """Where an answer really stands: `context[start:end]`."""

    start: int
    end: int
    repaired: bool


def locate(question: Question) -> Location | None:
    """Find the first answer that is in its context, at the occurrence nearest its stated offset."""
    for answer in question.answers:
        text = answer.text.strip()
        if not text:
            continue
        lead = len(answer.text) - len(answer.text.lstrip())
        stated = max(0, (answer.start or 0) + lead)
        before = question.context.rfind(text, 0, stated + len(text))
        after = question.context.find(text, stated)
        found = [start for start in (before, after) if start >= 0]
        if found:
            start = min(found, key=lambda start: abs(start - stated))
            return Location(start, start + len(text), answer.start != start - lead)
    return None
