"""Logging. Every logger of the five packages is a child of the one named `qatune`.

WARNING is for what the user may have to act on, INFO for notes, and DEBUG for `--verbose`.
The packages below `cluster` use `logging.getLogger(f"qatune.{__name__}")`.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from cluster.text import printable
from trainables.system.secrets import redacted

PARENT = logging.getLogger("qatune")


class _Listener(NamedTuple):
    callback: Callable[[str], None]
    exclusive: bool
    max_level: int


_listener: ContextVar[_Listener | None] = ContextVar("listener", default=None)


class Logger(logging.LoggerAdapter[logging.Logger]):
    """Redacts secrets and escapes control codes, so that a message is safe for any handler."""

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        listener = _listener.get()
        if listener and not logging.INFO <= level <= listener.max_level:
            listener = None
        if not (listener or self.isEnabledFor(level)):
            return
        text = redacted(str(msg) % args if args else str(msg))
        if listener:
            with _listening(None):  # the callback may log
                listener.callback(text)
            # With no handler, Python would print a warning that the listener has already had.
            if listener.exclusive or not self.hasHandlers():
                return
        options.setdefault("stacklevel", 2)  # so that the record names the caller
        self.logger.log(level, printable(text), **options)


def get_logger(module: str) -> Logger:
    return Logger(PARENT.getChild(module.removeprefix("qatune.")))


@contextmanager
def notes_to(
    callback: Callable[[str], None], *, exclusive: bool = False, max_level: int = logging.WARNING
) -> Iterator[None]:
    """Pass this thread's notes and warnings to `callback`, whatever the log level is.

    With `exclusive`, they are not logged as well.
    """
    with _listening(_Listener(callback, exclusive, max_level)):
        yield


@contextmanager
def _listening(listener: _Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def is_quiet() -> bool:
    """Whether progress is hidden: by `--quiet`, or a level above INFO on the `qatune` logger."""
    return PARENT.level > logging.INFO


@contextmanager
def log_level(name: str, level: int) -> Iterator[None]:
    """Set a logger's level for the block, and then give the host program its own back."""
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)
