"""Choosing the points that are most worth trying next."""

from typing import NamedTuple

import numpy as np

from cluster.search.surrogate.cube import Cube
from cluster.search.surrogate.prior import Prior
from cluster.search.surrogate.process import Process
from cluster.search.surrogate.worth import worths

# The points that are weighed: random ones, and neighbours of the best few, this far from them.
_RANDOM_POINTS, _NEIGHBOURS, _PARENTS, _SPREAD = 150, 100, 4, (0.05, 0.3)
# Each proposal draws how many of the model's deviations it adds to its mean, from 0 to this.
_MAX_BOLDNESS = 3.0
# Exploring pays only if later trials can use what it finds. So the boldness fades over about this
# many last trials, to this share.
_FADING_TRIALS, _LAST_BOLDNESS = 30, 0.25
# A running trial is assumed to score this many deviations below the mean, so that the next
# proposal looks elsewhere.
_PESSIMISM = 0.5
# Early rungs favour a fast start, and would soon overrule what is known of whole trainings. So the
# guesses are added to the model's estimate once more, with this weight at first.
_LOYALTY = 0.8
# The rest are in the units of `worths`. This much is taken off for each factor of e in cost,
_COST = 0.2
# and this much for each setting at an end of its range, where the model is always least sure. At
# first it is twice that.
_EDGE = 0.27
_FADING_SCORES = 8  # after so many, the loyalty and what is added at the edges are halved
# A config of this worth is among the best sixth or so. If the first rung is in doubt, a higher
# estimate counts for no more, so that trials spread over all the configs that are good there.
_GOOD = 1.0


class Seen(NamedTuple):
    points: np.ndarray  # [trials, axes]
    curves: list[list[float]]  # as `worths` takes them
    costs: np.ndarray  # seconds of a whole training; NaN where that is unknown or does not matter
    running: np.ndarray  # the points of the trials that have no score yet
    doubt: float = 0.0  # in the first rung, as `RungResults.doubt` gives it


def best_points(
    cube: Cube, prior: Prior, seen: Seen, rng: np.random.Generator, to_come: float = np.inf
) -> np.ndarray:
    """Points by their upper confidence bound, best first, with so many trials still to come."""
    inputs = prior.inputs(seen.points)
    model = Process(inputs, worths(seen.curves), prior.weights, cube.feature_axes)
    leaders = seen.points[np.argsort(-model.mean(inputs))[:_PARENTS]]
    weights = model.hint_weights()
    if len(seen.running):
        running = prior.inputs(seen.running)
        mean, deviation = model.predict(running)
        model.assume(running, mean - _PESSIMISM * deviation)
    boldness = rng.uniform(0, _MAX_BOLDNESS) * min(1, _LAST_BOLDNESS + to_come / _FADING_TRIALS)
    newness = _FADING_SCORES / (_FADING_SCORES + len(seen.curves))
    slowness = _slowness(inputs.features, seen.costs)
    is_range = np.array([not axis.options for axis in cube.axes])

    def appeal(points: np.ndarray) -> np.ndarray:
        at = prior.inputs(points)
        mean, deviation = model.predict(at)
        edges = np.nansum((2 * points[:, is_range] - 1) ** 4, axis=1)
        mean -= seen.doubt * (mean - _GOOD).clip(0)
        hope = mean + boldness * deviation + _LOYALTY * newness * prior.belief(at, weights)
        return hope - _COST * at.features @ slowness - _EDGE * (1 + newness) * edges

    def neighbours(parents: np.ndarray) -> np.ndarray:
        chosen = parents[rng.integers(len(parents), size=_NEIGHBOURS)]
        return cube.around(chosen, rng.uniform(*_SPREAD, (_NEIGHBOURS, 1)), rng)

    points = cube.random(_RANDOM_POINTS, rng)
    if len(leaders):
        points = np.vstack([points, neighbours(leaders)])
    appeals = appeal(points)
    closer = neighbours(points[np.argsort(-appeals)[:_PARENTS]])
    return np.vstack([points, closer])[np.argsort(-np.append(appeals, appeal(closer)))]


def _slowness(features: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """How much each feature adds to the logarithm of a trial's cost, by ridge regression."""
    known = costs > 0
    if known.sum() < 2:
        return np.zeros(features.shape[1])
    centred, logs = features[known] - features[known].mean(0), np.log(costs[known])
    return np.linalg.solve(centred.T @ centred + 0.1 * np.eye(centred.shape[1]), centred.T @ logs)
