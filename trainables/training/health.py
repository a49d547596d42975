"""Recognising a training that is at chance level, from its history alone."""

from collections.abc import Sequence
from statistics import fmean

from trainables.state.causes import AtChance, FellBack, NeverLearned, Suspect
from trainables.state.progress import Point

# A stretch is at chance while its loss is less than this share below a uniform guess's.
_AT_CHANCE = 0.03
# It has left chance for sure once its loss is this share below.
_LEARNING = 0.07
# A stretch is long enough to average out the noise of batches.
_STRETCH_STEPS = 30
_STRETCH_EXAMPLES = 480
# Stretches at full rate that a training is given to leave chance: few where the rate has visibly
# blown up the weights, and more where it may only be slow.
_PATIENCE_IF_BLOWN_UP, _PATIENCE = 4, 10
_BLOWN_UP = 1.2  # times the first parameter norm
# A gain of this much from the first half of those stretches to the second is a start, not a stall.
_MOVING = 0.003


def diagnose(
    history: Sequence[Point], warmup_steps: int, batch_size: int
) -> FellBack | NeverLearned | None:
    """The evidence and the likely cause if the training has collapsed, or None."""
    stretches = _stretches(history, max(_STRETCH_STEPS, _STRETCH_EXAMPLES // batch_size))
    if len(stretches) < 3 or max(map(_gain, stretches[-2:])) >= _AT_CHANCE:
        return None
    best, now, first = max(stretches[:-2], key=_gain), stretches[-1], history[0]
    growth, peak = now[-1].parameter_norm / first.parameter_norm, max(p.lr for p in history)
    evidence = AtChance(
        step=now[-1].step,
        loss=_loss(now),
        chance=fmean(point.chance for point in now),
        peak_lr=peak,
        first_gradient_norm=first.gradient_norm,
        gradient_norm=fmean(point.gradient_norm for point in now),
        parameter_growth=growth,
    )
    if _gain(best) >= _LEARNING:
        if _improving(stretches[-2:]):
            return None
        return FellBack(best_step=best[-1].step, best_loss=_loss(best), now=evidence)
    blown_up = growth > _BLOWN_UP or _gain(now) < -_LEARNING
    patience = _PATIENCE_IF_BLOWN_UP if blown_up else _PATIENCE
    waited = stretches[-patience:]
    if len(waited) < patience or waited[0][0].step <= warmup_steps or _improving(waited):
        return None
    suspect: Suspect = "no signal"
    if blown_up or peak >= 0.02:
        suspect = "rate too high"
    elif growth < 1.001:
        suspect = "rate too low"
    return NeverLearned(suspect=suspect, warmup_steps=warmup_steps, now=evidence)


def _improving(stretches: Sequence[Sequence[Point]]) -> bool:
    half = len(stretches) // 2
    before, after = (fmean(map(_gain, part)) for part in (stretches[:half], stretches[half:]))
    return after > max(before, 0) + _MOVING


def _stretches(history: Sequence[Point], steps: int) -> list[Sequence[Point]]:
    """Cut the history, from its end backwards, into stretches of at least `steps`."""
    stretches, end = [], len(history)
    for start in reversed(range(len(history))):
        if history[end - 1].step - (history[start - 1].step if start else 0) >= steps:
            stretches.append(history[start:end])
            end = start
    return stretches[::-1]


def _loss(stretch: Sequence[Point]) -> float:
    return fmean(point.loss for point in stretch)


def _gain(stretch: Sequence[Point]) -> float:
    chance = fmean(point.chance for point in stretch)
    return 1 - _loss(stretch) / chance if chance else 1.0
