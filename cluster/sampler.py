"""Proposing new configs. It keeps no state of its own: each proposal is derived from the trials."""

import random
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

from cluster.recipes import recipe
from cluster.record import Trial
from cluster.spec import Spec
from cluster.tpe import Tpe
from search_spaces.space import Config, Variant, random_chooser
from trainables.config import TrialConfig

_STARTUP_TRIALS = 8
_RANDOM_TRIES = 2000
_MOST_LISTED = 100_000

# The guided sampler's mix. Random configs join late, since a short search cannot afford them, and
# TPE later still: with few trials it fixates on the first fair one.
_SAMPLED_BEFORE_RANDOM = 16
_RANDOM_SHARE = 0.25
_TPE_SHARE = 0.4
_SCORED_BEFORE_TPE = 30
_MOST_EXACT_RECIPES = 4
_RECIPE_TRIES = 20


class Sampler:
    """Never proposes a config that is invalid, or that would train like one already tried."""

    def __init__(
        self, spec: Spec, resolve: Callable[[Config], TrialConfig | None], epochs: float
    ) -> None:
        self._space, self._settings, self._listed = spec.space, spec.search, spec.listed()
        self._resolve = resolve
        self._epochs = epochs
        self._tpe = Tpe(spec.space)
        self._seen: set[int] = set()
        self._tried: set[Any] = set()
        self._sampled = 0

    def propose(self, ranked: list[Trial]) -> Trial | None:
        """The next trial after those in `ranked` (best first), or None if the space is used up."""
        for trial in ranked:
            if trial.number not in self._seen:
                self._seen.add(trial.number)
                self._sampled += trial.listed is None and trial.origin is None
                self._tried.add(TrialConfig.from_flat(trial.config).identity())
        number = max(self._seen, default=-1) + 1
        for source, candidate in self._candidates(ranked, number):
            config = self._resolve(candidate)
            if config and config.identity() not in self._tried:
                return Trial(number=number, config=config.flat(), **source)
        return None

    def _candidates(
        self, ranked: list[Trial], number: int
    ) -> Iterator[tuple[dict[str, Any], Config]]:
        """Each with what its trial records of where it came from."""
        # Seeded by trial number, since a sampler that is rebuilt would repeat its first draw.
        rng = random.Random(f"{self._settings.seed}/{number}")
        draw, kind = partial(self._space.draw, random_chooser(rng)), self._settings.sampler
        listed = [t.listed for t in ranked if t.listed is not None] if self._listed else []
        for position in range(max(listed, default=-1) + 1, len(self._listed)):
            for _ in range(_RANDOM_TRIES):
                yield {"listed": position}, draw(self._listed[position])
        if kind == "guided" and self._sampled < len(self._models):
            for _ in range(_RECIPE_TRIES):
                yield {"recipe": True}, self._near_recipe(self._models[self._sampled], rng, 0)
        if kind == "guided":
            yield from (({}, config) for config in self._guided(ranked, rng))
        if kind == "tpe" and len(ranked) >= _STARTUP_TRIALS:
            yield from (({}, c) for c in self._tpe.candidates(ranked, rng.getrandbits(32)))
        if kind != "grid":
            yield from (({}, draw()) for _ in range(_RANDOM_TRIES))
        yield from (({}, config) for config in self._grid)

    def _guided(self, ranked: list[Trial], rng: random.Random) -> Iterator[Config]:
        """Configs near a recipe or TPE's, or none when it is a random one's turn."""
        variants, turn = self._space.variants, rng.random()
        if turn < _RANDOM_SHARE and self._sampled >= _SAMPLED_BEFORE_RANDOM:
            return
        scored = len(ranked) >= _SCORED_BEFORE_TPE and ranked[_SCORED_BEFORE_TPE - 1].evaluations
        if scored and turn < _RANDOM_SHARE + _TPE_SHARE:
            yield from self._tpe.candidates(ranked, rng.getrandbits(32))
        yield from (self._near_recipe(rng.choice(variants), rng, 1) for _ in range(_RECIPE_TRIES))

    def _near_recipe(self, variant: Variant, rng: random.Random, spread: float) -> Config:
        config = variant.draw(random_chooser(rng))
        for key, leaf in variant.leaves.items():  # the model's come first, and the rate fits them
            if leaf.searched and key in (known := recipe(config, self._epochs)):
                config[key] = leaf.value.near(known[key], rng, spread)
        return config

    @cached_property
    def _models(self) -> list[Variant]:
        """The first variant of each of the first few branches under `model`."""
        firsts: dict[Any, Variant] = {}
        for variant in self._space.variants:
            taken = [item for item in variant.branches.items() if item[0].startswith("model")]
            firsts.setdefault(tuple(taken), variant)
        return list(firsts.values())[:_MOST_EXACT_RECIPES]

    @cached_property
    def _grid(self) -> list[Config]:
        """Shuffled, so that a budget which ends early has still seen every side of it."""
        configs = list(self._space.grid()) if self._space.size() <= _MOST_LISTED else []
        random.Random(self._settings.seed).shuffle(configs)
        return configs
