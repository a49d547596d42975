"""A linear mixed model of the scores at one rung and at the rungs that chose its trials.

    score at the rung      = level + columns @ weights + noise
    score a rung earlier   = another level + columns @ (weights + changes) + noise

A trial's noise carries over in part from one rung to the next. So the model knows that the trials
that went on were partly lucky, and what the stopped ones would have scored.

Each term (a setting, or a pair) has a variance of its own for its weights, and one for its changes.
They are estimated by the fixed point of MacKay (1992), "Bayesian Interpolation", with a weak prior.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qatune.analysis.stats.seeds import Spread

_ITERATIONS = 10
_TERM_PRIOR_WEIGHT = 1.5
_NOISE_PRIOR_WEIGHT = 3.0  # a later rung's noise starts as the first's, worth this many trials
_MAX_SEEDS_WEIGHT = 12  # of the seeds' spread against a poor fit, in trials
_MIN_NOISE = 0.01  # a variance, so that identical scores divide nothing by zero
_AUTOCORRELATION, _AUTOCORRELATION_WEIGHT = 0.6, 6.0  # prior share of noise that carries over
_TEST_VARIANCES = 0.2, 0.005  # of the weights and changes that a test looks for, over the noise's
_DRAWS = 10000
_HUBER_THRESHOLD = 2.5  # in standard deviations; a score further out gets less weight


class Scores(NamedTuple):
    """The scores at one rung. Each rung's trials are among those of the rung before."""

    trials: np.ndarray  # row indices into the design matrix, ascending
    values: np.ndarray
    seeds: Spread | None


@dataclass(frozen=True)
class Posterior:
    """Student's t distribution of the last rung's level, followed by its weights."""

    mean: np.ndarray
    covariance: np.ndarray
    freedom: float


