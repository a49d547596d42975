"""`--verbose` and `--quiet`, and the handler that prints qatune's log on standard error."""

import functools
import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from cluster.logs import PARENT, log_level
from cluster.text import printable
from trainables.system.secrets import redacted


def _sets_level(level: int) -> Callable[[bool], None]:
    def callback(given: bool) -> None:
        if given:
            PARENT.setLevel(level)

    return callback


_FLAGS = {
    "verbose": (logging.DEBUG, "Also print debug lines and tracebacks."),
    "quiet": (logging.WARNING, "Print only results, warnings and errors."),
}


def with_verbosity(command: Callable[..., None]) -> Callable[..., None]:
    """Add both flags to the signature that Typer reads. Of several, the last one counts."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        command(**{name: value for name, value in arguments.items() if name not in _FLAGS})

    signature = inspect.signature(command)
    parameters = list(signature.parameters.values())
    for name, (level, text) in _FLAGS.items():
        option = typer.Option(f"--{name}", f"-{name[0]}", callback=_sets_level(level), help=text)
        flag = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False)
        parameters.append(flag.replace(annotation=Annotated[bool, option]))
    vars(wrapper)["__signature__"] = signature.replace(parameters=parameters)
    return wrapper


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "note" if record.levelno == logging.INFO else record.levelname.lower()
        try:
            # Looked up each time: a live display replaces sys.stderr, to print lines above itself.
            sys.stderr.write(f"{label}: {printable(redacted(self.format(record)))}\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """For one command. A handler that a library puts on the root logger repeats nothing."""
    handler, propagate = _StderrHandler(), PARENT.propagate
    PARENT.addHandler(handler)
    PARENT.propagate = False
    try:
        with log_level(PARENT.name, logging.INFO):
            yield
    finally:
        PARENT.propagate = propagate
        PARENT.removeHandler(handler)
