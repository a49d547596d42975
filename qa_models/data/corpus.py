"""Tokenised questions as flat arrays, which trials share by memory-mapping them."""

from array import array
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from qa_models.data import words
from qa_models.data.lexicon import Lexicon, WordTable
from qa_models.data.questions import Question, locate

NO_ANSWER = -1


@dataclass(frozen=True)
class Tokens:
    """Each distinct context and each question is one text: a stretch of `words`."""

    words: np.ndarray  # [tokens], rows of the word table
    offsets: np.ndarray  # [tokens, 2], characters in the unchanged text
    contexts: np.ndarray  # [questions, 2], first token and length
    questions: np.ndarray  # [questions, 2], first token and length
    answers: np.ndarray  # [questions, 2], first and last token within the context, or NO_ANSWER


def tokenise(questions: list[Question]) -> tuple[Tokens, list[str]]:
    """The tokens, and the spelling of each distinct word."""
    rows: dict[str, int] = {}
    stretches: dict[str, tuple[int, int]] = {}
    tokens, edges = array("i"), array("i")

    def stretch(text: str) -> tuple[int, int]:
        if text not in stretches:
            spans = words.tokenize(text)
            stretches[text] = (len(tokens), len(spans))
            tokens.extend([rows.setdefault(text[start:end], len(rows)) for start, end in spans])
            edges.extend([edge for span in spans for edge in span])
        return stretches[text]

    contexts = np.array([stretch(question.context) for question in questions])
    asked = np.array([stretch(question.question) for question in questions])
    offsets = np.asarray(edges).reshape(-1, 2)
    answers = np.full((len(questions), 2), NO_ANSWER)
    for index, question in enumerate(questions):
        if location := locate(question):
            first, length = contexts[index]
            starts, ends = offsets[first : first + length].T
            covering = ends.searchsorted(location.start, "right"), starts.searchsorted(location.end)
            answers[index] = covering[0], covering[1] - 1
    return Tokens(np.asarray(tokens), offsets, contexts, asked, answers), list(rows)


def by_frequency(tokens: Tokens, spellings: list[str]) -> list[str]:
    """The lower-cased words, most frequent first."""
    counts: dict[str, int] = {}
    for spelling, count in zip(spellings, np.bincount(tokens.words).tolist(), strict=True):
        word = words.normalised(spelling).lower()
        counts[word] = counts.get(word, 0) + count
    return sorted(counts, key=lambda word: (-counts[word], word))


@dataclass(frozen=True)
class Corpus:
    tokens: Tokens
    table: WordTable

    def __len__(self) -> int:
        return len(self.tokens.questions)

    @classmethod
    def of(cls, questions: list[Question], lexicon: Lexicon) -> "Corpus":
        tokens, spellings = tokenise(questions)
        return cls(tokens, lexicon.describe(spellings))

    @property
    def chance_loss(self) -> float:
        """The loss of a uniform guess at the start and at the end, over each whole context."""
        return float(2 * np.log(self.tokens.contexts[:, 1]).mean())

    def save(self, folder: Path) -> None:
        folder.mkdir()
        for part in (self.tokens, self.table):
            for field in fields(part):
                np.save(folder / f"{field.name}.npy", getattr(part, field.name))

    @classmethod
    def open(cls, folder: Path) -> "Corpus":
        def mapped(kind: type) -> dict[str, np.ndarray]:
            return {field.name: map_array(folder / f"{field.name}.npy") for field in fields(kind)}

        return cls(Tokens(**mapped(Tokens)), WordTable(**mapped(WordTable)))


def map_array(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
