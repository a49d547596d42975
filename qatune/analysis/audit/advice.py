"""Changes that the scores support: a wider range, or an untried config."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from qatune.analysis.selection import is_number
from qatune.analysis.stats.effects import effects, significant_keys
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.regression.estimates import Estimate
from search_spaces.distributions import Choice, Distribution, Range
from search_spaces.space import Config

# The confidence of the intervals that must lie above 0 for each kind of advice.
_EDGE_CONFIDENCE, _GAIN_CONFIDENCE = 0.9, 0.8
_MAX_TRIED_EDGE_DISTANCE = 0.2  # from the end of a range, as a share of the range
_MAX_LEADER_EDGE_DISTANCE = 0.4  # likewise, for the best trial's value
_MIN_RISE_F1 = 0.25  # a curve that rises less is about to level off
_MIN_GAIN_F1 = 1.0  # a smaller predicted gain is not worth more trials
_EDGE_POINTS, _CANDIDATE_POINTS = 11, 21  # across a continuous range
_WARMUPS = ("train.warmup_steps", "train.warmup_share")


@dataclass(frozen=True)
class Edge:
    """F1 is still rising where a setting's range ends."""

    key: str
    name: str  # the key with its branch, as in "model[1].heads"
    domain: Distribution
    high: bool
    inner: Any
    outer: Any
    rise: Estimate  # from the inner value to the outer


def rising_edges(evidence: Evidence) -> list[Edge]:
    """Find the ranges at whose end F1 still rises, in the best trial's branch of the space."""
    surface = evidence.surface(evidence.rung)
    if surface is None or (leader := evidence.trials[0]).broken:
        return []
    found = []
    for key, leaf in evidence.space.best_variants(leader.config)[0].leaves.items():
        marks = leaf.domain.landmarks()
        if not (key in significant_keys(evidence) and leaf.searched and surface.axes[key].ordered):
            continue
        values = [
            v for v in surface.axes[key].points(_EDGE_POINTS) if min(marks) <= v <= max(marks)
        ]
        if len(values) < 2 or not all(map(is_number, [*marks, leader.config.get(key)])):
            continue
        curve = surface.along(key, values)
        high = curve.best > 0
        outer, inner = (len(values) - 1, len(values) - 2) if high else (0, 1)
        early = evidence.rung < evidence.last_rung
        if curve.best != outer or (early and key in _WARMUPS and not high):
            continue  # a short warm-up leads at an early rung whatever it does to the end
        if not (
            surface.axes[key].continuous
            or _are_adjacent(evidence, key, leaf.domain, values[inner], values[outer])
        ):
            continue
        if (
            curve.gap(outer, inner, _EDGE_CONFIDENCE).low > _MIN_RISE_F1
            and _distance_to_edge(leaf.domain, values[outer], high) <= _MAX_TRIED_EDGE_DISTANCE
            and _distance_to_edge(leaf.domain, leader.config[key], high)
            <= _MAX_LEADER_EDGE_DISTANCE
        ):
            rise = curve.gap(outer, inner)
            found.append(
                Edge(key, leaf.name, leaf.domain, high, values[inner], values[outer], rise)
            )
    return found


def _are_adjacent(
    evidence: Evidence, key: str, domain: Distribution, inner: Any, outer: Any
) -> bool:
    """Whether no untried value lies between the two, and the rise rests on more than one trial."""
    low, high = sorted((inner, outer))
    others = sum(trial.config.get(key, outer) != outer for trial in evidence.scored_at(0))
    return others > 1 and not any(low < value < high for value in domain.values() or ())


def _distance_to_edge(domain: Distribution, value: float, high: bool) -> float:
    """The distance of a value from the top or the bottom of a range, as a share of the range."""
    marks = sorted(domain.landmarks())
    if isinstance(domain, Choice):
        share = sum(mark < value for mark in marks) / (len(marks) - 1)
    else:
        scale = math.log if isinstance(domain, Range) and domain.log else float
        low, top = map(scale, marks)
        share = (scale(max(value, marks[0])) - low) / (top - low)
    return 1 - share if high else share


@dataclass(frozen=True)
class Improvement:
    """An untried config: the best trial's, with the best values of the settings that matter."""

    changes: Config
    gain: Estimate
    clear: bool  # whether that gain is sure enough to be worth more trials


@lru_cache(maxsize=2)
def predicted_improvement(evidence: Evidence) -> Improvement | None:
    """Predict a config that beats the best trial. None if there is no untried one."""
    surface = evidence.surface(evidence.rung)
    if surface is None or (leader := evidence.trials[0]).broken or not leader.evaluations:
        return None
    leaves = evidence.space.best_variants(leader.config)[0].leaves
    current = {key: leader.config[key] for key in surface.axes if key in leader.config}
    config, early = dict(current), evidence.rung < evidence.last_rung
    for key in effects(evidence, evidence.rung):
        if not (key in significant_keys(evidence) and key in leaves and key in current) or (
            early and key in _WARMUPS
        ):
            continue
        axis = surface.axes[key]
        offered = axis.points(_CANDIDATE_POINTS) if type(current[key]) is float else axis.values
        if values := [value for value in offered if value in leaves[key].domain]:
            candidates = [_as_point(config | {key: value}) for value in values]
            config[key] = values[surface.estimate(candidates, unshrunk=False).best]
    changes = {key: value for key, value in config.items() if value != current[key]}
    if not changes or any(config.items() <= trial.config.items() for trial in evidence.trials):
        return None
    both = surface.estimate([_as_point(config), _as_point(current)], unshrunk=False)
    clear = both.gap(0, 1, _GAIN_CONFIDENCE).low > 0 and both.gap(0, 1).value > _MIN_GAIN_F1
    return Improvement(changes, both.gap(0, 1), clear)


def _as_point(config: Config) -> dict[str, list[Any]]:
    return {key: [value] for key, value in config.items()}
