"""One number for each trial, from its scores at several rungs, for a model to be fitted to."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

_BROKEN = -0.5  # where a trial in the worse half is worth 0, and the best about 2
# Where the best is hardly ahead of the median, the order is mostly noise, so all values shrink.
# They are halved at this lead, in the units of `Objective.curve`.
_HALF_BELIEVED = 0.5
_BY_SCORE = 0.7  # the rest of a value goes by rank


def worths(curves: Sequence[Sequence[float]]) -> np.ndarray:
    """Each curve is as `Objective.curve` gives it: scores by rung, and none if the trial broke.

    The first rung sets the values, since every trial is scored there. The trials that reached a
    later rung then swap their values among themselves, to match their order at that rung. So no
    score is ever compared with one from another rung.
    """
    first = np.array([curve[0] if curve else -np.inf for curve in curves])
    sound = np.isfinite(first)
    values = np.full(len(curves), _BROKEN)
    if sound.any():
        values[sound] = _at_one_rung(first[sound])
    for rung in range(1, max(map(len, curves), default=0)):
        ranked = sorted((curve[rung], n) for n, curve in enumerate(curves) if len(curve) > rung)
        members = [n for _, n in ranked]
        values[members] = np.sort(values[members])
    return values


def _at_one_rung(scores: np.ndarray) -> np.ndarray:
    """By both rank and score, with the worse half of the trials all alike.

    Ranks alone would hide that most configs learned nothing and a few a great deal. Among the bad
    ones, the model would learn to prefer those that merely do no harm, such as a tiny rate.
    """
    gains = scores - np.median(scores)
    lead = gains.max()
    if lead <= 0:
        gains, lead = gains - gains.mean(), -gains.mean()  # most are tied for the lead
    if lead <= 0:
        return np.zeros(len(scores))
    _, which, counts = np.unique(scores, return_inverse=True, return_counts=True)
    shares = (counts.cumsum() - counts / 2) / len(scores)
    by_rank = np.array([NormalDist().inv_cdf(share) for share in shares])[which]
    blend = (1 - _BY_SCORE) * by_rank + _BY_SCORE * by_rank.max() * gains / lead
    return blend.clip(0) * lead / (lead + _HALF_BELIEVED)
