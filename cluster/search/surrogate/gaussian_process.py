"""A Gaussian process over (config, rung), with a mixture of prior means.

See Swersky et al. (2014), "Freeze-Thaw Bayesian Optimization", and for the linear terms, Rasmussen
and Williams (2006), section 2.7. The means are in `prior_means.py`. They share one covariance, so
they cost one factorisation.

Optuna's own process has no such kernel or mean, and takes several times longer than a proposal may
(`python -m benchmarks.proposals`).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from cluster.run.objective import QUESTION_SD_IN_F1, SCORE_UNITS
from cluster.search.surrogate.encoding import RATE, Encoder, Inputs
from cluster.search.surrogate.prior import Prior
from cluster.search.surrogate.prior_means import PriorMeans

_OFFSET_SD = 3.0  # of each rung's level, which is thus left to the scores
_QUESTION_SD = QUESTION_SD_IN_F1 / SCORE_UNITS["f1"]
# Of the logarithms of `Hyperparameters`, around their defaults.
_HYPERPRIOR_SDS = {
    "lengths": 0.8,
    "smooth_sd": 1.2,
    "seed_sd": 1.2,
    "early_scale": 0.4,
    "rung_length": 0.8,
}
# What held on other data may not hold here. So each weight of the prior mean, and that of an
# earlier run, has a deviation of this share of itself.
_TRANSFER_SD = 0.7
# The recorded readers' settings matter little beside the rate, so the learned length scale is long.
# Of a reader without a recipe, any setting may matter as much as the rate.
_LENGTH_WITHOUT_RECIPE = 0.8
_PENDING_NOISE = 0.1  # the variance with which a running trial's score is taken to arrive


class Hyperparameters(NamedTuple):
    """The part of the kernel that each search refits to its own scores. See `prior.Covariance`."""

    lengths: np.ndarray  # for each axis of the cube
    smooth_sd: float
    seed_sd: float
    early_scale: float
    rung_length: float


class Embedded(NamedTuple):
    """Inputs, with the parts of the kernel that each row has by itself."""

    at: Inputs
    scaled: np.ndarray  # the coordinates in length scales, times √5 as the Matérn 5/2 kernel has it
    basis: np.ndarray  # the functions whose weights are uncertain, times those weights' deviations


class GaussianProcess:
    """The prior mean and covariance for one search space."""

    def __init__(self, prior: Prior, encoder: Encoder, earlier_runs: int = 0) -> None:
        self.means = PriorMeans(prior, encoder, earlier_runs)
        self._prior, self._axes = prior, encoder.cube.feature_axes
        given, early = prior.covariance, encoder.earliness
        self._weight_sds = np.hypot(given.weight_sd, _TRANSFER_SD * self.means.weights)
        # For each pair of rungs.
        self._apart, self._both = abs(early[:, None] - early), early[:, None] + early
        self._seed = given.seed_early_scale**self._both * np.exp(
            -self._apart / given.seed_rung_length
        )
        self._levels = _OFFSET_SD * np.eye(len(early))
        number_length = given.number_length if encoder.has_recipe else _LENGTH_WITHOUT_RECIPE
        lengths = [
            (axis.key == RATE and axis.length_of_factor(np.exp(given.rate_length)))
            or (number_length if axis.ordered else given.option_length)
            for axis in encoder.cube.axes
        ]
        self.defaults = Hyperparameters(
            np.array(lengths, float),
            given.smooth_sd,
            given.seed_sd,
            given.early_scale,
            given.rung_length,
        )

    def embed(self, at: Inputs, fitted: Hyperparameters) -> Embedded:
        final, early = self._weight_sds
        basis = [
            final * at.features,
            early * at.features * at.earliness[:, None],
            self._prior.covariance.linear_sd * at.coordinates,
            _TRANSFER_SD / np.sqrt(max(1, at.transfer.shape[1])) * at.transfer,
            self._levels[at.rung],
        ]
        scaled = at.coordinates * (np.sqrt(5) / fitted.lengths[self._axes])
        return Embedded(at, scaled, np.concatenate(basis, axis=1))

    def covariance(self, left: Embedded, right: Embedded, fitted: Hyperparameters) -> np.ndarray:
        distance = cdist(left.scaled, right.scaled)
        total = (1 + distance * (1 + distance / 3)) * np.exp(-distance)
        total *= self._smooth(fitted)[:, right.at.rung][left.at.rung]
        total += self._fixed(left, right)
        if left.at.slope.any() and right.at.slope.any():
            total += fitted.seed_sd**2 * self._same_training(left.at, right.at)
        return total

    def final_variances(self, rows: Embedded, fitted: Hyperparameters) -> np.ndarray:
        """The diagonal of `covariance`, for rows at the last rung."""
        return fitted.smooth_sd**2 + (fitted.seed_sd * rows.at.slope) ** 2 + (rows.basis**2).sum(1)

    def fit(self, at: Inputs, values: np.ndarray, questions: int) -> Hyperparameters:
        """The most probable hyperparameters, given these scores."""
        likeliest = Posterior(self, self.defaults, at, values, questions).weights.argmax()
        residuals, rows = values - self.means(at)[:, likeliest], self.embed(at, self.defaults)
        rest, own = self._fixed(rows, rows) + _noise(at, questions), self._same_training(at, at)
        pairs = np.ix_(at.rung, at.rung)
        apart, both = self._apart[pairs], self._both[pairs]
        centre = np.log([*self.defaults.lengths, *self.defaults[1:]])
        sizes = [np.size(each) for each in self.defaults]
        sd = np.repeat([_HYPERPRIOR_SDS[name] for name in Hyperparameters._fields], sizes)

        def named(logs: np.ndarray) -> Hyperparameters:
            return Hyperparameters(np.exp(logs[: sizes[0]]), *np.exp(logs[sizes[0] :]))

        def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
            """The negative log posterior and its gradient."""
            fitted = named(logs)
            scaled = at.coordinates * (np.sqrt(5) / fitted.lengths[self._axes])
            distance = cdist(scaled, scaled)
            decay = self._smooth(fitted)[pairs] * np.exp(-distance)
            matern, seed = (1 + distance * (1 + distance / 3)) * decay, fitted.seed_sd**2 * own
            whitener = _whitener(rest + matern + seed)
            inverse = whitener.T @ whitener
            solved = inverse @ residuals
            by_covariance = (inverse - np.outer(solved, solved)) / 2
            slope, by_matern = by_covariance * (1 + distance) / 3 * decay, by_covariance * matern
            by_feature = 2 * (slope.sum(1) @ scaled**2 - (scaled * (slope @ scaled)).sum(0))
            gradient = [
                *np.bincount(self._axes, by_feature, len(fitted.lengths)),
                2 * by_matern.sum(),
                2 * np.vdot(by_covariance, seed),
                np.vdot(by_matern, both),
                np.vdot(by_matern, apart) / fitted.rung_length,
            ]
            away = (logs - centre) / sd
            value = (residuals @ solved + away @ away) / 2 - np.log(whitener.diagonal()).sum()
            return value, gradient + away / sd

        bounds = np.column_stack([centre - 3, centre + 3])
        return named(minimize(loss, centre, jac=True, bounds=bounds, options={"maxiter": 8}).x)

    def _smooth(self, fitted: Hyperparameters) -> np.ndarray:
        """The Matérn term's covariance from rung to rung."""
        scales = fitted.smooth_sd**2 * fitted.early_scale**self._both
        return scales * np.exp(-self._apart / fitted.rung_length)

    def _same_training(self, left: Inputs, right: Inputs) -> np.ndarray:
        """The covariance that a training's seed adds, if its deviation is 1."""
        total = np.zeros((len(left.trial), len(right.trial)))
        a, b = np.nonzero(left.trial[:, None] == right.trial)
        total[a, b] = self._seed[left.rung[a], right.rung[b]] * left.slope[a] * right.slope[b]
        return total

    def _fixed(self, left: Embedded, right: Embedded) -> np.ndarray:
        """The terms that are not refitted: the basis, and each model family's head start."""
        total = left.basis @ right.basis.T
        if right.at.earliness.any():
            head_start = self._prior.covariance.family_sd**2 * left.at.earliness[:, None]
            total += head_start * right.at.earliness * (left.at.family[:, None] == right.at.family)
        return total


