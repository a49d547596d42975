"""Windows of a corpus as padded arrays, for torch and for ONNX Runtime alike."""

import numpy as np

from qa_models.data.batching.corpus import NO_ANSWER, Corpus
from qa_models.data.tokenization.word_match import match_features
from qa_models.lengths import window_sizes

# Lengths are rounded up, because kernels are planned and cached for each distinct shape. Padding is
# costly on a CPU. On a GPU it is cheap and planning is slow, so `few_shapes` rounds further.
_MULTIPLES, _MULTIPLES_FOR_FEW_SHAPES = (8, 4), (32, 32)  # of a context, and of a question
_WORD_COUNTS = 16  # on a CPU, how many counts of distinct words there are up to a power of two


def padded_windows(
    corpus: Corpus,
    questions: np.ndarray,
    starts: np.ndarray,
    window: int,
    max_question: int,
    few_shapes: bool = False,
    positions: int = 0,
) -> dict[str, np.ndarray]:
    """The fields of a `Batch`, or for subwords those of a `TokenBatch`.

    `questions` are indices into the corpus, and `starts` the first context token of each window.
    `positions` is an encoder's maximum input length, or 0 for no limit. Within that limit, a long
    question gets a shorter window.
    """
    tokens, table = corpus.tokens, corpus.table
    first, context_lengths = tokens.contexts[questions].T
    question_lengths = np.minimum(tokens.questions[questions, 1], max_question)
    lengths = np.minimum(
        context_lengths - starts, window_sizes(window, question_lengths, positions)
    )
    width = _width(lengths, window, 0, few_shapes)
    context, context_mask = _pad(tokens.words, first + starts, lengths, width)
    width = _width(question_lengths, max_question, 1, few_shapes)
    question, question_mask = _pad(
        tokens.words, tokens.questions[questions, 0], question_lengths, width
    )
    targets = tokens.answers[questions] - starts[:, None]
    targets[(targets < 0) | (targets >= lengths[:, None])] = NO_ANSWER
    arrays = {
        "context": context.astype(np.int64),
        "context_mask": context_mask,
        "question": question.astype(np.int64),
        "question_mask": question_mask,
        "targets": targets,
        # A subword reader can point into the question, and has to learn not to.
        "may_miss": (lengths < context_lengths) | corpus.has_unanswered | (table is None),
    }
    if table is not None:
        matches = match_features(table, context, context_mask, question, question_mask)
        distinct, index = np.unique(np.concatenate([context, question], 1), return_inverse=True)
        # The padding is words that no token points to.
        multiple = 2 ** (len(distinct) - 1).bit_length() // (1 if few_shapes else _WORD_COUNTS)
        distinct = np.resize(distinct, _round_up(len(distinct), max(1, multiple)))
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
    return arrays


def _width(lengths: np.ndarray, max_length: int, side: int, few_shapes: bool) -> int:
    """The padded width of the contexts (`side` 0) or of the questions (`side` 1).

    `few_shapes` never raises the maximum width, because an encoder has a fixed number of positions.
    """
    multiple = (_MULTIPLES_FOR_FEW_SHAPES if few_shapes else _MULTIPLES)[side]
    return min(_round_up(int(lengths.max()), multiple), _round_up(max_length, _MULTIPLES[side]))


def _round_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple


def _pad(
    words: np.ndarray, first: np.ndarray, lengths: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    positions = np.arange(width)
    mask = positions < lengths[:, None]
    return words[first[:, None] + positions * mask], mask
