"""Detect placeholder answers in a split whose real answers are withheld."""

from collections import Counter
from collections.abc import Mapping, Sequence

from qa_models.data.examples.duplicates import canonical, plain_words
from qa_models.data.examples.questions import Question, locate
from qa_models.scoring.rules import RULES

_PLACEHOLDERS = {
    *("hidden", "withheld", "redacted", "masked", "removed", "private", "secret", "unknown"),
    *("placeholder", "dummy", "tbd", "todo", "x", "xx", "xxx", "unk", "mask"),
}


def withheld_ids(
    questions: Sequence[Question], marks_impossible: bool, predictions: Mapping[str, str]
) -> set[str]:
    """The ids of the questions whose labels are placeholders.

    An occasional answer that is not in its context is only a poor label, and still counts.
    `marks_impossible` says that the file has a true `is_impossible`, and not only empty answers.
    """
    labelled = [question for question in questions if question.answers]
    labels = {q.id: frozenset(answer.text.strip() for answer in q.answers) for q in labelled}
    absent = [question for question in labelled if not locate(question)]
    uses, misses = Counter(labels.values()), Counter(labels[question.id] for question in absent)

    def is_usual(label: frozenset[str]) -> bool:
        return uses[label] > max(1, len(labelled) / 2)

    def is_mostly_absent(label: frozenset[str]) -> bool:
        return 2 * misses[label] >= uses[label]

    # Judge each label over all its uses, since "?" or "-1" occurs in some contexts by chance.
    found = {
        label
        for label in uses
        if (is_usual(label) or is_mostly_absent(label)) and all(map(_is_placeholder, label))
    }
    # Any other text is a placeholder if most of the file is like it, and no prediction equals it.
    others = [question for question in absent if labels[question.id] not in found]
    if not any(predictions.get(q.id, "").strip() in labels[q.id] for q in others):
        suspects = sum(is_usual(labels[q.id]) or _shares_no_word(q) for q in others)
        if 2 * (suspects + sum(uses[label] for label in found)) > len(labelled):
            found |= set(filter(is_mostly_absent, misses))
    ids = {name for name, label in labels.items() if label in found}
    if all(_has_no_word(question) for question in labelled if question.id not in ids):
        ids = set(labels)  # no answer could earn any F1
    if len(ids) == len(labelled) and not marks_impossible:
        return {question.id for question in questions}  # the empty answers are withheld ones too
    return ids


def _is_placeholder(text: str) -> bool:
    word = canonical(text).strip("<>")
    return text in ("-1", "-1.0", "-100") or word in _PLACEHOLDERS or not plain_words(text)


def _has_no_word(question: Question) -> bool:
    """Whether the scoring rules reduce every answer to nothing, as SQuAD's do with "a"."""
    return not any(RULES[question.language].normalised(a.text) for a in question.answers)


def _shares_no_word(question: Question) -> bool:
    words = {word for answer in question.answers for word in plain_words(answer.text)}
    return words.isdisjoint(plain_words(question.context))
