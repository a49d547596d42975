"""Batches of padded tensors, which are the input of every reader."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from qa_models.data.batching.corpus import Corpus
from qa_models.data.batching.padding import padded_windows


@dataclass(frozen=True)
class TokenBatch:
    """B windows of T tokens, and their questions of Q tokens."""

    context: Tensor  # [B, T]
    context_mask: Tensor  # [B, T], false on padding, which is always at the end
    question: Tensor  # [B, Q]
    question_mask: Tensor  # [B, Q]
    targets: Tensor  # [B, 2], the answer's first and last token, or NO_ANSWER outside the window
    may_miss: Tensor  # [B], whether "no answer in this window" is a possible label

    def tensors(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

    def to(self, device: torch.device) -> Self:
        """Start a non-blocking copy. Later work on the same CUDA stream waits for it."""
        if device.type == "cpu":
            return self
        tensors = [each.pin_memory() if device.type == "cuda" else each for each in self.tensors()]
        return type(self)(*(tensor.to(device, non_blocking=True) for tensor in tensors))


@dataclass(frozen=True)
class Batch(TokenBatch):
    """A word-level batch. `context` and `question` index into its W distinct words."""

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
    positions: int = 0,
) -> TokenBatch:
    """A batch with one window for each question. See `padded_windows` for the arguments."""
    sizes = window, max_question, few_shapes, positions
    return as_batch(padded_windows(corpus, questions, starts, *sizes))


def as_batch(arrays: dict[str, np.ndarray]) -> TokenBatch:
    """Wrap the arrays of `padded_windows` as tensors, without copying."""
    batch_class = Batch if "vectors" in arrays else TokenBatch
    return batch_class(**{name: torch.from_numpy(array) for name, array in arrays.items()})
