"""Hashes of a model's training and validation questions, to keep them out of its test score."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import numpy as np

from qa_models.data.examples.duplicates import canonical
from qa_models.data.examples.questions import Question, locate
from qa_models.data.examples.sentences import sentence_spans
from qa_models.errors import InputError

SEEN_FILE = "seen.json"
_DIGEST = np.dtype("<u8")
# Marks a stored context that lacks a sentence. Without it, two different contexts that share only
# the answer's sentence would match.
_SHORTENED = b"-"
_EDGE_SENTENCES = 16  # tried at each end of a context, which bounds the time and the file's size


def question_digests(questions: Sequence[Question]) -> np.ndarray:
    """A 64-bit hash of each question's `canonical` text and context. Ignores ids and answers."""
    contexts = {text: _digest(canonical(text)) for text in {q.context for q in questions}}
    return _packed(_digest(canonical(q.question), contexts[q.context]) for q in questions)


def is_among(questions: Sequence[Question], digests: np.ndarray) -> np.ndarray:
    """Whether each question is in a part of a `Seen`, with one sentence more or less at most."""
    if not len(digests):
        return np.zeros(len(questions), bool)
    owners, probes = list[int](), list[bytes]()
    for number, (text, whole, shortened) in enumerate(_variants(questions)):
        # The same context, one that has lost a sentence, and those that have gained one.
        keys = [whole, _SHORTENED + whole, *shortened]
        owners += [number] * len(keys)
        probes += [_digest(text, key) for key in keys]
    return np.bincount(owners, np.isin(_packed(probes), digests), len(questions)) > 0


def _stored_digests(questions: Sequence[Question]) -> np.ndarray:
    """Each question's digest, and one for each way in which its context can lose a sentence."""
    digests = (
        _digest(text, key)
        for text, whole, shortened in _variants(questions)
        for key in (whole, *(_SHORTENED + each for each in shortened))
    )
    return np.unique(_packed(digests))


def _variants(questions: Sequence[Question]) -> Iterator[tuple[str, bytes, list[bytes]]]:
    """Each question's text, and digests of its context: whole, and less each of its sentences.

    The sentence with the answer is never removed, since that would make it another question.
    """
    digests_of = cache(_context_digests)
    for question in questions:
        (whole, shortened), answer = digests_of(question.context), locate(question)
        kept = [
            digest
            for (start, end), digest in shortened.items()
            if not answer or end <= answer.start or answer.end <= start
        ]
        yield canonical(question.question), whole, kept


def _context_digests(context: str) -> tuple[bytes, dict[tuple[int, int], bytes]]:
    spans = sentence_spans(context)
    spans = sorted({*spans[:_EDGE_SENTENCES], *spans[-_EDGE_SENTENCES:]})
    rests = {(start, end): canonical(context[:start] + context[end:]) for start, end in spans}
    return _digest(canonical(context)), {span: _digest(r) for span, r in rests.items() if r}


def _digest(text: str, key: bytes = b"") -> bytes:
    content = text.encode(errors="surrogatepass")
    return hashlib.blake2b(content, digest_size=_DIGEST.itemsize, key=key).digest()


def _packed(digests: Iterable[bytes]) -> np.ndarray:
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
        return cls(_stored_digests(train), _stored_digests(validation))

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
