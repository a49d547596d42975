"""Random search: Bergstra and Bengio (2012), "Random Search for Hyper-Parameter Optimization"."""

from collections.abc import Iterator
from random import Random

from cluster.search.samplers import Candidate, Sampler
from cluster.search.state import SearchState
from cluster.spec.plan import Plan
from search_spaces.space import random_chooser

_MAX_CANDIDATES = 2000


class RandomSampler:
    def __init__(self, plan: Plan) -> None:
        self._space = plan.spec.space

    def candidates(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        return (Candidate(self._space.draw(random_chooser(rng))) for _ in range(_MAX_CANDIDATES))


SAMPLER: type[Sampler] = RandomSampler
