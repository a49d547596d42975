"""Samplers propose the configs to try. `search.sampler: NAME` takes `NAME.py`."""

from collections.abc import Iterator
from importlib import import_module
from random import Random
from typing import NamedTuple, Protocol

from cluster.search.state import SearchState
from cluster.spec.plan import Plan
from search_spaces.space import Config


class Candidate(NamedTuple):
    config: Config
    proposer: str = ""  # for the leaderboard, if it is not simply the sampler's name


class Sampler(Protocol):
    """Proposes from the search state and `rng` alone, so a resumed search proposes the same."""

    def __init__(self, plan: Plan) -> None: ...

    def candidates(self, search: SearchState, rng: Random) -> Iterator[Candidate]:
        """Configs for the next trial, the preferred first, and only finitely many.

        They need not be valid or new: the first that is both is taken, or else a random one.
        """


def load_sampler(name: str, plan: Plan) -> Sampler:
    return import_module(f"{__name__}.{name}").SAMPLER(plan)
