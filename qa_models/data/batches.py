"""Windows of a corpus as padded tensors."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from qa_models.data.corpus import NO_ANSWER, Corpus
from qa_models.data.matching import match_features

# Lengths are rounded up, because kernels are planned (and the plans kept) for each distinct shape.
_CONTEXT_MULTIPLE = 8
_QUESTION_MULTIPLE = 4


@dataclass(frozen=True)
class Batch:
    """B windows of T words, their questions of Q words, and the W distinct words among them."""

    vectors: Tensor  # [W, width]
    ranks: Tensor  # [W]
    shapes: Tensor  # [W]
    characters: Tensor  # [W, WORD_CHARACTERS]
    context: Tensor  # [B, T], indices into W
    context_mask: Tensor  # [B, T], false on padding, which is always at the end
    context_match: Tensor  # [B, T, CONTEXT_FEATURES]
    question: Tensor  # [B, Q]
    question_mask: Tensor  # [B, Q]
    question_match: Tensor  # [B, Q, QUESTION_FEATURES]
    targets: Tensor  # [B, 2], the answer's first and last word, or NO_ANSWER outside the window
    may_miss: Tensor  # [B], whether "no answer here" is a possible reading of this window

    def to(self, device: torch.device) -> "Batch":
        if device.type == "cpu":
            return self
        tensors = (getattr(self, field.name).pin_memory() for field in fields(self))
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in tensors))


def make_batch(
    corpus: Corpus, questions: np.ndarray, starts: np.ndarray, window: int, max_question: int
) -> Batch:
    tokens, table = corpus.tokens, corpus.table
    first, whole = tokens.contexts[questions].T
    lengths = np.minimum(whole - starts, window)
    context, context_mask = _padded(tokens.words, first + starts, lengths, _CONTEXT_MULTIPLE)
    first, asked = tokens.questions[questions].T
    asked = np.minimum(asked, max_question)
    question, question_mask = _padded(tokens.words, first, asked, _QUESTION_MULTIPLE)
    matches = match_features(table, context, context_mask, question, question_mask)

    distinct, index = np.unique(np.concatenate([context, question], 1), return_inverse=True)
    targets = tokens.answers[questions] - starts[:, None]
    targets[(targets < 0) | (targets >= lengths[:, None])] = NO_ANSWER
    arrays = {
        "vectors": table.vectors[distinct],
        "ranks": table.ranks[distinct].astype(np.int64),
        "shapes": table.shapes[distinct].astype(np.int64),
        "characters": table.characters[distinct].astype(np.int64),
        "context": index[:, : context.shape[1]].copy(),
        "context_mask": context_mask,
        "context_match": matches[0],
        "question": index[:, context.shape[1] :].copy(),
        "question_mask": question_mask,
        "question_match": matches[1],
        "targets": targets,
        "may_miss": lengths < whole,
    }
    return Batch(**{name: torch.from_numpy(array) for name, array in arrays.items()})


def _padded(
    words: np.ndarray, first: np.ndarray, lengths: np.ndarray, multiple: int
) -> tuple[np.ndarray, np.ndarray]:
    positions = np.arange(-(-lengths.max() // multiple) * multiple)
    mask = positions < lengths[:, None]
    return words[first[:, None] + positions * mask], mask
