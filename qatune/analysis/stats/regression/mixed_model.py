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

_STEPS = 10
_TERM_PRIOR_WEIGHT = 1.5
_NOISE_PRIOR_WEIGHT = 3.0  # a later rung's noise starts as the first's, worth this many trials
_SEEDS_WEIGHT = 12  # the most that the seeds' spread counts for, in trials, against a poor fit
_MIN_NOISE = 0.01  # a variance, so that identical scores divide nothing by zero
_CARRIED, _CARRIED_WEIGHT = 0.6, 6.0  # the share of the noise expected to carry over
_SOUGHT = 0.7, 0.2  # the variances, over the noise's, of weights and changes that a test looks for
_DRAWS = 10000
_OUTLIER = 2.5  # in deviations. A score further out counts for less.


class Scores(NamedTuple):
    """Of one rung. Each rung's trials are among those of the rung before."""

    trials: np.ndarray  # rows of the columns, rising
    values: np.ndarray
    seeds: Spread | None


@dataclass(frozen=True)
class Belief:
    """Student's t distribution of the last rung's level, followed by its weights."""

    mean: np.ndarray
    covariance: np.ndarray
    freedom: float


class Fit:
    def __init__(
        self,
        columns: np.ndarray,
        terms: np.ndarray,
        expected: np.ndarray,
        rungs: Sequence[Scores],
    ) -> None:
        """`terms` gives each column's term, and `expected` each term's variance over the noise."""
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
        self._trust = [np.ones(len(rung.trials)) for rung in rungs]
        self._carried = np.full(len(rungs), _CARRIED)
        spread = max(_MIN_NOISE, float(rungs[0].values.var()))
        guesses = [rung.seeds.variance_of_mean if rung.seeds else spread / 2 for rung in rungs]
        self._noises = np.clip(guesses, _MIN_NOISE, None)  # of what each rung adds
        self._expected = np.repeat(np.append(0, expected), 2)
        self._variances = self._expected * spread
        self._variances[:2] = 1e6  # the levels are free
        self.noise, self._freedoms = (
            spread,
            np.ones(len(rungs)),
        )  # `noise` is all of the last rung's
        for _ in range(_STEPS):
            self._step()
        self._gather()

    def belief(self, freed: Mapping[int, float]) -> Belief:
        """The weights of the terms asked about should not be pulled towards 0, nor towards those
        of the earlier rungs. `freed` gives the least variance of each, over the noise's."""
        variances = self._variances.copy()
        for term, least in freed.items():
            own = 2 * (term + 1)
            variances[own] = max(variances[own], least * self.noise)
            variances[own + 1] = max(variances[own + 1], variances[own])
        mean, covariance = self._solve(variances)
        return Belief(
            mean[: self._width], covariance[: self._width, : self._width], self._freedoms[-1]
        )

    def chance(self, term: int, pairs: Sequence[int]) -> float:
        """The p-value of a term's having no effect at any rung, alone or in its `pairs`.

        The statistic is the exponent of the Bayes factor for a modest effect that changes little
        between rungs. So a trend counts for more than a wiggle, and rungs that agree add up.
        """
        variances, own = self._variances.copy(), self._term == term + 1
        variances[2 * term + 2 : 2 * term + 4] = np.array(_SOUGHT) * self.noise
        for pair in pairs:
            variances[2 * pair + 2 : 2 * pair + 4] = 1e-9
        mean, covariance = self._solve(variances)
        scales = np.sqrt(variances[self._group][own])
        mean, covariance = mean[own] / scales, covariance[own][:, own] / np.outer(scales, scales)
        statistic = mean @ np.linalg.solve(covariance, mean)
        # Without an effect, that is a sum of squares of Student's t, with these weights.
        learned = 1 - np.linalg.eigvalsh(covariance)
        rng, freedom = np.random.default_rng(0), self._freedoms[0]
        by_chance = rng.standard_normal((_DRAWS, len(learned))) ** 2 @ learned
        return float((by_chance * freedom / rng.chisquare(freedom, _DRAWS) >= statistic).mean())

    def _gather(self) -> None:
        """The normal equations, on what each score adds to the trial's score a rung earlier."""
        self._grams, self._pull = [], np.zeros(len(self._group))
        for n, (design, rung) in enumerate(zip(self._designs, self._rungs, strict=True)):
            values = rung.values
            if n:
                earlier = self._earlier[n - 1]
                design = design - self._carried[n] * self._designs[n - 1][earlier]
                values = values - self._carried[n] * self._rungs[n - 1].values[earlier]
            weighted = design.T * (self._trust[n] / self._noises[n])
            self._grams.append(weighted @ design)
            self._pull += weighted @ values

    def _solve(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        covariance = np.linalg.inv(sum(self._grams) + np.diag(1 / variances[self._group]))
        return covariance @ self._pull, covariance

    def _step(self) -> None:
        self._gather()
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
            seeds, carried = self._rungs[n].seeds, 0.0
            prior, weight = _MIN_NOISE, 0.01
            if n:
                rows = self._earlier[n - 1]
                before, design = errors[n - 1][rows], self._designs[n - 1][rows]
                # The fit has taken up some of each error. Its own uncertainty makes up for that.
                unsure, pull = design @ covariance, _CARRIED_WEIGHT * self._noises[n]
                shared = error @ before + (unsure * self._designs[n]).sum() + pull * _CARRIED
                carried = shared / (before @ before + (unsure * design).sum() + pull)
                self._carried[n] = carried = min(max(carried, 0), 0.9)
                error = error - carried * before
                prior, weight = earlier * (1 - carried**2), _NOISE_PRIOR_WEIGHT
            least = seeds.variance_of_mean * (1 - carried**2) if seeds else 0.0
            if seeds:  # they show the least that the noise can be
                prior, weight = least, min(seeds.freedom, _SEEDS_WEIGHT)
            spare = max(0.0, len(error) - float((self._grams[n] * covariance).sum()))
            noise = (self._trust[n] @ error**2 + weight * prior) / (spare + weight)
            self._noises[n] = noise = max(noise, least, _MIN_NOISE)
            known = (seeds.freedom - weight) * (least / noise) ** 2 if seeds else 0.0
            self._freedoms[n] = max(1.0, spare + weight + known)
            limit = _OUTLIER * noise**0.5
            self._trust[n] = limit / abs(error).clip(limit)
            self.noise = earlier = float(noise + carried**2 * earlier)
