"""Starting a function of qatune's in a new Python process, with a connection to it.

`multiprocessing` would import the user's script again there, which few scripts are written for.
"""

import ctypes
import gc
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

_PR_SET_PDEATHSIG = 1
_MAIN = """
import sys
sys.path[:] = sys.argv[3:]
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from trainables.system.subprocesses import init_child
init_child()
resolve_name(sys.argv[1])(Connection(int(sys.argv[2])))
"""


def start(
    function: str, variables: Mapping[str, str] | None = None, **options: Any
) -> tuple[subprocess.Popen[bytes], Connection]:
    """Run `function` (`module:name`) in a child, and return the child and a connection to it.

    The function is passed the other end of the connection. `options` go to `Popen`.
    """
    ours, theirs = Pipe()
    with theirs:
        child = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", _MAIN, function, str(theirs.fileno()), *sys.path],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env={**os.environ, **(variables or {})},
            **options,
        )
    return child, ours


def init_child() -> None:
    """Set up a new child: it dies with its parent, ignores Ctrl-C and collects garbage less."""
    if sys.platform == "linux":  # elsewhere it ends when it finds its connection closed
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, lambda *_: None)  # its parent decides what Ctrl-C means
    gc.set_threshold(700, 10, 1000)  # full collections took a fifth of the time to import torch


def describe_exit(status: int) -> str:
    """A process's exit status, or minus the number of a signal, in words."""
    with suppress(ValueError):
        return signal.Signals(-status).name
    return f"exit status {status}"
