"""Compare trainings question by question, so that the questions' difficulty cancels out."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from cluster.run.trial import Trial
from trainables.state import question_scores

_ERROR_RATE = 0.05  # the chance that luck alone gives any of the rivals a clear lead


def least_lead(ours: np.ndarray, theirs: np.ndarray, rivals: int = 1) -> float:
    """The one-sided lower confidence bound of the mean difference, with Bonferroni's correction."""
    differences = ours - theirs
    if len(differences) < 2:
        return -math.inf
    error = differences.std(ddof=1) / math.sqrt(len(differences))
    return float(differences.mean() - NormalDist().inv_cdf(1 - _ERROR_RATE / rivals) * error)


def is_clearly_better(ours: Sequence[Trial], theirs: Sequence[Trial], rivals: int) -> bool:
    """Whether one config's complete trainings, of `rivals` tried, beat another's beyond noise.

    Trainings that did not store their scores by question are compared by their mean F1 alone.
    """
    sides = [[question_scores.unpack(t.question_f1) for t in side] for side in (ours, theirs)]
    sizes = {len(scores) for side in sides for scores in side}
    if len(sizes) > 1 or 0 in sizes:
        first, second = (np.mean([t.evaluations[-1].f1 for t in side]) for side in (ours, theirs))
        return bool(first > second)
    return least_lead(np.mean(sides[0], 0), np.mean(sides[1], 0), rivals) > 0
