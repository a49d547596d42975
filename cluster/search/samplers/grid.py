"""Grid search, the full factorial design of Fisher (1935), "The Design of Experiments"."""

from collections.abc import Iterator
from functools import cached_property
from random import Random

from cluster.search.samplers import Candidate, Sampler
from cluster.search.state import SearchState
from cluster.spec.plan import Plan
from cluster.spec.spec import MAX_GRID
from search_spaces.space import Config


class GridSampler:
    def __init__(self, plan: Plan) -> None:
        self._spec = plan.spec

    def candidates(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        return map(Candidate, self._grid)

    @cached_property
    def _grid(self) -> list[Config]:
        """Shuffled, so that a search that ends early has still sampled the whole grid evenly."""
        space = self._spec.space
        configs = list(space.grid()) if space.size() <= MAX_GRID else []
        Random(self._spec.search.seed).shuffle(configs)
        return configs


SAMPLER: type[Sampler] = GridSampler
