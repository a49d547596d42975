"""A Gaussian process over (config, rung), with a mixture of prior means.

See Swersky et al. (2014), "Freeze-Thaw Bayesian Optimization", and for the linear terms, Rasmussen
and Williams (2006), section 2.7. The prior does not know where the best learning rate lies, or how
much it matters. Each possibility is a component of the mixture, and the scores reweight them. The
components share one covariance, so they cost one factorisation.

Optuna's own process has no such kernel or mean, and takes several times longer than a proposal may
(`python -m benchmarks.proposals`).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit

from cluster.run.objective import SCORE_UNITS
from cluster.search.surrogate.encoding import FEATURES, RATE, Encoder, Inputs
from cluster.search.surrogate.prior import Prior

_OFFSET_SD = 3.0  # of each rung's level, which is thus left to the scores
# Of a model's F1 on one question, given the question's difficulty and the model's skill.
QUESTION_SD_IN_F1 = 25.0
_QUESTION_SD = QUESTION_SD_IN_F1 / SCORE_UNITS["f1"]
_RATE_STEP, _RATE_HEIGHTS = 0.5, (0.3, 1.0, 1.7)  # the grid of the mixture's components
# A recipe's rate is right with this probability, give or take a step. Or else any rate may be.
_RECIPE_PROBABILITY = 0.6
_HYPERPRIOR_SD = 0.8  # of the logarithm of a hyperparameter that a search refits
# What held on other data may not hold here. So each weight of the prior mean, and that of an
# earlier run, has a deviation of this share of itself.
_TRANSFER_SD = 0.7
# Without a recipe, the middle of each range is the first guess, and the mean falls away from it.
_CURVATURE = 0.3
_PENDING_NOISE = 0.1  # the variance with which a running trial's score is taken to arrive


class Hyperparameters(NamedTuple):
    """The part of the kernel that each search refits to its own scores."""

    lengths: np.ndarray  # for each axis of the cube
    smooth_sd: float
    seed_sd: float


class GaussianProcess:
    """The prior mean and covariance for one search space."""

    def __init__(self, prior: Prior, encoder: Encoder) -> None:
        self._prior, self._axes = prior, encoder.cube.feature_axes
        self._weights = np.array(
            [[each[name] for name in FEATURES] for each in (prior.weights, prior.early_weights)]
        )
        low, high, has_recipe = encoder.rate_range()
        self._best_rates, self._heights, self.log_weights = _mixture(low, high, has_recipe)
        self._curvature = 0 if has_recipe else _CURVATURE
        given = prior.covariance
        lengths = [
            (axis.key == RATE and axis.length_of_factor(np.exp(given.rate_length)))
            or (given.number_length if axis.ordered else given.option_length)
            for axis in encoder.cube.axes
        ]
        self.defaults = Hyperparameters(np.array(lengths, float), given.smooth_sd, given.seed_sd)

    def means(self, at: Inputs) -> np.ndarray:
        """`[rows, components]`."""
        rate, early = self._prior.rate, at.earliness
        low = (at.mean_rate - rate.low - rate.low_early * early)[:, None] - self._best_rates
        high = (at.peak_rate - rate.high - rate.high_early * early)[:, None] - self._best_rates
        response = rate.height * expit(low / rate.low_width) * expit(-high / rate.high_width)
        final, extra = self._weights @ at.features.T
        linear = final + early * extra + at.transfer.sum(1) / max(1, at.transfer.shape[1])
        linear = linear - self._curvature * (at.coordinates**2).sum(1)
        by_component = response[:, :, None] * self._heights
        return by_component.reshape(len(early), self.log_weights.size) + linear[:, None]

    def covariance(self, left: Inputs, right: Inputs, fitted: Hyperparameters) -> np.ndarray:
        distance = self._distances(left, right, fitted.lengths)
        matern = (1 + distance + distance**2 / 3) * np.exp(-distance)
        smooth, own, level = self._rung_covariances(left.earliness, right.earliness)
        same_family = left.family[:, None] == right.family
        family = self._prior.covariance.family_sd**2 * np.outer(left.earliness, right.earliness)
        return (
            fitted.smooth_sd**2 * smooth * matern
            + fitted.seed_sd**2
            * own
            * np.outer(left.slope, right.slope)
            * (left.trial[:, None] == right.trial)
            + self._basis(left) @ self._basis(right).T
            + family * same_family
            + level
        )

    def final_variances(self, at: Inputs, fitted: Hyperparameters) -> np.ndarray:
        """The diagonal of `covariance`, for rows at the last rung."""
        constant = fitted.smooth_sd**2 + _OFFSET_SD**2
        return constant + (fitted.seed_sd * at.slope) ** 2 + (self._basis(at) ** 2).sum(1)

    def fit(self, at: Inputs, values: np.ndarray, questions: int) -> Hyperparameters:
        """The most probable hyperparameters, given scores at one rung."""
        likeliest = Posterior(self, self.defaults, at, values, questions).weights.argmax()
        residuals = values - self.means(at)[:, likeliest]
        without = self.defaults._replace(smooth_sd=0, seed_sd=0)
        rest = self.covariance(at, at, without) + _noise(at, questions)
        given, early = self._prior.covariance, 2 * at.earliness[0]
        centre = np.log([*self.defaults.lengths, *self.defaults[1:]])

        def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
            """The negative log posterior and its gradient."""
            lengths, smooth = np.exp(logs[:-2]), given.early_scale**early * np.exp(2 * logs[-2])
            seed = given.seed_early_scale**early * np.exp(2 * logs[-1]) * at.slope**2
            distance = self._distances(at, at, lengths)
            decay = smooth * np.exp(-distance)
            matern = (1 + distance + distance**2 / 3) * decay
            factor = cholesky(rest + matern + np.diag(seed), lower=True, check_finite=False)
            inverse = cho_solve((factor, True), np.eye(len(seed)), check_finite=False)
            solved = inverse @ residuals
            by_covariance = (inverse - np.outer(solved, solved)) / 2
            slope = by_covariance * 5 / 3 * (1 + distance) * decay
            scaled = at.coordinates / lengths[self._axes]
            by_feature = 2 * (slope.sum(1) @ scaled**2 - (scaled * (slope @ scaled)).sum(0))
            by_length = np.bincount(self._axes, by_feature, len(lengths))
            by_sd = 2 * (by_covariance * matern).sum(), 2 * seed @ by_covariance.diagonal()
            away = (logs - centre) / _HYPERPRIOR_SD
            value = (residuals @ solved + away @ away) / 2 + np.log(factor.diagonal()).sum()
            return value, np.append(by_length, by_sd) + away / _HYPERPRIOR_SD

        bounds = np.column_stack([centre - 3, centre + 3])
        best = np.exp(minimize(loss, centre, jac=True, bounds=bounds, options={"maxiter": 8}).x)
        return Hyperparameters(best[:-2], best[-2], best[-1])

    def _distances(self, left: Inputs, right: Inputs, lengths: np.ndarray) -> np.ndarray:
        """In length scales, times √5 as the Matérn 5/2 kernel has it."""
        a, b = (side.coordinates / lengths[self._axes] for side in (left, right))
        squares = (a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T
        return np.sqrt(5 * squares.clip(0))

    def _rung_covariances(self, left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
        """Of the Matérn term, of the seed's term, and of the rungs' levels."""
        given = self._prior.covariance
        (a, rows), (b, columns) = (np.unique(side, return_inverse=True) for side in (left, right))
        apart, both = abs(a[:, None] - b), a[:, None] + b
        tables = (
            given.early_scale**both * np.exp(-apart / given.rung_length),
            given.seed_early_scale**both * np.exp(-apart / given.seed_rung_length),
            _OFFSET_SD**2 * (apart == 0),
        )
        return [table[:, columns][rows] for table in tables]

    def _basis(self, at: Inputs) -> np.ndarray:
        """The functions whose weights are uncertain, each times its weight's deviation."""
        given, runs = self._prior.covariance, max(1, at.transfer.shape[1])
        final, early = np.hypot(given.weight_sd, _TRANSFER_SD * self._weights)
        return np.hstack(
            [
                final * at.features,
                early * at.features * at.earliness[:, None],
                given.linear_sd * at.coordinates,
                _TRANSFER_SD / np.sqrt(runs) * at.transfer,
            ]
        )


