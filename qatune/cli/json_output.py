"""Reserve standard output for JSON, although Ray, libraries and users' readers print to it."""

import ctypes
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any, TextIO

_reserved: ContextVar[TextIO] = ContextVar("reserved")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, allow_nan=False), file=_reserved.get(sys.stdout), flush=True)


@contextmanager
def only_json(until_exit: bool) -> Iterator[None]:
    """Redirect all output but `print_json`'s to standard error, from C code and children too.

    With `until_exit` this is never undone, since some libraries print as the process ends.
    """
    with ExitStack() as stack:
        stream: TextIO = sys.stdout
        if stream and sys.stderr and stream is sys.__stdout__:
            sys.stdout.flush()
            stream = stack.enter_context(os.fdopen(os.dup(1), "w"))
            os.dup2(2, 1)
            if not until_exit:
                stack.callback(os.dup2, stream.fileno(), 1)
                stack.callback(ctypes.CDLL(None).fflush, None)
        stack.callback(_reserved.reset, _reserved.set(stream))
        with redirect_stdout(sys.stderr):
            yield
