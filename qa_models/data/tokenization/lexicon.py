"""The vocabulary of word-level readers: each word's frequency rank and vector."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from qa_models.data.files.local import read_json
from qa_models.data.tokenization import words
from qa_models.data.tokenization.vectors import Vectors
from qa_models.errors import InputError

UNSEEN_RANK = 2**30  # the rank of a word that is not in the training data


@dataclass(frozen=True)
class WordTable:
    """The input features of a list of distinct words, one row for each."""

    vectors: np.ndarray  # [words, width]
    ranks: np.ndarray  # [words], 1 for the most frequent word in training
    shapes: np.ndarray  # [words]
    characters: np.ndarray  # [words, WORD_CHARACTERS]
    forms: np.ndarray  # [words, 3]: equal for words with equal spelling, lower case, stem


class Lexicon:
    """The training words by frequency and the pretrained vectors. Saved with a model."""

    def __init__(
        self, frequent: list[str], vectors: Vectors, tokenizer: int = words.VERSION
    ) -> None:
        """`frequent` lists the lower-cased training words, most frequent first.

        `tokenizer` is the version of the word tokenizer that produced them.
        """
        self.tokenizer = tokenizer
        self.frequent = frequent
        self.vectors = vectors
        self._ranks = {word: rank for rank, word in enumerate(frequent, 1)}
        numbered = reversed(list(enumerate(vectors.words)))
        self._rows = {words.normalised(word): row for row, word in numbered}
        # Fallback vectors have half the norm of real ones, so that a reader can tell them apart.
        self._fallback_std = float(vectors.values[:10_000].std()) / 2 if vectors.words else 0.5

    def files(self) -> dict[str, bytes]:
        """The files that `open` loads, by name."""
        stored = {
            "tokenizer": self.tokenizer,
            "frequent": self.frequent,
            "with_vectors": self.vectors.words,
        }
        return {
            "vectors.safetensors": safetensors.numpy.save(
                {"vectors": np.array(self.vectors.values)}
            ),
            "words.json": json.dumps(stored).encode(),
        }

    @classmethod
    def open(cls, folder: Path) -> "Lexicon":
        stored, part = read_json(folder / "words.json"), "vectors.safetensors"
        try:
            values = safetensors.numpy.load_file(folder / part)["vectors"]
            part = "words.json"
            if len(stored["with_vectors"]) != len(values):
                raise ValueError("its words do not match the vectors")
            tokenizer = stored.get("tokenizer", 1)  # format 1 did not record it
            if tokenizer not in words.VERSIONS:
                raise ValueError(f"there is no word tokenizer {tokenizer!r:.20}")
            return cls(stored["frequent"], Vectors(stored["with_vectors"], values), tokenizer)
        except (OSError, LookupError, TypeError, ValueError, SafetensorError) as error:
            raise InputError(f"{folder / part}: is missing or damaged ({error}).") from error

    def rows(self, spellings: list[str]) -> np.ndarray:
        """Each word's row of the vectors, or -1."""
        return np.array([self._row(words.normalised(word)) for word in spellings])

    def describe(self, spellings: list[str]) -> WordTable:
        """Compute the features of these words."""
        spellings = [words.normalised(word) for word in spellings]
        lowered = [word.lower() for word in spellings]
        stems = [words.stem(word) for word in spellings]
        return WordTable(
            vectors=self._vectors(spellings, lowered),
            ranks=np.array([self._ranks.get(word, UNSEEN_RANK) for word in lowered], np.int32),
            shapes=np.array([words.shape(word, self.tokenizer) for word in spellings], np.int8),
            characters=np.array(
                [words.characters(word, self.tokenizer) for word in spellings], np.int16
            ),
            forms=np.stack([_to_ids(form) for form in (spellings, lowered, stems)], 1),
        )

    def _vectors(self, spellings: list[str], lowered: list[str]) -> np.ndarray:
        rows = self.rows(spellings)
        known = rows >= 0
        table = np.empty((len(rows), self.vectors.values.shape[1]), np.float32)
        table[known] = self.vectors.values[rows[known]]
        for index in np.flatnonzero(~known):
            table[index] = self._fallback_vector(lowered[index], table.shape[1])
        return table

    def _row(self, word: str) -> int:
        forms = (word, word.lower(), words.unaccented(word.lower()))
        return next((self._rows[form] for form in forms if form in self._rows), -1)

    def _fallback_vector(self, word: str, width: int) -> np.ndarray:
        """A random vector seeded by the word, so that unknown words differ from each other."""
        noise = hashlib.shake_128(word.encode(errors="surrogatepass")).digest(width)
        uniform = np.frombuffer(noise, np.uint8) / 127.5 - 1
        return uniform * self._fallback_std * 3**0.5


def _to_ids(forms: list[str]) -> np.ndarray:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(form, len(numbers)) for form in forms], np.int32)
