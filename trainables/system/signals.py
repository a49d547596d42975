"""Handling Ctrl-C and SIGTERM for the length of a block."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def on_stop_signal(callback: Callable[[int], None]) -> Iterator[None]:
    """Call `callback` with the signal's number, in place of the current handlers.

    Only the main thread is ever interrupted, so in another thread this does nothing.
    """
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, lambda number, _: callback(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def deferred_signals() -> Iterator[None]:
    """Let the block finish, and deliver a Ctrl-C or SIGTERM that came meanwhile at its end."""
    received: list[int] = []
    try:
        with on_stop_signal(received.append):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])
