"""The configs of a space that need the most memory, and those that need the least."""

import random
from functools import partial
from typing import Any

from cluster.spec.plan import Plan
from qa_models.size_limits import build_skeleton, count_parameters
from search_spaces.space import Config, Variant, random_chooser
from trainables.state.config import TrialConfig
from trainables.training.train_step import initial_reader

_TRIES = 4000


def largest_configs(plan: Plan) -> list[TrialConfig]:
    """The config that needs the most memory, for each model in the space."""
    largest: dict[str, TrialConfig] = {}
    corners = [plan.spec.typed(c) for v in plan.spec.space.variants for c in _corners(plan, v)]
    for config in sorted(corners, key=lambda c: parameter_count(plan, c) * c.train.batch_size):
        largest[config.model.name] = config
    return list(largest.values())


def smallest_draws(plan: Plan) -> list[Config]:
    """The smallest config for each model of each branch."""
    return [config for v in plan.spec.space.variants for config in _corners(plan, v, sign=-1)]


def parameter_count(plan: Plan, config: TrialConfig) -> int:
    build = partial(initial_reader, config, plan.data)
    return count_parameters(build() if config.start else build_skeleton(build))


def _corners(plan: Plan, variant: Variant, sign: int = 1) -> list[Config]:
    """For each model, maximise each size of a valid config in turn. `sign=-1` minimises them."""
    choose, corners = random_chooser(random.Random(0)), []
    # A frozen block has neither gradients nor optimiser state.
    signs = {key: -sign if key == "model.frozen_blocks" else sign for key in variant.leaves}
    sizes = {
        key: sorted(filter(_is_size, leaf.domain.landmarks()), reverse=signs[key] > 0)
        for key, leaf in variant.leaves.items()
        if leaf.searched and (key.startswith("model.") or key == "train.batch_size")
    }
    for name in variant.leaves["model.name"].domain.landmarks():
        draws = (variant.draw(choose, {"model.name": name}) for _ in range(_TRIES))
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
