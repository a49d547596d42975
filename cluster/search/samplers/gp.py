"""Optuna's Gaussian process, after Snoek et al. (2012), "Practical Bayesian Optimization of
Machine Learning Algorithms". Settings that only some branches have are drawn at random.
"""

from optuna.samplers import BaseSampler, GPSampler

from cluster.search.samplers import Sampler
from cluster.search.samplers._optuna import OptunaSampler


class Gp(OptunaSampler):
    def sampler(self, seed: int) -> BaseSampler:
        return GPSampler(seed=seed, n_startup_trials=8)


SAMPLER: type[Sampler] = Gp
