"""Turning Ctrl-C and SIGTERM into a `KeyboardInterrupt`, and that into exit status 130."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_STATUS = 130
_RETRY_SECONDS = 0.02
_REPEAT_SECONDS = 2.0  # `timeout` signals twice, and the second must not cut the clean-up short


@contextmanager
def exiting_on_interrupt() -> Iterator[None]:
    """Exit with 130 on Ctrl-C or SIGTERM. It wraps a whole process, so no handler is restored."""
    handler = _Handler()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, handler)
    sys.unraisablehook = handler.unraisable
    try:
        yield
    except BaseException as error:
        handler.is_exiting = True
        # A library may turn the interrupt into an error of its own.
        if handler.first_at is not None or isinstance(error, KeyboardInterrupt):
            sys.exit(_STATUS)
        raise
    finally:
        handler.is_exiting = True
        signal.setitimer(signal.ITIMER_REAL, 0)


class _Handler:
    """A signal handler that delays `KeyboardInterrupt` until the current import has ended.

    Raised inside an import, it can abort the process in an extension's C++ code, or be swallowed. A
    timer (SIGALRM) retries. A later second signal interrupts at once.
    """

    def __init__(self) -> None:
        self.first_at: float | None = None
        self.is_exiting = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.is_exiting:
            return
        if number == signal.SIGALRM and isinstance(signal.getsignal(signal.SIGINT), _Handler):
            self._interrupt(frame)
        elif number == signal.SIGALRM:  # other code has installed its own SIGINT handler
            signal.raise_signal(signal.SIGINT)
        elif self.first_at is None:
            self.first_at = time.monotonic()
            self._interrupt(frame)
        elif time.monotonic() - self.first_at > _REPEAT_SECONDS:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    def _interrupt(self, frame: FrameType | None) -> None:
        while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        if frame is None:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)

    def unraisable(self, unraisable: Any) -> None:
        """Python would print and drop an interrupt that is raised in a finaliser."""
        if not isinstance(unraisable.exc_value, KeyboardInterrupt):
            sys.__unraisablehook__(unraisable)
        elif not self.is_exiting:
            signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
