"""Measure latency and size for `search.limits`, and refuse a search in which no model fits."""

import math

import numpy as np

from cluster.backends.backend import Backend
from cluster.logs import get_logger
from cluster.search.limits import LimitFilter, affects_cost, shapes_of
from cluster.search.surrogate.cube import Cube
from cluster.spec.plan import Plan
from cluster.spec.settings import LATENCY_MARGIN
from search_spaces.display import show
from search_spaces.space import Config
from trainables.profiling.model_costs import Cost, measure_model_costs

logger = get_logger(__name__)


def measure_costs(plan: Plan, backend: Backend) -> dict[str, Cost]:
    """The cost of each architecture by its digest, or {} if the spec has no limits.

    They are measured in one slot while no trial runs.
    """
    limits, place = plan.spec.search.limits, plan.spec.place("search.limits")
    if not limits.given:
        return {}
    shapes, cube = shapes_of(plan), Cube(plan.spec.space)
    configs = [plan.spec.typed(config).flat() for config in shapes.values()]
    features = cube.features(np.array([cube.locate(config) for config in shapes.values()]))
    job = plan.job(configs[0], backend.data(plan))
    (found,) = backend.map(measure_model_costs, plan, [job], configs, features, limits.bounds)
    measured = {n: cost for n, cost in found.items() if not isinstance(cost, str)}
    if not measured:
        raise place.error(f"search.limits: no config could be measured. {found[0]}")
    fitting = [n for n in measured if limits.allow(*measured[n])]
    if not fitting:
        nearest = min(measured, key=lambda n: max(np.divide(measured[n], limits.bounds)))
        latency, size = measured[nearest]
        needed = []
        if latency > limits.bounds[0]:
            needed.append(f"latency_ms to {math.ceil(10 * LATENCY_MARGIN * latency) / 10:g}")
        if size > limits.bounds[1]:
            needed.append(f"parameters to {size}")
        raise place.error(
            f"search.limits: no config keeps within them. The nearest is "
            f"{_describe(plan, configs[nearest], measured[nearest])}. "
            f"Raise {' and '.join(needed)}, or add smaller models to the space."
        )
    costs = {digest: measured[n] for n, digest in enumerate(shapes) if n in measured}
    _check_listed(plan, LimitFilter(plan, costs))
    slowest = max(fitting, key=lambda n: measured[n])
    logger.info(
        f"{len(fitting):,} of the {len(measured):,} shapes of model that were measured keep within "
        f"search.limits. The slowest is {_describe(plan, configs[slowest], measured[slowest])}."
    )
    if errors := [error for error in found.values() if isinstance(error, str)]:
        logger.warning(f"{len(errors):,} more could not be built, and are left out. {errors[0]}")
    return costs


def _check_listed(plan: Plan, within: LimitFilter) -> None:
    """Refuse a `search.reference` over the limits, and warn of such a `search.first` config."""
    for position, listed in enumerate(plan.spec.listed()):
        drawn = [plan.spec.typed(config) for config in plan.sample(20, listed)]
        known = [(cost, config) for config in drawn if (cost := within.cost(config))]
        if known and not any(map(within.allows, drawn)):
            cost, config = min(known, key=lambda each: each[0])
            over = f"{_describe(plan, config.flat(), cost)}, is over search.limits"
            if position == 0 and plan.spec.search.reference:
                raise plan.spec.place("search.reference").error(f"search.reference: {over}.")
            logger.warning(f"search.first: {over}, and is left out.")


def _describe(plan: Plan, config: Config, cost: Cost) -> str:
    keys = [key for key in plan.spec.space.searched_keys() if affects_cost(key) and key in config]
    settings = " ".join(f"{key.partition('.')[2]}={show(config[key])}" for key in keys)
    return f"{settings or config['model.name']}, with {cost[0]:.1f} ms and {cost[1]:,} parameters"
