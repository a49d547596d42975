"""Optuna's TPE: Bergstra et al. (2011), "Algorithms for Hyper-Parameter Optimization"."""

from optuna.samplers import BaseSampler, TPESampler

from cluster.search.samplers import Sampler
from cluster.search.samplers._optuna import OptunaSampler


class Tpe(OptunaSampler):
    def sampler(self, seed: int) -> BaseSampler:
        return TPESampler(n_startup_trials=8, seed=seed, multivariate=True, group=True)


SAMPLER: type[Sampler] = Tpe
