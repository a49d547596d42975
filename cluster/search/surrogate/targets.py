"""Regression targets for the Gaussian process: each score's gap to its rung's best, compressed.

A target is -log(1 + gap / scale). The logarithm keeps terrible scores from drowning the differences
among good ones. Scores are in the units of `Objective.curve`, of which one is 2 F1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_LOG_SCALE = 3.0  # gaps much smaller than this are hardly compressed
TOP_SLOPE = 1 / _LOG_SCALE  # the derivative of a target by its score, at a rung's best
# How far behind a trial is matters little once it is far behind, so gaps are capped. At the first
# rung, the cap is a multiple of the median gap: later rungs have only the good trials.
_MAX_GAP, _MAX_MEDIANS = 30.0, 2.0


class Targets(NamedTuple):
    trial: np.ndarray  # each score's position among the curves
    rung: np.ndarray
    values: np.ndarray
    slopes: np.ndarray  # the derivative of a target by its score, which scales the score's noise
    capped: np.ndarray  # whether the score was worse than its target says
    best_scores: list[float]  # for each rung, the score whose target is 0

    def to_scores(self, values: np.ndarray) -> np.ndarray:
        """The inverse: targets as scores, relative to their rung's best. Above 0 it is linear."""
        return _LOG_SCALE * np.where(values < 0, -np.expm1(-values.clip(max=0)), values)


def as_targets(scores: Sequence[float]) -> np.ndarray:
    """Scores of one rung as targets, without a cap."""
    return -np.log1p((max(scores) - np.array(scores)) / _LOG_SCALE)


def targets(curves: Sequence[Sequence[float]]) -> Targets:
    """A broken trial has an empty curve, and counts as one of the worst at the first rung."""
    scores = np.full((len(curves), max([1, *map(len, curves)])), np.nan)
    for row, curve in zip(scores, curves, strict=True):
        row[: len(curve)] = curve
    gaps, best_scores = np.full(scores.shape, np.nan), list[float]()
    for rung, column in enumerate(scores.T):
        if (reached := ~np.isnan(column)).any():
            # If the best of the rung before has not come this far, count it as the best here too.
            behind = gaps[reached, rung - 1].min() if rung else 0.0
            best_scores.append(column[reached].max() + behind)
            gaps[:, rung] = best_scores[-1] - column
    broken = np.isnan(gaps[:, 0])
    first = gaps[~broken, 0]
    median = float(np.median(first)) if len(first) else _LOG_SCALE
    cap = _MAX_MEDIANS * (median + 1 / 4)
    caps = np.array([cap, *[_MAX_GAP] * (gaps.shape[1] - 1)])
    capped, gaps = gaps > caps, gaps.clip(max=caps)
    gaps[broken, 0] = max(cap, 2 * _LOG_SCALE)
    trial, rungs = np.nonzero(~np.isnan(gaps))
    known = gaps[trial, rungs]
    values, slopes = -np.log1p(known / _LOG_SCALE), 1 / (_LOG_SCALE + known)
    return Targets(trial, rungs, values, slopes, capped[trial, rungs], best_scores)
