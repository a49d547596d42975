"""A training's heartbeat, by which `worker/supervisor.py` tells a hung trial from a slow one.

The training calls `beat` before each unit of work that runs the config's code, such as a step. It
calls `pause` before work that must not time out as a hang, such as waiting for storage.
"""

import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from trainables.state.causes import Stage

# The first units of a stage may compile, tune or download, so they say little about later ones.
_FIRST_UNITS = 3
_MIN_INTERVAL_SECONDS = 0.5  # between two beats that are the same
_SLOW_TIMEOUT_SECONDS = 3600
# A unit is overdue once it has taken this many times as long as the slowest before it.
_FIRST_UNIT_FACTOR, _LATER_UNIT_FACTOR = 3, 20


class Heartbeat(NamedTuple):
    """The message that announces a unit of work."""

    stage: Stage | None = None  # None while the heartbeat is paused
    first: bool = False  # whether this unit is among the first of its stage
    overdue_after: float = 0.0  # seconds, judging by the units so far


class _Sender:
    """Times the units of work, and sends their heartbeats at a limited rate."""

    def __init__(self, send: Callable[[Heartbeat], None]) -> None:
        self.last = Heartbeat()
        self._send, self._overdue_after = send, 0.0
        self._units: Counter[Stage | None] = Counter()
        self._began = self._sent = time.monotonic()

    def begin(self, stage: Stage | None, slow: bool = False) -> None:
        now, last = time.monotonic(), self.last
        overdue_after = self._overdue_after
        if last.stage in ("training", "validating"):
            factor = _FIRST_UNIT_FACTOR if last.first else _LATER_UNIT_FACTOR
            overdue_after = max(overdue_after, factor * (now - self._began))
        self._units[stage] += 1
        self._overdue_after = overdue_after
        first = slow or self._units[stage] <= _FIRST_UNITS
        self.last = Heartbeat(
            stage, first, max(overdue_after, _SLOW_TIMEOUT_SECONDS if slow else 0)
        )
        self._began = now
        if self.last != last or now - self._sent > _MIN_INTERVAL_SECONDS:
            self._sent = now
            self._send(self.last)


_sender = _Sender(lambda _: None)


def listen(send: Callable[[Heartbeat], None]) -> None:
    """Reset the heartbeat for a new training, and pass its beats to `send`."""
    global _sender
    _sender = _Sender(send)


def beat(stage: Stage, slow: bool = False) -> None:
    """Announce a unit of work. A `slow` one, such as compiling, is allowed an hour."""
    _sender.begin(stage, slow)


def pause() -> None:
    """Suspend hang detection until the next `beat`."""
    _sender.begin(None)


def is_paused() -> bool:
    return _sender.last.stage is None
