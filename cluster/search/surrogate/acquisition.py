"""The acquisition function: which configs are most worth starting."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from cluster.search.surrogate.cube import Cube, filled
from cluster.search.surrogate.model import Predictions, ScoreModel
from cluster.search.surrogate.observations import Observation
from cluster.search.surrogate.targets import TOP_SLOPE

# The candidates: random points, and neighbours of the best few, at these distances.
_RANDOM_POINTS, _NEIGHBOURS, _PARENTS, _SPREAD = 100, 80, 4, (0.05, 0.3)
_MAX_BETA = 1.2  # standard deviations above the mean
_COST_WEIGHT = 0.25  # of the logarithm of a trial's time
# The model is always least sure at the ends of a range, where the best value seldom is.
_EDGE_WEIGHT = 0.2
_MAX_COPY_DISTANCE = 0.15  # as a share of each range


def best_points(
    model: ScoreModel,
    trials: Sequence[Observation],
    pending: Sequence[Observation],
    rng: np.random.Generator,
) -> np.ndarray:
    """Points by the upper confidence bound of their lead over the leader, less a cost penalty.

    The best come first, and near-copies of trials last. The mixture's component and the bound's
    width are drawn anew each time, so that trials which start together differ.
    """
    cube, predictions = model.cube, model.given(trials)
    posterior, tried = predictions.posterior, np.array([trial.point for trial in trials])
    waiting = None
    if pending:
        waiting = posterior.predict(model.inputs(pending, np.arange(len(pending)), 0))
    log_cost = _log_cost_weights(cube, predictions.subset)
    reference = predictions.leader
    component = rng.choice(len(posterior.weights), p=posterior.weights)
    beta = rng.uniform(0, _MAX_BETA)

    def value(points: np.ndarray) -> np.ndarray:
        at = model.final_inputs(points)
        leads, variances = posterior.compare_final(posterior.predict(at), reference, waiting)
        bound = leads[:, component] + beta * np.sqrt(variances)
        edges = (filled(2 * points[:, ~cube.discrete] - 1, 0) ** 4).sum(1)
        worth = bound - _COST_WEIGHT * at.coordinates @ log_cost - _EDGE_WEIGHT * edges
        return np.where(near_copies(cube, points, tried), worth - 1e3, worth)

    def neighbours(parents: np.ndarray) -> np.ndarray:
        chosen = parents[rng.integers(len(parents), size=_NEIGHBOURS)]
        return cube.around(chosen, rng.uniform(*_SPREAD, (_NEIGHBOURS, 1)), rng)

    points = cube.random(_RANDOM_POINTS, rng)
    if leaders := predictions.ranked[:_PARENTS]:
        points = np.vstack([points, neighbours(np.array([trial.point for trial in leaders]))])
    values = value(points)
    closer = neighbours(points[np.argsort(-values)[:_PARENTS]])
    return np.vstack([points, closer])[np.argsort(-np.append(values, value(closer)))]


def knowledge_gradient(
    model: ScoreModel, predictions: Predictions, margin: float, rng: np.random.Generator
) -> float:
    """The most that one noisy final score is expected to raise the best prediction of a complete
    trial, in the units of `Objective.curve` (Frazier, Powell and Dayanik 2008).

    Only a lead of more than `margin` counts.
    """
    cube, posterior = model.cube, predictions.posterior
    best = next(trial for trial in predictions.ranked if len(trial.curve) > model.last_rung)
    others = [trial.point for trial in predictions.contenders if trial is not best]
    spread = rng.uniform(*_SPREAD, (_NEIGHBOURS, 1))
    near = cube.around(np.tile(best.point, (_NEIGHBOURS, 1)), spread, rng)
    points = np.vstack([cube.random(_RANDOM_POINTS, rng), near, *others])
    leads, variances = posterior.compare_final(
        *(posterior.predict(model.final_inputs(each)) for each in (points, best.point[None]))
    )
    lead = leads @ posterior.weights
    variances = variances + (leads - lead[:, None]) ** 2 @ posterior.weights
    # How far that score can move the prediction.
    sd = variances / np.sqrt(variances + posterior.score_variance * TOP_SLOPE**2)
    z = (lead - margin * TOP_SLOPE) / sd
    gains = lead * ndtr(z) + sd * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return float(gains.max() / TOP_SLOPE)


def near_copies(cube: Cube, points: np.ndarray, tried: np.ndarray) -> np.ndarray:
    """Whether each point makes the same choices as a tried one, and is close to it on every range.

    What counts as close shrinks as the trials fill the space.
    """
    if not len(tried):
        return np.zeros(len(points), bool)
    ranges = max(1, int((~cube.discrete).sum()))
    radius = min(_MAX_COPY_DISTANCE, (len(tried) + 1) ** (-1 / ranges) / 2)
    ours, theirs = (
        filled(each, -1) / np.where(cube.discrete, 1e-6, radius) for each in (points, tried)
    )
    return cdist(ours, theirs, "chebyshev").min(1) < 1


def _log_cost_weights(cube: Cube, trials: Sequence[Observation]) -> np.ndarray:
    """How much each coordinate adds to the logarithm of a trial's time, by ridge regression."""
    timed = [trial for trial in trials if trial.seconds > 0]
    if len(timed) < 2:
        return np.zeros(len(cube.feature_axes))
    features = cube.features(np.array([trial.point for trial in timed]))
    centred, logs = features - features.mean(0), np.log([trial.seconds for trial in timed])
    return np.linalg.solve(centred.T @ centred + 0.1 * np.eye(centred.shape[1]), centred.T @ logs)
