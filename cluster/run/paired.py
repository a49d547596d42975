"""Compare trainings question by question, so that the questions' difficulty cancels out."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cluster.run.trial import Trial
from trainables.state import question_scores

_ERROR_RATE = 0.05  # the chance that luck alone gives any of the rivals a clear lead


class Mean(NamedTuple):
    """A mean over the validation questions, with its standard error."""

    value: float
    error: float

    @classmethod
    def of(cls, values: np.ndarray, exact: float) -> "Mean":
        """`exact` is the mean before the `values` were rounded for storage."""
        return cls(exact, float(values.std(ddof=1)) / math.sqrt(len(values)))

    @property
    def interval(self) -> list[float]:
        reach = NormalDist().inv_cdf(0.975) * self.error
        return [self.value - reach, self.value + reach]


def paired_gap(ours: Trial, theirs: Trial) -> Mean | None:
    """One complete trial's lead in F1. None unless both have stored their scores by question."""
    first, second = (question_scores.unpack(trial.question_f1) for trial in (ours, theirs))
    if not len(first) == len(second) > 1:
        return None
    return Mean.of(first - second, ours.evaluations[-1].f1 - theirs.evaluations[-1].f1)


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
