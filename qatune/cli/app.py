"""The commands of `qatune`, and the exit status of each kind of error."""

import sys
import time
from typing import Annotated

import typer

from cluster.errors import SearchFailed
from cluster.logs import get_logger
from cluster.run.time_budget import COMMAND_BEGAN
from cluster.versions import VERSION
from qa_models.errors import InputError
from qatune.cli import (
    analysis_commands,
    cluster_commands,
    data_commands,
    model_commands,
    search_commands,
)
from qatune.cli.options import OWN_PROCESS
from qatune.cli.terminal import say
from qatune.cli.verbosity import logging_to_stderr, with_verbosity
from search_spaces.errors import SpecError

logger = get_logger(__name__)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    search_commands.fit,
    search_commands.check,
    search_commands.search,
    search_commands.resume,
    analysis_commands.table,
    analysis_commands.audit,
    analysis_commands.report,
    analysis_commands.export,
    model_commands.retrain,
    model_commands.train,
    model_commands.predict,
    model_commands.evaluate,
    data_commands.data,
    cluster_commands.submit,
    cluster_commands.status,
    cluster_commands.stop,
    cluster_commands.logs,
    cluster_commands.launch_files,
):
    app.command()(with_verbosity(command))


def _show_version(asked: bool) -> None:
    if asked:
        say(f"qatune {VERSION}")
        raise typer.Exit


@app.callback()
@with_verbosity
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Hyperparameter search for extractive question answering."""


@logging_to_stderr()
def run(arguments: list[str] | None) -> None:
    """Run a command, and turn its errors into exit statuses. `None` means `sys.argv`."""
    token = COMMAND_BEGAN.set(time.monotonic())
    try:
        app(arguments, prog_name="qatune", obj=OWN_PROCESS if arguments is None else None)
    except (InputError, SpecError, SearchFailed, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        logger.debug("The error was raised here:", exc_info=True)
        logger.error(message)
        sys.exit(2 if isinstance(error, InputError | SpecError) else 1)
    finally:
        COMMAND_BEGAN.reset(token)
