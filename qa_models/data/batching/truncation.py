"""What a reader's length limits cut off from some data, counted and put into words.

Lengths are in the tokens that the data was cut into: words, or an encoder's subwords.

    truncation_notes(corpus.tokens, model.config, "questions.csv")
    truncation_notes(tokens, LengthLimits.fitted(tokens), "questions.csv")
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from qa_models.data.batching.corpus import NO_ANSWER, Tokens
from qa_models.data.examples.questions import Question
from qa_models.lengths import DEFAULT_MAX_QUESTION, question_capacity

# A limit that is taken from the data covers this share of its answers, in percent. The rest are
# often a whole paragraph that was marked by mistake.
_ANSWER_PERCENTILE = 99


class HasLengthLimits(Protocol):
    """`Limits`, or any reader's config."""

    @property
    def window(self) -> int: ...
    @property
    def max_answer(self) -> int: ...
    @property
    def max_question(self) -> int: ...


@dataclass(frozen=True)
class LengthLimits:
    """The defaults are those of a word reader."""

    window: int = 400
    max_answer: int = 15
    max_question: int = DEFAULT_MAX_QUESTION

    @classmethod
    def fitted(cls, tokens: Tokens) -> "LengthLimits":
        """What a word reader has after training on these, if its spec sets no limit."""
        return cls(
            max_answer=max(cls.max_answer, needed_max_answer(tokens)),
            max_question=max(cls.max_question, needed_max_question(tokens, 0)),
        )


class QuestionCutWarning(UserWarning):
    """A question is longer than the model can hold."""


class Truncation(NamedTuple):
    """How many texts are over one limit."""

    setting: str  # max_answer, max_question or window
    limit: int
    over: int
    total: int
    longest: int


def needed_max_answer(tokens: Tokens) -> int:
    """The least `max_answer` that covers 99% of the answers; 0 if there are none."""
    lengths = _answer_lengths(tokens)
    return int(np.percentile(lengths, _ANSWER_PERCENTILE, method="higher")) if len(lengths) else 0


def needed_max_question(tokens: Tokens, positions: int) -> int:
    """The longest question's length, as far as a reader with so many positions can hold it."""
    return min(int(tokens.questions[:, 1].max()), question_capacity(positions))


def long_question_notes(
    questions: Sequence[Question], tokens: Tokens, limit: int, unit: str
) -> list[str]:
    """A note that names each question over `limit`, by its id and its first words."""
    lengths = tokens.questions[:, 1]
    notes = []
    for number in np.flatnonzero(lengths > limit).tolist():
        question = questions[number]
        name = f"question {question.id}" if question.id else "the question"
        notes.append(
            f"{name} ({question.question[:30]!r}...) has {lengths[number]:,} {unit}, and the "
            f"model reads only its first {limit:,}. Shorten it."
        )
    return notes


def count_truncations(tokens: Tokens, limits: HasLengthLimits) -> list[Truncation]:
    """One for each limit that cuts something. Of several answers, the first counts."""
    answers, questions = _answer_lengths(tokens), tokens.questions[:, 1]
    cuts = []
    for setting, lengths, limit in (
        ("max_answer", answers, limits.max_answer),
        ("max_question", questions, limits.max_question),
        ("window", answers, limits.window),
    ):
        if over := int((lengths > limit).sum()):
            cuts.append(Truncation(setting, limit, over, len(lengths), int(lengths.max())))
    return cuts


_EFFECTS = {
    "max_answer": ("answers", "so they can never be given in full"),
    "max_question": ("questions", "so they are cut and their ends are not read"),
    "window": ("answers", "so they fit no window and are never read in one piece"),
}


def truncation_notes(
    tokens: Tokens,
    limits: HasLengthLimits,
    place: str,
    unit: str = "words",
    names: Mapping[str, str] | None = None,
) -> list[str]:
    """A warning for each limit that cuts something, with the count and the setting to raise.

    `place` begins each one, such as a file's name or "data.train". `unit` is "tokens" for an
    encoder. A setting is called `model.max_question` and so on, unless `names` has another name for
    it, such as `{"max_question": "--max-question"}`. Data without answers is fine.
    """
    cuts = count_truncations(tokens, limits)
    return [truncation_note(cut, place, unit, (names or {}).get(cut.setting)) for cut in cuts]


def truncation_note(
    cut: Truncation, place: str, unit: str, name: str | None = None, positions: int = 0
) -> str:
    texts, effect = _EFFECTS[cut.setting]
    name = name or f"model.{cut.setting}"
    advice = f"The longest needs {name} of {cut.longest}."
    if positions and cut.setting == "max_question" and cut.longest > question_capacity(positions):
        advice = f"The longest has {cut.longest}, which is more than the encoder can hold."
    return (
        f"{place}: {cut.over:,} of {cut.total:,} {texts} are longer than {name} "
        f"({cut.limit} {unit}), {effect}. {advice}"
    )


def _answer_lengths(tokens: Tokens) -> np.ndarray:
    answers = tokens.answers[tokens.answers[:, 0] != NO_ANSWER]
    return answers[:, 1] - answers[:, 0] + 1
