"""Optuna's CMA-ES: Hansen (2016), "The CMA Evolution Strategy: A Tutorial".

Choices, and settings that only some branches have, are drawn at random. Its state is not stored, so
a resumed search starts its distribution anew.
"""

from optuna.samplers import BaseSampler, CmaEsSampler

from cluster.search.samplers import Sampler
from cluster.search.samplers._optuna import OptunaSampler


class CmaEs(OptunaSampler):
    def sampler(self, seed: int) -> BaseSampler:
        return CmaEsSampler(seed=seed)


SAMPLER: type[Sampler] = CmaEs
