"""The spread between the seeds of one config, under `search.seeds`."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from statistics import fmean, stdev, variance
from typing import NamedTuple

from trainables.state.progress import Evaluation

F1 = itemgetter("f1")


class Spread(NamedTuple):
    """The standard deviation of F1 between seeds, pooled over several configs."""

    deviation: float  # between single seeds
    seeds: float  # for each config
    freedom: int

    @property
    def variance_of_mean(self) -> float:
        return self.deviation**2 / self.seeds


def spread_columns(scores: Evaluation | None) -> dict[str, float]:
    """`seeds`, and the standard deviation of each score over them. Nothing with one seed."""
    if scores is None or len(scores.by_seed) < 2:
        return {}
    return {"seeds": len(scores.by_seed)} | {
        f"{name}_sd": stdev(seed[name] for seed in scores.by_seed) for name in scores.scores()
    }


def pooled_spread(
    evaluations: Iterable[Evaluation], score: Callable[[Mapping[str, float]], float] = F1
) -> Spread | None:
    groups = [list(map(score, e.by_seed)) for e in evaluations if len(e.by_seed) > 1]
    if not groups:
        return None
    freedoms = [len(group) - 1 for group in groups]
    pooled = fmean(map(variance, groups), freedoms)
    return Spread(pooled**0.5, fmean(map(len, groups)), sum(freedoms))
