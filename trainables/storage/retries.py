"""Retries with exponential backoff and a deadline, for a remote store."""

import errno
import threading
import time
from collections.abc import Callable
from itertools import count
from typing import Literal, TypeVar

T = TypeVar("T")
Kind = Literal["read", "write"]  # a store may go on with one while it fails the other

DEADLINE_SECONDS = 120.0  # for an operation, with all its tries and pauses
TRY_SECONDS = 15.0  # a request is dropped once no byte has moved for this long
_MAX_PAUSE_SECONDS = 8.0
_MAX_TRIES_BEFORE_CONTACT = 2


class Retrier:
    """Runs the operations on one store, from any thread.

    The deadline counts from when the store began to fail, so operations that wait side by side or
    follow each other share it. A command thus gives up after one deadline, however much it had left
    to read or write.
    """

    def __init__(self, is_final: Callable[[OSError], bool]) -> None:
        """`is_final` recognises errors that a retry would only repeat, such as "not found"."""
        self._is_final = is_final
        self._lock = threading.Lock()
        # Until the store has answered once, an error most likely means a wrong address: fail fast.
        self._answered = False
        self._failing_since: dict[Kind, float] = {}
        self._fail_fast_until = 0.0
        self._last_error = ""

    def run(self, kind: Kind, operation: Callable[[], T]) -> T:
        began = time.monotonic()
        if began < self._fail_fast_until:
            raise OSError(errno.EIO, self._last_error)
        for tries in count(1):
            try:
                result = operation()
            except OSError as error:
                if self._is_final(error):
                    self._record_response(kind)
                    raise
                time.sleep(self._pause_or_give_up(kind, began, tries, error))
            else:
                break
        self._record_response(kind)
        return result

    def _record_response(self, kind: Kind) -> None:
        with self._lock:
            self._answered = True
            self._failing_since.pop(kind, None)

    def _pause_or_give_up(self, kind: Kind, began: float, tries: int, error: OSError) -> float:
        with self._lock:
            now = time.monotonic()
            since = min(began, self._failing_since.setdefault(kind, began))
            spare = since + DEADLINE_SECONDS - TRY_SECONDS - now  # if the next try stalls too
            if spare > 0 and self._answered:
                return min(2.0 ** (tries - 1), _MAX_PAUSE_SECONDS, spare)
            if spare > 0 and tries < _MAX_TRIES_BEFORE_CONTACT:
                return 0.0
            self._answered = False
            self._last_error = f"the store has failed for {now - since:.0f} s: {error}"
            # Operations during the command's clean-up then fail at once, and add no wait.
            self._fail_fast_until = max(self._fail_fast_until, now + min(now - since, TRY_SECONDS))
            raise OSError(errno.EIO, self._last_error)