class MixedModel:
    """The mixed model, fitted on construction."""

    def __init__(
        self,
        columns: np.ndarray,
        terms: np.ndarray,
        expected: np.ndarray,
        rungs: Sequence[Scores],
        min_noise: float = 0.0,
    ) -> None:
        """`terms` gives each column's term, and `expected` each term's variance over the noise.

        `min_noise` is a variance that the scores are known to have.
        """
        self._min_noise = min_noise
        self._rungs, self._width = rungs, 1 + columns.shape[1]
        # Weights come in blocks: the last rung's, then the changes to each rung before it.
        # A block begins with its level, which counts as term 0.
        self._term = np.tile(np.append(0, terms + 1), len(rungs))
        is_change = np.arange(len(self._term)) >= self._width
        self._group = 2 * self._term + is_change
        with_level = np.column_stack([np.ones(len(columns)), columns])
        self._designs = [
            np.kron(np.arange(len(rungs)) < len(rungs) - n, with_level[rung.trials])
            for n, rung in enumerate(rungs)
        ]
        self._earlier = [np.searchsorted(a.trials, b.trials) for a, b in pairwise(rungs)]
        self._huber_weights = [np.ones(len(rung.trials)) for rung in rungs]
        self._autocorrelations = np.full(len(rungs), _AUTOCORRELATION)
        spread = max(_MIN_NOISE, float(rungs[0].values.var()))
        guesses = [rung.seeds.variance_of_mean if rung.seeds else spread / 2 for rung in rungs]
        self._noises = np.clip(guesses, _MIN_NOISE, None)  # of what each rung adds
        self._expected = np.repeat(np.append(0, expected), 2)
        self._variances = self._expected * spread
        self._variances[:2] = 1e6  # the levels are free
        self.noise = spread  # the last rung's total noise variance
        self._freedoms = np.ones(len(rungs))
        for _ in range(_ITERATIONS):
            self._step()
        self._build_normal_equations()

    def posterior(self, unshrunk: Mapping[int, float]) -> Posterior:
        """The posterior, with less shrinkage for the terms that are asked about.

        Their weights should not be pulled towards 0, nor towards those of the earlier rungs.
        `unshrunk` gives the minimum variance of each such term, relative to the noise's.
        """
        variances = self._variances.copy()
        for term, floor in unshrunk.items():
            own = 2 * (term + 1)
            variances[own] = max(variances[own], floor * self.noise)
            variances[own + 1] = max(variances[own + 1], variances[own])
        mean, covariance = self._solve(variances)
        return Posterior(
            mean[: self._width], covariance[: self._width, : self._width], self._freedoms[-1]
        )

    def p_value(self, term: int) -> float:
        """The p-value of a term's having no effect at any rung.

        The statistic is the exponent of the Bayes factor for a modest effect that changes little
        between rungs. So a trend counts for more than a wiggle, and rungs that agree add up.
        """
        variances, own = self._variances.copy(), self._term == term + 1
        variances[2 * term + 2 : 2 * term + 4] = np.array(_TEST_VARIANCES) * self.noise
        mean, covariance = self._solve(variances)
        scales = np.sqrt(variances[self._group][own])
        mean, covariance = mean[own] / scales, covariance[own][:, own] / np.outer(scales, scales)
        statistic = mean @ np.linalg.solve(covariance, mean)
        # Without an effect, that is a sum of squares of Student's t, with these weights.
        learned = 1 - np.linalg.eigvalsh(covariance)
        rng, freedom = np.random.default_rng(0), self._freedoms[0]
        null_draws = rng.standard_normal((_DRAWS, len(learned))) ** 2 @ learned
        return float((null_draws * freedom / rng.chisquare(freedom, _DRAWS) >= statistic).mean())

    def _build_normal_equations(self) -> None:
        """The normal equations, on what each score adds to the trial's score a rung earlier."""
        self._grams, self._right_side = [], np.zeros(len(self._group))
        for n, (design, rung) in enumerate(zip(self._designs, self._rungs, strict=True)):
            values = rung.values
            if n:
                earlier = self._earlier[n - 1]
                design = design - self._autocorrelations[n] * self._designs[n - 1][earlier]
                values = values - self._autocorrelations[n] * self._rungs[n - 1].values[earlier]
            weighted = design.T * (self._huber_weights[n] / self._noises[n])
            self._grams.append(weighted @ design)
            self._right_side += weighted @ values

    def _solve(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        covariance = np.linalg.inv(sum(self._grams) + np.diag(1 / variances[self._group]))
        return covariance @ self._right_side, covariance

    def _step(self) -> None:
        self._build_normal_equations()
        mean, covariance = self._solve(self._variances)
        self._update_noise(mean, covariance)
        count = len(self._variances)
        learned = 1 - covariance.diagonal() / self._variances[self._group]
        squares = np.bincount(self._group, mean**2, count)
        squares += _TERM_PRIOR_WEIGHT * self._expected * self.noise
        weights = np.bincount(self._group, learned, count) + _TERM_PRIOR_WEIGHT
        self._variances[2:] = (squares / weights)[2:]

    def _update_noise(self, mean: np.ndarray, covariance: np.ndarray) -> None:
        errors = [r.values - d @ mean for r, d in zip(self._rungs, self._designs, strict=True)]
        earlier = 0.0  # the whole noise of the rung before
        for n, error in enumerate(errors):
            seeds, rho = self._rungs[n].seeds, 0.0
            prior, weight = _MIN_NOISE, 0.01
            if n:
                rows = self._earlier[n - 1]
                before, design = errors[n - 1][rows], self._designs[n - 1][rows]
                # The fit has taken up some of each error. Its own uncertainty makes up for that.
                uncertainty, shrinkage = (
                    design @ covariance,
                    _AUTOCORRELATION_WEIGHT * self._noises[n],
                )
                shared = (
                    error @ before
                    + (uncertainty * self._designs[n]).sum()
                    + shrinkage * _AUTOCORRELATION
                )
                rho = shared / (before @ before + (uncertainty * design).sum() + shrinkage)
                self._autocorrelations[n] = rho = min(max(rho, 0), 0.9)
                error = error - rho * before
                prior, weight = earlier * (1 - rho**2), _NOISE_PRIOR_WEIGHT
            floor = seeds.variance_of_mean * (1 - rho**2) if seeds else 0.0
            if seeds:  # their spread is a lower bound on the noise
                prior, weight = floor, min(seeds.freedom, _MAX_SEEDS_WEIGHT)
            residual_freedom = max(0.0, len(error) - float((self._grams[n] * covariance).sum()))
            noise = (self._huber_weights[n] @ error**2 + weight * prior) / (
                residual_freedom + weight
            )
            self._noises[n] = noise = max(noise, floor, self._min_noise * (1 - rho**2), _MIN_NOISE)
            known = (seeds.freedom - weight) * (floor / noise) ** 2 if seeds else 0.0
            self._freedoms[n] = max(1.0, residual_freedom + weight + known)
            limit = _HUBER_THRESHOLD * noise**0.5
            self._huber_weights[n] = limit / abs(error).clip(limit)
            self.noise = earlier = float(noise + rho**2 * earlier)
