"""Signs of life from a training, by which another process can tell a slow one from a hung one.

The training calls `beat` before each unit of work that runs the config's code, and `rest` before
work that the config is not to blame for, such as waiting for storage.
"""

import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from trainables.state.causes import Stage

# The first units of a stage may compile, tune or download, so they say little about later ones.
_FIRST_UNITS = 3
_SEND_SECONDS = 0.5
_SLOW_SECONDS = 3600
# A unit is overdue once it has taken this many times as long as the slowest before it.
_TIMES_FIRST, _TIMES_LATER = 3, 20


class Heartbeat(NamedTuple):
    stage: Stage | None = None  # None while the training rests
    first: bool = False  # whether this unit is among the first of its stage
    overdue_after: float = 0.0  # seconds, judging by the units so far


class _Pulse:
    def __init__(self, send: Callable[[Heartbeat], None]) -> None:
        self.last = Heartbeat()
        self._send, self._overdue_after = send, 0.0
        self._units: Counter[Stage | None] = Counter()
        self._began = self._sent = time.monotonic()

    def begin(self, stage: Stage | None, slow: bool = False) -> None:
        now, last = time.monotonic(), self.last
        overdue_after = self._overdue_after
        if last.stage in ("training", "validating"):
            times = _TIMES_FIRST if last.first else _TIMES_LATER
            overdue_after = max(overdue_after, times * (now - self._began))
        self._units[stage] += 1
        self._overdue_after = overdue_after
        first = slow or self._units[stage] <= _FIRST_UNITS
        self.last = Heartbeat(stage, first, max(overdue_after, _SLOW_SECONDS if slow else 0))
        self._began = now
        if self.last != last or now - self._sent > _SEND_SECONDS:
            self._sent = now
            self._send(self.last)


_pulse = _Pulse(lambda _: None)


def listen(send: Callable[[Heartbeat], None]) -> None:
    """Start afresh for a new training, and pass its beats to `send`, leaving out quick repeats."""
    global _pulse
    _pulse = _Pulse(send)


def beat(stage: Stage, slow: bool = False) -> None:
    """A `slow` unit, such as one that compiles, is given an hour."""
    _pulse.begin(stage, slow)


def rest() -> None:
    _pulse.begin(None)


def is_resting() -> bool:
    return _pulse.last.stage is None
