"""Start from configs that are known to work, and let chance and TPE join in later.

It mixes a prior, random draws and the best results so far as PriorBand does: Mallik et al. (2023),
"PriorBand: Practical Hyperparameter Optimization in the Age of Deep Learning".
"""

from collections.abc import Iterator
from random import Random
from typing import Any

from cluster.search.recipes import recipe
from cluster.search.samplers import Candidate, Sampler
from cluster.search.samplers.tpe import TpeSampler
from cluster.search.situation import Situation
from cluster.spec.plan import Plan
from search_spaces.space import Config, Variant, random_chooser

# Random configs join late, since a short search cannot afford them, and TPE later still: with few
# trials it fixates on the first fair one.
_SAMPLED_BEFORE_RANDOM, _RANDOM_SHARE = 16, 0.25
_SCORED_BEFORE_TPE, _TPE_SHARE = 30, 0.4
_MOST_EXACT_RECIPES = 4
_TRIES = 20


class GuidedSampler:
    def __init__(self, plan: Plan) -> None:
        self._variants, self._epochs = plan.spec.space.variants, plan.epochs
        self._tpe = TpeSampler(plan)
        firsts: dict[Any, Variant] = {}
        for variant in self._variants:
            taken = [item for item in variant.branches.items() if item[0].startswith("model")]
            firsts.setdefault(tuple(taken), variant)
        # One variant for each of the first few branches under `model`.
        self._models = list(firsts.values())[:_MOST_EXACT_RECIPES]

    def candidates(self, search: Situation, rng: Random) -> Iterator[Candidate]:
        sampled = sum(t.listed is None and t.origin is None for t in search.trials)
        if sampled < len(self._models):
            for _ in range(_TRIES):
                yield Candidate(self._near_recipe(self._models[sampled], rng, 0), recipe=True)
        turn = rng.random()
        if turn < _RANDOM_SHARE and sampled >= _SAMPLED_BEFORE_RANDOM:
            return  # which leaves it to chance
        scored = len(search.standings.fields[0])
        if scored >= _SCORED_BEFORE_TPE and turn < _RANDOM_SHARE + _TPE_SHARE:
            yield from self._tpe.candidates(search, rng)
        for _ in range(_TRIES):
            yield Candidate(self._near_recipe(rng.choice(self._variants), rng, 1))

    def _near_recipe(self, variant: Variant, rng: Random, spread: float) -> Config:
        config = variant.draw(random_chooser(rng))
        # The model's keys come first, so the recipe's learning rate fits the width just chosen.
        for key, leaf in variant.leaves.items():
            if leaf.searched and key in (known := recipe(config, self._epochs)):
                config[key] = leaf.value.near(known[key], rng, spread)
        return config


SAMPLER: type[Sampler] = GuidedSampler
