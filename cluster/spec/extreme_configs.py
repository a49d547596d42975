"""The configs of a space that need the most memory, and those that need the least."""

import random
from itertools import product
from typing import Any

from cluster.spec.footprint import Footprint, footprint
from cluster.spec.model_sources import START_KEYS
from cluster.spec.plan import Plan
from search_spaces.space import Config, Variant, random_chooser
from trainables.state.config import TrialConfig

_TRIES = 4000


def largest_configs(plan: Plan) -> list[TrialConfig]:
    """The config that needs the most memory, for each model in the space."""
    return [config for config, _ in _largest(plan)]


def largest_footprints(plan: Plan) -> list[Footprint]:
    return [each for _, each in _largest(plan)]


def _largest(plan: Plan) -> list[tuple[TrialConfig, Footprint]]:
    corners = [plan.spec.typed(c) for v in plan.spec.space.variants for c in _corners(plan, v)]
    configs = [*corners, *(spec.single() for spec in plan.others)]
    sized = [(config, footprint(plan, config)) for config in configs]
    sized.sort(key=lambda pair: pair[1].memory_mb())
    return list({config.model.name: (config, each) for config, each in sized}.values())


def smallest_draws(plan: Plan) -> list[Config]:
    """The smallest config for each model of each branch."""
    return [config for v in plan.spec.space.variants for config in _corners(plan, v, sign=-1)]


def full_depth(plan: Plan, variant: Variant) -> Config:
    """The searched values that keep and train the most blocks of a pretrained encoder.

    A value that would rule out one of the variant's encoders is left out.
    """
    if set(variant.leaves["model.name"].domain.landmarks()) != {"pretrained"}:
        return {}
    corners, found = _corners(plan, variant), Config()
    for key, extreme in (("model.blocks", max), ("model.frozen_blocks", min)):
        if key in variant.leaves and variant.leaves[key].searched:
            values = variant.leaves[key].domain.landmarks()
            value = None if None in values else extreme(values)
            if all(plan.resolve(corner | found | {key: value}) for corner in corners):
                found[key] = value
    return found


def _corners(plan: Plan, variant: Variant, sign: int = 1) -> list[Config]:
    """For each model and base model, maximise each size in turn. `sign=-1` minimises them."""
    choose, corners = random_chooser(random.Random(0)), []
    # A frozen block has neither gradients nor optimiser state.
    signs = {key: -sign if key == "model.frozen_blocks" else sign for key in variant.leaves}
    sizes = {
        key: sorted(filter(_is_size, leaf.domain.landmarks()), reverse=signs[key] > 0)
        for key, leaf in variant.leaves.items()
        if leaf.searched and (key.startswith("model.") or key == "train.batch_size")
    }
    keys = [key for key in ("model.name", *START_KEYS) if key in variant.leaves]
    for model in product(*(variant.leaves[key].domain.landmarks() for key in keys)):
        draws = (variant.draw(choose, dict(zip(keys, model, strict=True))) for _ in range(_TRIES))
        config: Config | None = next((draw for draw in draws if plan.resolve(draw)), None)
        if config is None:
            continue
        top = config | {key: values[0] for key, values in sizes.items() if values}
        config = top if plan.resolve(top) else config
        for key, values in [*sizes.items()] * 2:  # twice, as one size may make room for another
            now = config[key]
            beyond = [value for value in values if now is None or signs[key] * (value - now) > 0]
            raised = [config | {key: value} for value in beyond]
            config = next((each for each in raised if plan.resolve(each)), config)
        corners.append(config)
    return corners


def _is_size(value: Any) -> bool:
    return isinstance(value, int)  # true counts as larger than false
