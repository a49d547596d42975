"""Detect a collapsed training, whose loss is at chance level, from its training curve."""

from collections.abc import Sequence
from statistics import fmean

from trainables.state.causes import AtChance, FellBack, NeverLearned, Suspect
from trainables.state.progress import Point

# The curve is cut into segments. A segment's gain is the share by which its loss is below that of a
# uniform guess. With less gain than this, it is at chance.
_MAX_GAIN_AT_CHANCE = 0.03
# With this gain, it has certainly left chance.
_MIN_GAIN_LEARNED = 0.07
# A segment is long enough to average out the noise of batches.
_MIN_SEGMENT_STEPS = 30
_MIN_SEGMENT_EXAMPLES = 480
_MIN_SEGMENTS = 3
# Segments at full rate that a training is given to leave chance: few where the rate has visibly
# blown up the weights, and more where it may only be slow.
_PATIENCE_SEGMENTS_IF_BLOWN_UP, _PATIENCE_SEGMENTS = 4, 10
_BLOWN_UP_GROWTH = 1.2  # times the first parameter norm
# If the gain rises this much from the first half of those segments to the second, it is learning.
_MIN_IMPROVEMENT = 0.003


def diagnose(
    history: Sequence[Point], warmup_steps: int, batch_size: int
) -> FellBack | NeverLearned | None:
    """The evidence and the likely cause if the training has collapsed, or None."""
    segments = _segments(history, _segment_steps(batch_size))
    if len(segments) < _MIN_SEGMENTS or max(map(_gain, segments[-2:])) >= _MAX_GAIN_AT_CHANCE:
        return None
    best, now, first = max(segments[:-2], key=_gain), segments[-1], history[0]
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
    if _gain(best) >= _MIN_GAIN_LEARNED:
        if _improving(segments[-2:]):
            return None
        return FellBack(best_step=best[-1].step, best_loss=_loss(best), now=evidence)
    blown_up = growth > _BLOWN_UP_GROWTH or _gain(now) < -_MIN_GAIN_LEARNED
    patience = _PATIENCE_SEGMENTS_IF_BLOWN_UP if blown_up else _PATIENCE_SEGMENTS
    waited = segments[-patience:]
    if len(waited) < patience or waited[0][0].step <= warmup_steps or _improving(waited):
        return None
    suspect: Suspect = "no signal"
    if blown_up or peak >= 0.02:
        suspect = "rate too high"
    elif growth < 1.001:
        suspect = "rate too low"
    return NeverLearned(suspect=suspect, warmup_steps=warmup_steps, now=evidence)


def min_steps_to_diagnose(batch_size: int) -> int:
    """A shorter training is never found to have collapsed."""
    return _MIN_SEGMENTS * _segment_steps(batch_size)


def _segment_steps(batch_size: int) -> int:
    return max(_MIN_SEGMENT_STEPS, _MIN_SEGMENT_EXAMPLES // batch_size)


def _improving(segments: Sequence[Sequence[Point]]) -> bool:
    half = len(segments) // 2
    before, after = (fmean(map(_gain, part)) for part in (segments[:half], segments[half:]))
    return after > max(before, 0) + _MIN_IMPROVEMENT


def _segments(history: Sequence[Point], steps: int) -> list[Sequence[Point]]:
    """Cut the history, from its end backwards, into segments of at least `steps`."""
    segments, end = [], len(history)
    for start in reversed(range(len(history))):
        if history[end - 1].step - (history[start - 1].step if start else 0) >= steps:
            segments.append(history[start:end])
            end = start
    return segments[::-1]


def _loss(segment: Sequence[Point]) -> float:
    return fmean(point.loss for point in segment)


def _gain(segment: Sequence[Point]) -> float:
    chance = fmean(point.chance for point in segment)
    return 1 - _loss(segment) / chance if chance else 1.0
