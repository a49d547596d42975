"""Hashes of a model's training and validation questions, to keep them out of its test score."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from qa_models.data.examples.duplicates import canonical
from qa_models.data.examples.questions import Question
from qa_models.errors import InputError

SEEN_FILE = "seen.json"
_DIGEST = np.dtype("<u8")


def question_digests(questions: Sequence[Question]) -> np.ndarray:
    """A 64-bit hash of each question's `canonical` text and context. Ignores ids and answers."""

    def digest(text: str, key: bytes = b"") -> bytes:
        plain = canonical(text).encode(errors="surrogatepass")
        return hashlib.blake2b(plain, digest_size=_DIGEST.itemsize, key=key).digest()

    contexts = {context: digest(context) for context in {q.context for q in questions}}
    digests = (digest(question.question, contexts[question.context]) for question in questions)
    return np.frombuffer(b"".join(digests), _DIGEST)


def _no_digests() -> np.ndarray:
    return np.empty(0, _DIGEST)


@dataclass(frozen=True, eq=False)
class Seen:
    """The digests of the questions that a model was trained on, and selected on (`chosen`)."""

    trained: np.ndarray = field(default_factory=_no_digests)
    chosen: np.ndarray = field(default_factory=_no_digests)  # of validation questions
    notes: tuple[str, ...] = ()  # on data that could not be recovered

    @classmethod
    def of(cls, train: Sequence[Question], validation: Sequence[Question]) -> Self:
        return cls(np.unique(question_digests(train)), np.unique(question_digests(validation)))

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(
            np.union1d(self.trained, other.trained),
            np.union1d(self.chosen, other.chosen),
            tuple(dict.fromkeys(self.notes + other.notes)),
        )

    def to_json(self) -> bytes:
        parts = {"trained": self.trained, "chosen": self.chosen}
        packed = {name: part.astype(_DIGEST).tobytes() for name, part in parts.items()}
        return json.dumps({k: base64.b64encode(v).decode() for k, v in packed.items()}).encode()

    @classmethod
    def from_json(cls, content: bytes, place: object) -> Self:
        try:
            stored = json.loads(content)
            parts = [base64.b64decode(stored[k], validate=True) for k in ("trained", "chosen")]
            return cls(np.frombuffer(parts[0], _DIGEST), np.frombuffer(parts[1], _DIGEST))
        except (KeyError, TypeError, ValueError, RecursionError):
            raise InputError(
                f"{place}: is damaged. It lists the questions that trained and chose a model. "
                "Put the original back, or remove it."
            ) from None
