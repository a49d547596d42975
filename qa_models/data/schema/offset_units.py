"""Detect word offsets and off-by-one spans in a whole file, and convert them to Python slices."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from qa_models.data.examples.alignment import cuts_word
from qa_models.data.examples.questions import Answer, Question, locate_answer
from qa_models.data.tokenization.words import tokenize
from qa_models.errors import InputError

Spans = list[tuple[int, int]]
MIN_CUT_SPANS = 2  # spans that cut a word; a single one may be intended, as "1990" in "1990s"
MIN_WHOLE_SHARE = 0.9  # of the spans, which a shift must make whole words
MAX_SAMPLED_ANSWERS = 200  # answers on which each way of counting words is tried
# How a span's start and end may differ from Python's slices, and what to call that.
_SPAN_SHIFTS = {
    (0, 1): "the ends are those of each answer's last character",
    (-1, 0): "the spans count from 1, and include their end",
    (-1, -1): "the spans count from 1",
}


def _split(pattern: str, text: str) -> Spans:
    return [match.span() for match in re.finditer(pattern, text)]


_TOKENIZERS: list[Callable[[str], Spans]] = [
    partial(_split, r"\S+"),
    tokenize,
    partial(_split, r"\w+|[^\w\s]"),  # as BERT's
    partial(_split, r"\w+?(?=n['’]t\b)|n['’]t\b|['’]\w\w?\b|\w+(?:[-.,]\w+)*|\S"),  # the Treebank's
    partial(_split, r"\w+"),
]


def from_word_offsets(questions: list[Question]) -> tuple[list[Question], list[str]]:
    """Convert the offsets if most of those that are wrong as characters are right as words."""
    stated = [(a, q.context) for q in questions for a in q.answers if a.start is not None]
    wrong = [(a, context) for a, context in stated if not _fits(a, context)]
    wrong = [(a, context) for a, context in wrong if locate_answer(a, context)]
    if not wrong:
        return questions, []
    sample = wrong[:: len(wrong) // MAX_SAMPLED_ANSWERS + 1]
    numberings = [_WordNumbering(tokenizer, first) for first in (0, 1) for tokenizer in _TOKENIZERS]
    numbering = max(numberings, key=lambda each: each.fitting(sample))
    if 2 * numbering.fitting(sample) <= len(sample):
        return questions, []
    # In a file that mixes both units, an offset that fits as characters stays.
    is_mixed = numbering.fitting(stated) <= len(stated) - len(wrong)

    def converted(answer: Answer, context: str) -> Answer:
        if _fits(answer, context) and (is_mixed or not numbering.fits(answer, context)):
            return answer
        return numbering.in_characters(answer, context)

    return [
        replace(q, answers=tuple(converted(a, q.context) for a in q.answers)) for q in questions
    ], [f"the offsets count words from {numbering.first}, not characters, and are read so."]


def _fits(answer: Answer, context: str) -> bool:
    """Whether the answer is at its offset in characters, however it is spelt."""
    if context.startswith(answer.text, answer.start):
        return True
    found = locate_answer(answer, context)
    return found is not None and found.start == answer.start


class _WordNumbering:
    """One way to number a context's words."""

    def __init__(self, tokenizer: Callable[[str], Spans], first: int) -> None:
        self._words = lru_cache(16)(tokenizer)
        self.first = first

    def fitting(self, answers: list[tuple[Answer, str]]) -> int:
        """How many of the answers begin at the word that their offset names."""
        return sum(self.fits(answer, context) for answer, context in answers)

    def fits(self, answer: Answer, context: str) -> bool:
        """Whether the answer begins at its word, apart from case, spacing and punctuation."""
        if not (word := self._word(answer, context)):
            return False
        there = context[word[0] : word[1] + 2 * len(answer.text)]
        is_at_word = _letters(context[slice(*word)]) or there[:1] == answer.text.strip()[:1]
        letters = _letters(answer.text)
        return bool(is_at_word and letters) and _letters(there).startswith(letters)

    def in_characters(self, answer: Answer, context: str) -> Answer:
        """Convert the offset. If the answer is not there, `repair` takes the nearest match."""
        if answer.start is None:
            return answer
        start, end = self._word(answer, context) or (len(context), len(context))
        exact = context.find(answer.text, start, end - 1 + len(answer.text))
        return Answer(answer.text, max(exact, start))

    def _word(self, answer: Answer, context: str) -> tuple[int, int] | None:
        words, number = self._words(context), (answer.start or 0) - self.first
        return words[number] if 0 <= number < len(words) else None


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text).casefold()


def align_spans(questions: list[Question]) -> tuple[list[Question], list[str]]:
    """For answers given only as a start and an end: shift them all if that makes whole words.

    Raises `InputError` if most spans cut a word and no shift helps.
    """
    spans = [(a, q.context) for q in questions for a in q.answers]
    cut = [(a, context) for a, context in spans if not _is_whole_words(a, context)]
    if len(cut) < MIN_CUT_SPANS or 2 * len(cut) <= len(spans):
        return questions, []

    def quality(shift: tuple[int, int]) -> tuple[int, int]:
        """How many spans become whole words, and how many of their edges are letters or digits."""
        moved = [(_shifted(a, context, shift), context) for a, context in spans]
        edges = sum(a.text[:1].isalnum() + a.text[-1:].isalnum() for a, _ in moved)
        return sum(_is_whole_words(a, context) for a, context in moved), edges

    shift = max(_SPAN_SHIFTS, key=quality)
    if quality(shift)[0] >= MIN_WHOLE_SHARE * len(spans):
        return [
            replace(q, answers=tuple(_shifted(a, q.context, shift) for a in q.answers))
            for q in questions
        ], [f"{_SPAN_SHIFTS[shift]}, and are read so."]
    raise InputError(
        f"{len(cut):,} of {len(spans):,} spans begin or end inside a word, such as "
        f"{cut[0][0].text!r:.40}. If the offsets count words or tokens, add an `answer` column "
        "with each answer's text."
    )


def _shifted(answer: Answer, context: str, shift: tuple[int, int]) -> Answer:
    start = answer.start or 0
    first, last = max(0, start + shift[0]), start + len(answer.text) + shift[1]
    return Answer(context[first:last], first)


def _is_whole_words(answer: Answer, context: str) -> bool:
    start = answer.start or 0
    edges = start, start + len(answer.text)
    return bool(answer.text.strip()) and not any(cuts_word(context, edge) for edge in edges)
