"""Bootstrap confidence intervals for scores, over the sample of questions and over seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qa_models.data.examples.questions import Question

_DRAWS = 10_000
_MIN_GROUPS = 20


def articles_of(questions: Sequence[Question]) -> list[str]:
    """The group that each question is resampled with: its article, or else its context.

    A few groups would give far too narrow an interval. With too few of both, each is its own.
    """
    articles = [question.title or question.context for question in questions]
    for groups in (articles, [question.context for question in questions]):
        if len(set(groups)) >= _MIN_GROUPS:
            return groups
    return [question.id for question in questions]


def score_interval(scores: np.ndarray, articles: Sequence[str]) -> list[float]:
    """As `interval`, for scores from 0 to 100. Near either end, a bootstrap is too sure."""
    return widened_at_ends(interval(scores, articles), len(articles))


def widened_at_ends(ends: list[float], questions: int) -> list[float]:
    """Within 0 to 100, and no surer than the exact interval of all right, or of all wrong."""
    all_right = 100 * 0.025 ** (1 / questions)
    return [max(0, min(ends[0], all_right)), min(100, max(ends[1], 100 - all_right))]


def interval(scores: np.ndarray, articles: Sequence[str]) -> list[float]:
    """The 95% bootstrap interval for the mean of `[seeds, questions]` scores.

    Whole articles are resampled, since the questions on one article are correlated.
    """
    return _percentile_interval(
        _bootstrap_means(scores.mean(0), articles, np.random.default_rng(0))
    )


def compare(
    ours: np.ndarray, theirs: np.ndarray, articles: Sequence[str], trained: bool = True
) -> dict[str, Any]:
    """The paired gain of one config over another, with its 95% interval and a verdict.

    The interval adds the seeds' uncertainty (Student's t) to that of the resampled articles. If
    `theirs` has one seed, it is assumed to vary as `ours` does, or not at all if not `trained`.
    """
    rng = np.random.default_rng(0)
    draws = _bootstrap_means(ours.mean(0) - theirs.mean(0), articles, rng)
    seeds_known = len(ours) > 1
    if seeds_known:
        variances = np.array(
            [(side if len(side) > 1 else ours).mean(1).var(ddof=1) for side in (ours, theirs)]
        )
        variances *= [1 / len(ours), 1 / len(theirs) if trained else 0]
        freedom = len(ours) - 1.0
        if len(theirs) > 1 and variances.sum():
            shares = variances / variances.sum()
            freedom = 1 / (shares**2 / [len(ours) - 1, len(theirs) - 1]).sum()  # Welch
        draws += np.sqrt(variances.sum()) * rng.standard_t(freedom, _DRAWS)
    low, high = _percentile_interval(draws)
    if low <= 0 <= high:
        verdict = "noise"
    elif not seeds_known:
        verdict = "unknown"
    else:
        verdict = "real" if low > 0 else "worse"
    return {"gain": float(ours.mean() - theirs.mean()), "interval": [low, high], "verdict": verdict}


def _bootstrap_means(
    values: np.ndarray, articles: Sequence[str], rng: np.random.Generator
) -> np.ndarray:
    _, groups = np.unique(articles, return_inverse=True)
    sums, sizes = np.bincount(groups, values), np.bincount(groups)
    picks = (rng.integers(len(sums), size=len(sums)) for _ in range(_DRAWS))
    return np.array([sums[pick].sum() / sizes[pick].sum() for pick in picks])


def _percentile_interval(draws: np.ndarray) -> list[float]:
    return np.percentile(draws, [2.5, 97.5]).tolist()
