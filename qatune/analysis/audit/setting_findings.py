"""What the settings do to F1 at one rung, in plain words."""

from collections.abc import Iterator

from qatune.analysis.labels import Labels, short
from qatune.analysis.stats.best_ranges import compare_tuned, plateau
from qatune.analysis.stats.effects import Effect, effects, points
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.regression.surface import Surface

_LR = "train.lr"
# Each value of these is compared at its own best rate, since the best rate often depends on it.
_COMPARED_AT_BEST_LR = ("model.name", "train.optimizer", "train.warmup", "train.decay")


def sentences(evidence: Evidence, rung: int) -> Iterator[str]:
    """Say which settings matter at a rung, which hardly do, and which cannot be judged."""
    surface, found = evidence.surface(rung), effects(evidence, rung).values()
    if not evidence.axes:
        return
    if surface is None:
        count = len(evidence.scored_at(rung))
        yield f"Cannot tell which settings matter: {count} scores cannot show how large noise is."
        return
    yield _describe_sample(evidence, surface, rung)
    for effect in found:
        if effect.matters:
            yield f"{effect.key} matters: {_describe_effect(evidence, effect, rung)}"
        elif effect.verdict == "mattered early" and effect.early:
            early = _describe_effect(evidence, effect.early, 0)
            yield (
                f"{effect.key} mattered {evidence.when(0)}: {early} "
                f"Cannot tell whether it still does {evidence.when(rung)}."
            )
    for verdict, opening in (
        (
            "cannot tell",
            "Cannot tell whether these matter. Over the values tried, each may change F1 by up to",
        ),
        ("hardly matters", "These hardly matter. On average each changes F1 by at most"),
    ):
        named = [f"{each.key} {each.at_most:.1f}" for each in found if each.verdict == verdict]
        if named:
            yield f"{opening}: {', '.join(named)}."
    keys = [key for key in _COMPARED_AT_BEST_LR if {key, _LR} <= surface.axes.keys()]
    yield from filter(None, (_at_best_rate(evidence, surface, key, rung) for key in keys))


def _describe_sample(evidence: Evidence, surface: Surface, rung: int) -> str:
    text = f"The settings are judged by the {len(evidence.scored_at(rung)):,} trials scored "
    text += f"{evidence.when(rung)}, with 95% intervals in brackets. "
    if spread := evidence.spread(rung):
        text += f"Seeds differ by {spread.deviation:.1f} F1, as a standard deviation."
    else:
        text += f"Noise is about {surface.noise:.1f} F1."
    if rung < evidence.last_rung:
        text += " The end of training may differ."
    return text


def _describe_effect(evidence: Evidence, effect: Effect, rung: int) -> str:
    key, axis, surface = effect.key, evidence.axes[effect.key], evidence.surface(rung)
    label = Labels([effect.better, effect.worse])
    text = f"{label(effect.better)} beats {label(effect.worse)} by {effect.gap}"
    text += "." if effect.gap.low > 0 else ", and more clearly in the loss."
    if not (surface and axis.ordered and len(axis.values) > 2):
        return text
    near = plateau(evidence, surface, key, rung)
    label = Labels([*near.likely, *near.possible])

    def span(ends: tuple[float, float]) -> str:
        return " to ".join(dict.fromkeys(map(label, ends)))

    if not axis.continuous and near.best in (axis.values[0], axis.values[-1]):
        text += " More helps." if near.best == axis.values[-1] else " Less is better."
    text += f" Within noise of the best: {span(near.likely)}"
    return text + ("." if near.possible == near.likely else f", and perhaps {span(near.possible)}.")


def _at_best_rate(evidence: Evidence, surface: Surface, key: str, rung: int) -> str | None:
    values = [[value] for value in points(surface, key)]
    rows = compare_tuned(surface, key, values, _LR, effects(evidence, rung)[key].matters)
    best = next(row for row in rows if row.behind is None)
    label = Labels([*(row.value for row in rows), best.tuned])
    beaten = [f"{label(row.value)} by {row.behind}" for row in rows if row.worse]
    if not beaten:
        return None
    text = f"With each {short(key)} at its own best rate, {label(best.value)} (at "
    text += f"{label(best.tuned)}) beats {' and '.join(beaten)}."
    return text + (" Cannot tell it from the rest." if len(beaten) < len(rows) - 1 else "")
