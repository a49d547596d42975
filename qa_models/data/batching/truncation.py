"""Count the questions and answers that exceed a reader's length limits, and warn about them.

Lengths are in the data's own tokens: words, or an encoder's subwords.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from qa_models.data.batching.corpus import NO_ANSWER, Tokens
from qa_models.data.examples.questions import Question
from qa_models.lengths import DEFAULT_MAX_QUESTION, question_capacity

# A `max_answer` derived from the data covers this percentage of the answers. The rest are often a
# whole paragraph that was marked by mistake.
_ANSWER_PERCENTILE = 99


class HasLengthLimits(Protocol):
    """`LengthLimits`, or any reader's config."""

    @property
    def window(self) -> int: ...
    @property
    def max_answer(self) -> int: ...
    @property
    def max_question(self) -> int: ...


@dataclass(frozen=True)
class LengthLimits:
    """Length limits in tokens. The defaults are those of a word-level reader."""

    window: int = 400
    max_answer: int = 15
    max_question: int = DEFAULT_MAX_QUESTION

    @classmethod
    def fitted(cls, tokens: Tokens) -> "LengthLimits":
        """The limits of a word-level reader trained on `tokens`, if its spec sets none."""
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
    """The smallest `max_answer` that covers 99% of the answers; 0 if there are none."""
    lengths = _answer_lengths(tokens)
    return int(np.percentile(lengths, _ANSWER_PERCENTILE, method="higher")) if len(lengths) else 0


def needed_max_question(tokens: Tokens, positions: int) -> int:
    """The longest question's length, capped at what fits an encoder with `positions`."""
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
    """A `Truncation` for each limit that is exceeded. Only a question's first answer counts."""
    answers, questions = _answer_lengths(tokens), tokens.questions[:, 1]
    truncations = []
    for setting, lengths, limit in (
        ("max_answer", answers, limits.max_answer),
        ("max_question", questions, limits.max_question),
        ("window", answers, limits.window),
    ):
        if over := int((lengths > limit).sum()):
            truncations.append(Truncation(setting, limit, over, len(lengths), int(lengths.max())))
    return truncations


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
    """A warning for each limit that is exceeded, with the count and the setting to raise.

    `place` begins each one, such as a file's name or "data.train". `unit` is "tokens" for an
    encoder. A setting is called `model.max_question` and so on, unless `names` has another name for
    it, such as `{"max_question": "--max-question"}`. Data without answers is fine.
    """
    truncations = count_truncations(tokens, limits)
    return [
        truncation_note(truncation, place, unit, (names or {}).get(truncation.setting))
        for truncation in truncations
    ]


def truncation_note(
    truncation: Truncation, place: str, unit: str, name: str | None = None, positions: int = 0
) -> str:
    """The warning for one limit. `name` is what to call the setting."""
    texts, effect = _EFFECTS[truncation.setting]
    name = name or f"model.{truncation.setting}"
    advice = f"The longest needs {name} of {truncation.longest}."
    if (
        positions
        and truncation.setting == "max_question"
        and truncation.longest > question_capacity(positions)
    ):
        advice = f"The longest has {truncation.longest}, which is more than the encoder can hold."
    return (
        f"{place}: {truncation.over:,} of {truncation.total:,} {texts} are longer than {name} "
        f"({truncation.limit} {unit}), {effect}. {advice}"
    )


def _answer_lengths(tokens: Tokens) -> np.ndarray:
    answers = tokens.answers[tokens.answers[:, 0] != NO_ANSWER]
    return answers[:, 1] - answers[:, 0] + 1