class Predicted(NamedTuple):
    """What the scores say of some rows."""

    rows: Embedded
    means: np.ndarray  # [rows, components]
    cross: np.ndarray  # [scores, rows]: their covariance with the whitened scores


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
        self._process, self.fitted, self._seen = process, fitted, process.embed(seen, fitted)
        covariance = process.covariance(self._seen, self._seen, fitted) + _noise(seen, questions)
        # Of a final score around its config's, from the seed and the draw of the questions.
        self.score_variance = fitted.seed_sd**2 + _QUESTION_SD**2 / questions
        self._whitener = _whitener(covariance)
        self._whitened = self._whitener @ (values[:, None] - process.means(seen))
        joint = process.means.log_probabilities - (self._whitened**2).sum(0) / 2
        total = np.logaddexp.reduce(joint)
        self.weights = np.exp(joint - total)  # of the mixture's components
        self.log_likelihood = total + np.log(self._whitener.diagonal()).sum()

    def predict(self, at: Inputs) -> Predicted:
        process, rows = self._process, self._process.embed(at, self.fitted)
        cross = self._whitener @ process.covariance(self._seen, rows, self.fitted)
        return Predicted(rows, process.means(at) + cross.T @ self._whitened, cross)

    def mean(self, at: Inputs) -> np.ndarray:
        return self.predict(at).means @ self.weights

    def covariance(self, left: Predicted, right: Predicted) -> np.ndarray:
        """The components share it."""
        prior = self._process.covariance(left.rows, right.rows, self.fitted)
        return prior - left.cross.T @ right.cross

    def final_variances(self, of: Predicted) -> np.ndarray:
        """The diagonal of `covariance`, for rows at the last rung."""
        return (self._process.final_variances(of.rows, self.fitted) - (of.cross**2).sum(0)).clip(0)

    def compare_final(
        self, of: Predicted, reference: Predicted, pending: Predicted | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's lead over the one row of `reference`, by component, and its variance.

        The scores of `pending` rows are taken to arrive as predicted, which lowers the variances.
        """
        variances = self.final_variances(of) + self.final_variances(reference)
        variances -= 2 * self.covariance(reference, of)[0]
        if pending is not None:
            own = self.covariance(pending, pending) + _PENDING_NOISE * np.eye(len(pending.means))
            shared = self.covariance(pending, of) - self.covariance(pending, reference)
            variances -= ((_whitener(own) @ shared) ** 2).sum(0)
        return of.means - reference.means, variances.clip(1e-12)


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor."""
    if not len(covariance):
        return covariance
    return dtrtri(np.linalg.cholesky(covariance), lower=True)[0]


def _noise(at: Inputs, questions: int) -> np.ndarray:
    """The covariance that the draw of the validation questions adds to the targets."""
    return np.diag((_QUESTION_SD * at.slope) ** 2 / questions + 1e-8)
