"""Tokenised questions as flat arrays, which trials share by memory-mapping them."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from qa_models.data.examples.questions import Question, locate
from qa_models.data.tokenization import words
from qa_models.data.tokenization.lexicon import Lexicon, WordTable
from qa_models.data.tokenization.subwords import PretrainedTokenizer, SubwordTokenizer

NO_ANSWER = -1
Vocabulary = Lexicon | PretrainedTokenizer
# Maps a text to its token ids and their start and end offsets.
TokenizeFn = Callable[[str], tuple[list[int], list[tuple[int, int]]]]


def open_vocabulary(folder: Path, of_words: bool) -> Vocabulary:
    """Load a model folder's word lexicon or, without `of_words`, its subword tokenizer."""
    return Lexicon.open(folder) if of_words else PretrainedTokenizer(folder)


@dataclass(frozen=True)
class Tokens:
    """The tokens of all questions and contexts. Each distinct text is one slice of `words`."""

    words: np.ndarray  # [tokens], rows of the word table, or a subword tokenizer's ids
    offsets: np.ndarray  # [tokens, 2], characters in the unchanged text
    contexts: np.ndarray  # [questions, 2], first token and length
    questions: np.ndarray  # [questions, 2], first token and length
    answers: np.ndarray  # [questions, 2], first and last token within the context, or NO_ANSWER


def tokenise_words(
    questions: list[Question], version: int = words.VERSION
) -> tuple[Tokens, list[str]]:
    """Tokenise into words. Returns the tokens and the spelling of each distinct word."""
    rows: dict[str, int] = {}

    def split(text: str) -> tuple[list[int], list[tuple[int, int]]]:
        spans = words.tokenize(text, version)
        return [rows.setdefault(text[start:end], len(rows)) for start, end in spans], spans

    return tokenise(questions, split), list(rows)


def tokenise(questions: list[Question], split: TokenizeFn) -> Tokens:
    """Tokenise each distinct text once, and map each answer from characters to tokens."""
    slices: dict[str, tuple[int, int]] = {}
    tokens, edges = array("i"), array("i")

    def add_text(text: str) -> tuple[int, int]:
        if text not in slices:
            ids, spans = split(text)
            slices[text] = (len(tokens), len(spans))
            tokens.extend(ids)
            edges.extend([edge for span in spans for edge in span])
        return slices[text]

    contexts = np.array([add_text(question.context) for question in questions])
    # Some tokenizers make a token of every space, which would count against `max_question`.
    question_slices = np.array(
        [add_text(" ".join(question.question.split())) for question in questions]
    )
    offsets = np.asarray(edges).reshape(-1, 2)
    starts, ends = offsets.T.copy()  # contiguous, or every searchsorted would copy its slice
    answers = np.full((len(questions), 2), NO_ANSWER)
    for index, question in enumerate(questions):
        if location := locate(question):
            first, length = contexts[index]
            begin = ends[first : first + length].searchsorted(np.intc(location.start), "right")
            end = starts[first : first + length].searchsorted(np.intc(location.end)) - 1
            begin = min(begin, length - 1)  # a subword tokenizer may drop all of an answer
            answers[index] = begin, max(begin, end)
    return Tokens(np.asarray(tokens), offsets, contexts, question_slices, answers)


def words_by_frequency(tokens: Tokens, spellings: list[str]) -> list[str]:
    """The lower-cased words, most frequent first."""
    counts: dict[str, int] = {}
    for spelling, count in zip(spellings, np.bincount(tokens.words).tolist(), strict=True):
        word = words.normalised(spelling).lower()
        counts[word] = counts.get(word, 0) + count
    return sorted(counts, key=lambda word: (-counts[word], word))


@dataclass(frozen=True)
class Corpus:
    """Tokenised questions, with the word features that word-level readers need."""

    tokens: Tokens
    table: WordTable | None  # None for subwords

    def __len__(self) -> int:
        return len(self.tokens.questions)

    @classmethod
    def of(cls, questions: list[Question], vocabulary: Lexicon | SubwordTokenizer) -> "Corpus":
        if isinstance(vocabulary, SubwordTokenizer):
            return cls(tokenise(questions, vocabulary.split), None)
        tokens, spellings = tokenise_words(questions, vocabulary.tokenizer)
        return cls(tokens, vocabulary.describe(spellings))

    @property
    def chance_loss(self) -> float:
        """The loss of a uniform guess at the start and at the end, over each whole context."""
        return float(2 * np.log(self.tokens.contexts[:, 1]).mean())

    @cached_property
    def has_unanswered(self) -> bool:
        return bool((self.tokens.answers == NO_ANSWER).any())

    def save(self, folder: Path) -> None:
        folder.mkdir()
        for part in (self.tokens, self.table):
            if part is None:
                continue
            for field in fields(part):
                np.save(folder / f"{field.name}.npy", getattr(part, field.name))

    @classmethod
    def open(cls, folder: Path) -> "Corpus":
        def mapped(kind: type) -> dict[str, np.ndarray]:
            return {field.name: map_array(folder / f"{field.name}.npy") for field in fields(kind)}

        table = WordTable(**mapped(WordTable)) if (folder / "forms.npy").exists() else None
        return cls(Tokens(**mapped(Tokens)), table)


def map_array(path: Path) -> np.ndarray:
    """Memory-map a .npy file, read-only."""
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
