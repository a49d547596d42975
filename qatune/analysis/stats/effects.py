"""Which settings matter, and how sure that is."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.regression.estimates import Estimate, Estimates
from qatune.analysis.stats.regression.surface import Surface

# How often noise alone may make any of a search's settings seem to have an effect.
_FAMILY_ERROR_RATE = 0.035
_F1_CONFIDENCE = 0.6  # with which F1 alone must bear out what F1 and the loss show together
_POINTS = 5  # at which a continuous setting is compared
_MIN_EFFECT_F1 = 1.0  # a setting that surely changes F1 by less hardly matters

Verdict = Literal["matters", "mattered early", "hardly matters", "cannot tell"]


@dataclass(frozen=True)
class Effect:
    """The effect of one setting on F1 at one rung."""

    key: str
    verdict: Verdict
    best: Any  # the value with the highest estimate
    better: Any
    worse: Any
    gap: Estimate  # from the worse value to the better
    at_most: float  # between any two of its values
    early: "Effect | None" = None  # at the first rung, if it mattered there

    @property
    def matters(self) -> bool:
        return self.verdict == "matters"


@lru_cache(maxsize=8)
def effects(evidence: Evidence, rung: int) -> dict[str, Effect]:
    """The effect of each setting, the clearest first. Empty if there are too few scores.

    A setting matters if F1 and the loss at all rungs together show an effect beyond chance,
    counting that several settings are tested, and this rung's F1 bears that out.
    """
    surface = evidence.surface(rung)
    if surface is None:
        return {}
    thinned = len(evidence.scored_at(rung)) < len(evidence.scored_at(0))
    first, found = effects(evidence, 0) if thinned else {}, []
    for key in surface.axes:
        values = _compared_values(evidence, key, rung, first.get(key))
        tested = (
            evidence.surface(rung, for_tests=True) if key in significant_keys(evidence) else None
        )
        curves = surface.along(key, values), tested.along(key, values) if tested else None
        found.append(_effect(key, values, *curves, first.get(key)))
    order = {"matters": 0, "mattered early": 0, "cannot tell": 1, "hardly matters": 2}
    found.sort(key=lambda effect: (order[effect.verdict], -effect.gap.value))
    return {effect.key: effect for effect in found}


def points(surface: Surface, key: str) -> list[Any]:
    """The values at which a setting is compared."""
    return surface.axes[key].points(_POINTS)


def _compared_values(evidence: Evidence, key: str, rung: int, first: Effect | None) -> list[Any]:
    """The values to compare. A later rung may span only part of a range, so its ends are added."""
    axis = evidence.axes[key]
    values = axis.points(_POINTS)
    if axis.continuous and axis.ordered and first:
        here = sorted(t.config[key] for t in evidence.scored_at(rung) if key in t.config)
        values += [*here[:1], *here[len(here) // 2 :][:1], *here[-1:]]
    return list(dict.fromkeys(values))


@lru_cache(maxsize=2)
def significant_keys(evidence: Evidence) -> set[str]:
    """The settings that have an effect at some rung, by Holm's procedure."""
    surface = evidence.all_rungs()
    p_values = {key: surface.p_value(key) for key in surface.axes} if surface else {}
    significant: set[str] = set()
    for key in sorted(p_values, key=p_values.__getitem__):
        if p_values[key] > _FAMILY_ERROR_RATE / (len(p_values) - len(significant)):
            break
        significant.add(key)
    return significant


def _effect(
    key: str, values: list[Any], curve: Estimates, tested: Estimates | None, first: Effect | None
) -> Effect:
    """`tested` is the curve of F1 and the loss together, if the setting is significant."""
    early = first if first and first.matters else None
    better, worse = curve.clearest_pair()
    gap, pairs = curve.simultaneous_gap(better, worse), []
    if tested:
        pairs = [(values.index(early.better), values.index(early.worse))] if early else []
        pairs = [pair for pair in (tested.clearest_pair(), *pairs) if tested.gap(*pair).low > 0]
    verdict: Verdict = "cannot tell"
    if agreed := [pair for pair in pairs if curve.gap(*pair, _F1_CONFIDENCE).low > 0]:
        verdict, (better, worse) = "matters", agreed[0]
        gap = curve.gap(better, worse)
    elif curve.max_gap() < _MIN_EFFECT_F1:
        verdict = "hardly matters"
    elif early:
        verdict = "mattered early"
    return Effect(
        key, verdict, values[curve.best], values[better], values[worse], gap, curve.max_gap(), early
    )
