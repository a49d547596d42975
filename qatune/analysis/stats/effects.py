"""Which settings matter, and how sure that is."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.regression.estimates import Estimate, Estimates
from qatune.analysis.stats.regression.surface import Surface

# How often noise alone may make any of a search's settings seem to have an effect.
_FALSE_ALARMS = 0.025
_POINTS = 5  # at which a continuous setting is compared
SMALL = 1.0  # in F1: a setting that surely changes less than this hardly matters

Verdict = Literal["matters", "mattered early", "hardly matters", "cannot tell"]


@dataclass(frozen=True)
class Effect:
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
    """By key, the surest first. Empty if there are too few scores to judge any.

    A setting matters if all rungs together show an effect beyond chance, counting that several
    settings are tested, and this rung's own interval bears that out.
    """
    surface = evidence.surface(rung)
    if surface is None:
        return {}
    thinned = len(evidence.field(rung)) < len(evidence.field(0))
    first, clear, found = effects(evidence, 0) if thinned else {}, effective(evidence), []
    for key in surface.axes:
        values = _compared(evidence, key, rung, first.get(key))
        found.append(_effect(key, values, surface.along(key, values), key in clear, first.get(key)))
    order = {"matters": 0, "mattered early": 0, "cannot tell": 1, "hardly matters": 2}
    found.sort(key=lambda effect: (order[effect.verdict], -effect.gap.value))
    return {effect.key: effect for effect in found}


def points(surface: Surface, key: str) -> list[Any]:
    return surface.axes[key].points(_POINTS)


def _compared(evidence: Evidence, key: str, rung: int, first: Effect | None) -> list[Any]:
    """The trials of a later rung may span only a part of a range, so its ends are added."""
    axis = evidence.axes[key]
    values = axis.points(_POINTS)
    if axis.continuous and axis.ordered and first:
        here = sorted(t.config[key] for t in evidence.field(rung) if key in t.config)
        values += [*here[:1], *here[len(here) // 2 :][:1], *here[-1:]]
    return list(dict.fromkeys(values))


@lru_cache(maxsize=2)
def effective(evidence: Evidence) -> set[str]:
    """The settings that have an effect at some rung, by Holm's procedure."""
    surface = evidence.all_rungs()
    chances = {key: surface.chance(key) for key in surface.axes} if surface else {}
    clear: set[str] = set()
    for key in sorted(chances, key=chances.__getitem__):
        if chances[key] > _FALSE_ALARMS / (len(chances) - len(clear)):
            break
        clear.add(key)
    return clear


def _effect(
    key: str, values: list[Any], curve: Estimates, clear: bool, first: Effect | None
) -> Effect:
    early = first if first and first.matters else None
    better, worse = curve.surest_pair()
    gap = curve.any_gap(better, worse)
    if early and gap.low <= 0:  # a pair that the first rung named needs no room for the others
        pair = values.index(early.better), values.index(early.worse)
        if curve.gap(*pair).low > 0:
            (better, worse), gap = pair, curve.gap(*pair)
    verdict: Verdict = "cannot tell"
    if clear and gap.low > 0:
        verdict = "matters"
    elif curve.widest() < SMALL:
        verdict = "hardly matters"
    elif early:
        verdict = "mattered early"
    return Effect(
        key, verdict, values[curve.best], values[better], values[worse], gap, curve.widest(), early
    )
