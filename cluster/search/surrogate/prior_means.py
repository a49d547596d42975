"""The prior means of the Gaussian process: a mixture, which the scores reweight.

The prior does not know where the best learning rate lies or how much it matters, whether the
recorded curves hold for this data at all, or whether the earlier runs do. Each combination of
answers is a component.
"""

import numpy as np
from scipy.special import expit

from cluster.search.surrogate.encoding import FEATURES, Encoder, Inputs
from cluster.search.surrogate.prior import Prior

_RATE_STEP, _RATE_HEIGHTS = 0.5, (0.3, 1.0, 1.7)  # the grid of best rates, and of their effects
# A recipe's rate is right with this probability, give or take a step. Or else any rate may be.
_RECIPE_PROBABILITY = 0.6
# That the recorded curves say nothing about this search, and likewise that the earlier runs do not.
_IRRELEVANT_PROBABILITY = 0.5


class PriorMeans:
    def __init__(self, prior: Prior, encoder: Encoder, earlier_runs: int) -> None:
        self._rate, self._earlier_runs = prior.rate, earlier_runs
        self.weights = np.array(  # of the features: at the end, and what is added early on
            [[each[name] for name in FEATURES] for each in (prior.weights, prior.early_weights)]
        )
        self._best_rates, self._heights, probabilities = _rate_grid(encoder)
        trust = 1 - _IRRELEVANT_PROBABILITY
        probabilities = np.append(trust * probabilities, 1 - trust)
        if earlier_runs:
            probabilities = np.outer([trust, 1 - trust], probabilities).ravel()
        self.log_probabilities = np.log(probabilities)

    def __call__(self, at: Inputs) -> np.ndarray:
        """`[rows, components]`."""
        rate, early = self._rate, at.earliness
        low = (at.mean_rate - rate.low - rate.low_early * early)[:, None] - self._best_rates
        high = (at.peak_rate - rate.high - rate.high_early * early)[:, None] - self._best_rates
        response = rate.height * expit(low / rate.low_width) * expit(-high / rate.high_width)
        final, extra = self.weights @ at.features.T
        linear = (final + early * extra)[:, None]
        learned = [height * response + linear for height in self._heights]
        means = np.concatenate([*learned, np.zeros_like(linear)], axis=1)
        if not self._earlier_runs:
            return means
        return np.concatenate([means + at.transfer.mean(1, keepdims=True), means], axis=1)


def _rate_grid(encoder: Encoder) -> tuple[np.ndarray, tuple[float, ...], np.ndarray]:
    """The best rates and heights of the rate response, and each pair's probability, by height."""
    low, high = encoder.rate_range()
    if low == high:  # the rate is not searched
        return np.zeros(1), (1.0,), np.ones(1)
    steps = np.arange(np.floor(low / _RATE_STEP) - 1, np.ceil(high / _RATE_STEP) + 2)
    near = np.exp(-(steps**2) / 2)
    trust = _RECIPE_PROBABILITY if encoder.has_recipe else 0
    by_rate = trust * near / near.sum() + (1 - trust) / len(steps)
    heights = len(_RATE_HEIGHTS)
    return steps * _RATE_STEP, _RATE_HEIGHTS, np.tile(by_rate / heights, heights)
