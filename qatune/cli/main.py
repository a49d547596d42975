"""The entry point of the `qatune` command.

It imports little at the top, so that Ctrl-C is handled before the slow imports begin.
"""

import atexit
import gc
import io
import os
import sys

from qatune.cli.interrupts import exiting_on_interrupt


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 2 on bad input, 1 on failure and 130 when interrupted."""
    if arguments is not None:  # called by a program, whose signals and streams are its own
        return _run(arguments)
    with exiting_on_interrupt():
        _handle_any_text()
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # this process has no host program
        # Full garbage collections slow the import of torch and Ray by a fifth, and the exit too.
        gc.set_threshold(700, 10, 1000)
        atexit.register(gc.freeze)
        return _run(None)


def _run(arguments: list[str] | None) -> None:
    from qatune.cli.app import run

    run(arguments)


def _handle_any_text() -> None:
    """Keep text that the locale cannot encode from crashing the command.

    In an ASCII locale, Python can neither decode other arguments nor open other file names. Its
    UTF-8 mode mends that, but can only be chosen as it starts.
    """
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        line = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, line, os.environ | {"PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
