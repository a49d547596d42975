"""The distributions that may stand in place of a value."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from search_spaces.display import show_exactly
from search_spaces.foreign_syntax import hint_for_mapping, nearest_kind
from search_spaces.tree import Node

KINDS = ("choice", "uniform", "log", "int", "log_int")
# For `near` at a spread of 1: the chance of resampling a choice, and a range's standard deviation.
_RESAMPLE_CHANCE = 0.25
_DEVIATION = 0.2  # of the range
_LOG_DEVIATION = math.log(2)


@dataclass(frozen=True)
class Choice:
    options: tuple[Any, ...]

    def __contains__(self, value: Any) -> bool:
        return value in self.options

    def __str__(self) -> str:
        return f"[{', '.join(map(show_exactly, self.options))}]"

    def landmarks(self) -> Sequence[Any]:
        """The values written in the spec: a choice's options, or a range's two ends."""
        return self.options

    def values(self) -> Sequence[Any] | None:
        """Every value, or None where they cannot be listed."""
        return self.options

    def sample(self, rng: random.Random) -> Any:
        return rng.choice(self.options)

    def near(self, value: Any, rng: random.Random, spread: float) -> Any:
        """The option nearest to `value`, or a random one with a chance that grows with `spread`."""
        numbers = [option for option in self.options if _is_number(option, False)]
        if numbers and _is_number(value, False):
            value = min(numbers, key=lambda option: abs(option - value))
        return (
            value
            if value in self and rng.random() >= spread * _RESAMPLE_CHANCE
            else self.sample(rng)
        )


@dataclass(frozen=True)
class Range:
    """A uniform or log-uniform range of floats or integers. Both ends are included."""

    low: float
    high: float
    log: bool
    integer: bool

    def __contains__(self, value: Any) -> bool:
        return _is_number(value, self.integer) and self.low <= value <= self.high

    def __str__(self) -> str:
        ends = f"{show_exactly(self.low)} to {show_exactly(self.high)}"
        return f"{ends} (log)" if self.log else ends

    def landmarks(self) -> Sequence[Any]:
        return (self.low, self.high)

    def values(self) -> Sequence[Any] | None:
        if self.integer:
            return range(int(self.low), int(self.high) + 1)
        return (self.low,) if self.low == self.high else None

    def sample(self, rng: random.Random) -> Any:
        margin = 0.5 if self.integer else 0
        low, high = self.low - margin, self.high + margin
        if self.log:
            value = math.exp(rng.uniform(math.log(low), math.log(high)))
        else:
            value = rng.uniform(low, high)
        return self._nearest(value)

    def near(self, value: Any, rng: random.Random, spread: float) -> Any:
        """Sample from a Gaussian around `value`, scaled by `spread`. At 0, only clip and round."""
        if not _is_number(value, False):
            return self.sample(rng)
        scale = math.log if self.log else float
        low, high, centre = scale(self.low), scale(self.high), scale(self._nearest(value))
        deviation = _LOG_DEVIATION if self.log else _DEVIATION * (high - low + self.integer)
        drawn = rng.gauss(centre, spread * deviation)
        if not self.integer:  # reflect at the ends, since clipping would pile samples up there
            drawn = high - abs(high - low - abs(drawn - low))
        return self._nearest((math.exp(drawn) if self.log else drawn) if spread else value)

    def _nearest(self, value: float) -> Any:
        value = min(max(value, self.low), self.high)
        return round(value) if self.integer else float(value)


Distribution = Choice | Range


def parse_leaf(node: Node, key: str) -> Any:
    """The plain value or the distribution that `node` holds."""
    if isinstance(node.value, list):
        raise node.place.error(f"{key} is a list. To search it, write {{choice: [...]}}.")
    if not isinstance(node.value, dict):
        return node.value
    if hint := hint_for_mapping(node.plain()):
        raise node.place.error(f"{key}: is written as for another tool. {hint}")
    if len(node.value) != 1:
        raise node.place.error(f"{key} needs one value, or exactly one of: {', '.join(KINDS)}.")
    ((kind, argument),) = node.value.items()
    values = argument.plain()
    if kind not in KINDS:
        meant = nearest_kind(kind, values)
        hint = f"Did you mean {meant}?" if meant else f"Take one of: {', '.join(KINDS)}."
        raise argument.place.error(f"{key}: {kind} is not a distribution. {hint}")
    try:
        return _choice(values) if kind == "choice" else _range(kind, values)
    except ValueError as error:
        raise argument.place.error(f"{key}: {error}") from None


def _choice(options: Any) -> Choice:
    if not isinstance(options, list) or any(isinstance(option, list | dict) for option in options):
        raise ValueError("choice takes a list of plain values, such as [32, 64].")
    if not options:
        raise ValueError("the choice is empty. List at least one value.")
    if len(set(options)) < len(options):
        raise ValueError(f"the choice {options} lists a value twice. Remove one.")
    return Choice(tuple(options))


def _range(kind: str, ends: Any) -> Range:
    log, integer = "log" in kind, "int" in kind
    if not isinstance(ends, list) or len(ends) != 2:
        if (meant := nearest_kind(kind, ends)) != kind:
            raise ValueError(f"the scale is part of the name. Did you mean {meant}: [low, high]?")
        raise ValueError(f"{kind} takes [low, high]. To list values, use choice.")
    if integer:
        ends = [int(end) if isinstance(end, float) and end.is_integer() else end for end in ends]
    if not all(_is_number(end, integer) for end in ends):
        raise ValueError(f"{kind} takes two {'whole ' * integer}numbers, not {ends}.")
    low, high = ends if integer else map(float, ends)
    if low > high:
        first, last = show_exactly(low), show_exactly(high)
        raise ValueError(f"the range [{first}, {last}] is empty. Did you mean [{last}, {first}]?")
    if log and low <= 0:
        advice = "Give the values themselves, not their logarithms" if low < 0 else "Raise it"
        raise ValueError(f"{kind} needs a low end above 0, not {low:g}. {advice}.")
    return Range(low, high, log, integer)


def _is_number(value: Any, integer: bool) -> bool:
    return type(value) is int or (not integer and type(value) is float and math.isfinite(value))