class Posterior:
    """The process, given scores."""

    def __init__(
        self,
        process: GaussianProcess,
        fitted: Hyperparameters,
        seen: Inputs,
        values: np.ndarray,
        questions: int,
    ) -> None:
        self._process, self.fitted, self._seen = process, fitted, seen
        covariance = process.covariance(seen, seen, fitted) + _noise(seen, questions)
        self._factor = cholesky(covariance, lower=True, check_finite=False)
        self._whitened = self._whiten(values[:, None] - process.means(seen))
        joint = process.log_weights - (self._whitened**2).sum(0) / 2
        total = np.logaddexp.reduce(joint)
        self.weights = np.exp(joint - total)  # of the mixture's components
        self.log_likelihood = total - np.log(self._factor.diagonal()).sum()

    def mean(self, at: Inputs) -> np.ndarray:
        return self._predict(at)[0] @ self.weights

    def predict_final(self, at: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Each component's means, `[rows, components]`, and the variances that they share."""
        means, cross = self._predict(at)
        return means, (self._process.final_variances(at, self.fitted) - (cross**2).sum(0)).clip(0)

    def compare_final(
        self, at: Inputs, reference: Inputs, pending: Inputs | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `predict_final`, for each row's lead over the one row of `reference`.

        The scores of `pending` rows are taken to arrive as predicted, which lowers the variances.
        """
        process, fitted = self._process, self.fitted
        (means, cross), (base, base_cross) = self._predict(at), self._predict(reference)
        cross = cross - base_cross
        variances = process.final_variances(at, fitted) + process.final_variances(reference, fitted)
        variances -= 2 * process.covariance(reference, at, fitted)[0] + (cross**2).sum(0)
        if pending is not None:
            known = self._whiten(process.covariance(self._seen, pending, fitted))
            own = process.covariance(pending, pending, fitted) - known.T @ known
            shared = process.covariance(pending, at, fitted) - process.covariance(
                pending, reference, fitted
            )
            factor = cholesky(
                own + _PENDING_NOISE * np.eye(len(own)), lower=True, check_finite=False
            )
            explained = solve_triangular(
                factor, shared - known.T @ cross, lower=True, check_finite=False
            )
            variances -= (explained**2).sum(0)
        return means - base, variances.clip(1e-12)

    def _predict(self, at: Inputs) -> tuple[np.ndarray, np.ndarray]:
        cross = self._whiten(self._process.covariance(self._seen, at, self.fitted))
        return self._process.means(at) + cross.T @ self._whitened, cross

    def _whiten(self, columns: np.ndarray) -> np.ndarray:
        if not len(columns):
            return columns
        return solve_triangular(self._factor, columns, lower=True, check_finite=False)


def _noise(at: Inputs, questions: int) -> np.ndarray:
    """The covariance that the draw of the validation questions adds to the targets."""
    return np.diag((_QUESTION_SD * at.slope) ** 2 / questions + 1e-8)


def _mixture(
    low: float, high: float, has_recipe: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best rates and heights of the rate response, and each pair's log prior probability."""
    if low == high:  # the rate is not searched
        return np.zeros(1), np.ones(1), np.zeros(1)
    steps = np.arange(np.floor(low / _RATE_STEP) - 1, np.ceil(high / _RATE_STEP) + 2)
    near = np.exp(-(steps**2) / 2)
    trust = _RECIPE_PROBABILITY if has_recipe else 0
    probabilities = trust * near / near.sum() + (1 - trust) / len(steps)
    logs = np.log(probabilities.repeat(len(_RATE_HEIGHTS)) / len(_RATE_HEIGHTS))
    return steps * _RATE_STEP, np.array(_RATE_HEIGHTS), logs
