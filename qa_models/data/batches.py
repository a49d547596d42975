"""Windows of a corpus as padded tensors."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from qa_models.data.corpus import NO_ANSWER, Corpus
from qa_models.data.matching import match_features

# Lengths are rounded up, because kernels are planned (and the plans kept) for each distinct shape.
# Padding is dear on a CPU. A GPU has time for it, but takes long to plan.
_MULTIPLES, _MULTIPLES_FOR_FEW_SHAPES = (8, 4), (32, 32)  # of a context, and of a question


@dataclass(frozen=True)
class TokenBatch:
    """B windows of T tokens, and their questions of Q tokens."""

    context: Tensor  # [B, T]
    context_mask: Tensor  # [B, T], false on padding, which is always at the end
    question: Tensor  # [B, Q]
    question_mask: Tensor  # [B, Q]
    targets: Tensor  # [B, 2], the answer's first and last token, or NO_ANSWER outside the window
    may_miss: Tensor  # [B], whether "no answer here" is a possible reading of this window

    def tensors(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

    def to(self, device: torch.device) -> Self:
        """The copy is only begun. Work that is then given to the same stream comes after it."""
        if device.type == "cpu":
            return self
        tensors = [each.pin_memory() if device.type == "cuda" else each for each in self.tensors()]
        return type(self)(*(tensor.to(device, non_blocking=True) for tensor in tensors))


@dataclass(frozen=True)
class Batch(TokenBatch):
    """Of words. `context` and `question` hold indices into the W distinct words among them."""

    vectors: Tensor  # [W, width]
    ranks: Tensor  # [W]
    shapes: Tensor  # [W]
    characters: Tensor  # [W, WORD_CHARACTERS]
    context_match: Tensor  # [B, T, CONTEXT_FEATURES]
    question_match: Tensor  # [B, Q, QUESTION_FEATURES]


def make_batch(
    corpus: Corpus,
    questions: np.ndarray,
    starts: np.ndarray,
    window: int,
    max_question: int,
    few_shapes: bool = False,
) -> TokenBatch:
    tokens, table = corpus.tokens, corpus.table
    first, whole = tokens.contexts[questions].T
    lengths = np.minimum(whole - starts, window)
    width = _width(lengths, window, 0, few_shapes)
    context, context_mask = _padded(tokens.words, first + starts, lengths, width)
    first, asked = tokens.questions[questions].T
    asked = np.minimum(asked, max_question)
    width = _width(asked, max_question, 1, few_shapes)
    question, question_mask = _padded(tokens.words, first, asked, width)
    targets = tokens.answers[questions] - starts[:, None]
    targets[(targets < 0) | (targets >= lengths[:, None])] = NO_ANSWER
    arrays = {
        "context": context.astype(np.int64),
        "context_mask": context_mask,
        "question": question.astype(np.int64),
        "question_mask": question_mask,
        "targets": targets,
        # A reader of subwords can point at the question, and has to learn not to.
        "may_miss": (lengths < whole) | corpus.has_unanswered | (table is None),
    }
    if table is not None:
        matches = match_features(table, context, context_mask, question, question_mask)
        distinct, index = np.unique(np.concatenate([context, question], 1), return_inverse=True)
        if few_shapes:  # up to a power of two, with words that no token points to
            distinct = np.resize(distinct, 2 ** (len(distinct) - 1).bit_length())
        arrays |= {
            "vectors": table.vectors[distinct],
            "ranks": table.ranks[distinct].astype(np.int64),
            "shapes": table.shapes[distinct].astype(np.int64),
            "characters": table.characters[distinct].astype(np.int64),
            "context": index[:, : context.shape[1]].copy(),
            "context_match": matches[0],
            "question": index[:, context.shape[1] :].copy(),
            "question_match": matches[1],
        }
    kind = TokenBatch if table is None else Batch
    return kind(**{name: torch.from_numpy(array) for name, array in arrays.items()})


def _width(lengths: np.ndarray, most: int, text: int, few_shapes: bool) -> int:
    """Few shapes never make the longest text longer: an encoder has only so many positions."""
    multiple = (_MULTIPLES_FOR_FEW_SHAPES if few_shapes else _MULTIPLES)[text]
    return min(_rounded_up(int(lengths.max()), multiple), _rounded_up(most, _MULTIPLES[text]))


def _rounded_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple


def _padded(
    words: np.ndarray, first: np.ndarray, lengths: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    positions = np.arange(width)
    mask = positions < lengths[:, None]
    return words[first[:, None] + positions * mask], mask
