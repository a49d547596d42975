"""How many steps a training can still take before a deadline, at its recent pace."""

import time
from collections import deque

_CHECK_SECONDS = 0.5
# The pace is taken over this share of the time left, so it follows a drift more closely at the end.
_WINDOW_SHARE, _MIN_WINDOW_SECONDS = 0.25, 10.0


class Deadline:
    def __init__(self, at: float) -> None:
        """`at` is in seconds since the epoch, as the driver may be on another machine."""
        self._at = at
        self._marks: deque[tuple[float, int]] = deque()  # a time, and the step by then

    def last_step(self, step: int) -> int | None:
        """The step that will be reached in time, given that `step` has just been taken.

        None if it is too soon for a new estimate. The pace includes the pauses for checkpoints.
        """
        now, marks = time.time(), self._marks
        if now >= self._at:
            return step
        if marks and now - marks[-1][0] < _CHECK_SECONDS:
            return None
        marks.append((now, step))
        window = max(_MIN_WINDOW_SECONDS, _WINDOW_SHARE * (self._at - now))
        while len(marks) > 2 and marks[1][0] < now - window:
            marks.popleft()
        since, then = marks[0]
        return step + int((step - then) / (now - since) * (self._at - now)) if now > since else None
