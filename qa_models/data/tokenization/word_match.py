"""Word-match features: which words the question and the context have in common."""

import numpy as np

from qa_models.data.tokenization import words
from qa_models.data.tokenization.lexicon import WordTable

CONTEXT_FEATURES = 6
QUESTION_FEATURES = 4
_SENTENCE_ENDS = [ord(stop) for stop in ".?!"]
RARE_RANK = 20_000


def match_features(
    table: WordTable,
    context: np.ndarray,
    context_mask: np.ndarray,
    question: np.ndarray,
    question_mask: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Features for each context word `[B, T, 6]` and each question word `[B, Q, 4]`.

    Both have four: whether the other text has an exact match, a case-insensitive match and a stem
    match, and the stem match weighted by rarity. A context word also has the rarity-weighted share
    of the question that its sentence contains, and that share relative to the best sentence's.
    """
    unpadded = context_mask[:, :, None] & question_mask[:, None, :]
    context_forms, question_forms = table.forms[context], table.forms[question]
    equal = [
        (context_forms[:, :, None, form] == question_forms[:, None, :, form]) & unpadded
        for form in range(3)
    ]
    in_question = [pairs.any(2) for pairs in equal]
    in_context = [pairs.any(1) for pairs in equal]

    weights = _rarity(table, question) * question_mask
    sentences = _sentences(table, context, context_mask)
    covered = np.zeros((len(context), sentences.max() + 1, question.shape[1]), np.float32)
    row, position, question_position = np.nonzero(equal[2])
    covered[row, sentences[row, position], question_position] = weights[row, question_position]
    shares = covered.sum(2) / np.maximum(weights.sum(1, keepdims=True), 1e-6)
    share = np.take_along_axis(shares, sentences, 1)
    relative = share / np.maximum(shares.max(1, keepdims=True), 1e-6)

    for_context = [*in_question, in_question[2] * _rarity(table, context), share, relative]
    for_question = [*in_context, in_context[2] * weights]
    return np.stack(for_context, 2, dtype=np.float32), np.stack(for_question, 2, dtype=np.float32)


def _rarity(table: WordTable, tokens: np.ndarray) -> np.ndarray:
    """From 0 for the most frequent word to 1 for rare and unseen ones."""
    return (np.log(np.minimum(table.ranks[tokens], RARE_RANK)) / np.log(RARE_RANK)) ** 2


def _sentences(table: WordTable, context: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Each token's sentence number.

    A stop does not end a sentence if it follows an initial or precedes a lower-case word.
    """
    shapes = table.shapes[context]
    stop = np.isin(table.characters[context, 0], _SENTENCE_ENDS) & mask
    initial = (shapes == words.CAPITALISED) & (table.characters[context, 2] == 0)
    begins = np.zeros_like(stop)
    begins[:, 2:] = stop[:, 1:-1] & ~initial[:, :-2] & (shapes[:, 2:] != words.LOWER)
    return begins.cumsum(1)
