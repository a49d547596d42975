"""Regression targets for the Gaussian process: each score's gap to its rung's top, compressed.

A target is -log(1 + gap / unit). The logarithm keeps terrible scores from drowning the differences
among good ones. Scores are in the units of `Objective.curve`, of which one is 2 F1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_UNIT = 3.0
# How far behind a trial is matters little once it is far behind, so gaps are capped. At the first
# rung, the cap is a multiple of the median gap: later rungs have only the good trials.
_MAX_GAP, _MAX_MEDIANS = 30.0, 2.0


class Targets(NamedTuple):
    trial: np.ndarray  # each score's position among the curves
    rung: np.ndarray
    values: np.ndarray
    slopes: np.ndarray  # of a target by its score, which scales the noise
    tops: list[float]  # for each rung, the score whose target is 0

    def gain(self, values: np.ndarray) -> np.ndarray:
        """The inverse: how far above its rung's top a target lies. Above 0 it is linear."""
        return _UNIT * np.where(values < 0, -np.expm1(-values.clip(max=0)), values)


def targets(curves: Sequence[Sequence[float]]) -> Targets:
    """A broken trial has an empty curve, and counts as one of the worst at the first rung."""
    scores = np.full((len(curves), max([1, *map(len, curves)])), np.nan)
    for row, curve in zip(scores, curves, strict=True):
        row[: len(curve)] = curve
    gaps, tops = np.full(scores.shape, np.nan), list[float]()
    for rung, column in enumerate(scores.T):
        if (reached := ~np.isnan(column)).any():
            # If the best of the rung before has not come this far, the top is above all that have.
            behind = gaps[reached, rung - 1].min() if rung else 0.0
            tops.append(column[reached].max() + behind)
            gaps[:, rung] = tops[-1] - column
    broken = np.isnan(gaps[:, 0])
    first = gaps[~broken, 0]
    median = float(np.median(first)) if len(first) else _UNIT
    cap = _MAX_MEDIANS * (median + 1 / 4)
    gaps[:, 0] = np.where(broken, max(cap, 2 * _UNIT), gaps[:, 0].clip(max=cap))
    gaps[:, 1:] = gaps[:, 1:].clip(max=_MAX_GAP)
    trial, rungs = np.nonzero(~np.isnan(gaps))
    known = gaps[trial, rungs]
    return Targets(trial, rungs, -np.log1p(known / _UNIT), 1 / (_UNIT + known), tops)
