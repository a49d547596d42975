"""Summary statistics of a data file, for `qatune data`."""

from typing import Any

import numpy as np

from qa_models.data.batching.corpus import NO_ANSWER, Corpus, Tokens
from qa_models.data.examples.repairs import Repairs
from qa_models.data.tokenization.lexicon import Lexicon
from qa_models.data.tokenization.vectors import Vectors


def describe(
    repairs: Repairs, tokens: Tokens, spellings: list[str], vectors: Vectors | None
) -> dict[str, Any]:
    """Counts, lengths in words, and the percentage of tokens and of words that have a vector."""
    questions = repairs.questions
    answers = tokens.answers[tokens.answers[:, 0] != NO_ANSWER]
    contexts = np.unique(tokens.contexts, axis=0)[:, 1]
    coverage = None
    if vectors:
        known = Lexicon([], vectors).rows(spellings) >= 0
        shares = {"tokens": known[tokens.words].mean(), "words": known.mean()}
        coverage = {name: 100 * float(share) for name, share in shares.items()}
    return {
        "questions": len(questions),
        "contexts": len(contexts),
        "articles": len({question.title for question in questions if question.title}),
        "unanswerable": sum(question.unanswerable for question in questions),
        "unlabelled": len(repairs.unlabelled),
        "repaired": len(repairs.repaired),
        "unusable": len(repairs.unusable),
        "repaired_ids": repairs.repaired,
        "unusable_ids": repairs.unusable,
        "lengths": {
            "context": _percentiles(contexts),
            "question": _percentiles(tokens.questions[:, 1]),
            "answer": _percentiles(answers[:, 1] - answers[:, 0] + 1),
        },
        "vector_coverage": coverage,
        "chance_loss": Corpus(tokens, None).chance_loss,
    }


def _percentiles(lengths: np.ndarray) -> dict[str, int] | None:
    if not len(lengths):
        return None
    found = np.percentile(lengths, [50, 99, 100], method="higher").tolist()
    return dict(zip(("median", "p99", "max"), found, strict=True))
