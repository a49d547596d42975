"""The `qatune` command, and its exit statuses."""

import sys
from importlib import metadata
from typing import Annotated

import typer

from cluster.errors import SearchFailed
from qa_models.errors import InputError
from qatune.cli import model_commands, search_commands
from qatune.cli.terminal import say
from search_spaces.errors import SpecError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    search_commands.check,
    search_commands.search,
    search_commands.resume,
    search_commands.table,
    model_commands.retrain,
    model_commands.train,
    model_commands.predict,
    model_commands.evaluate,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"qatune {metadata.version('qatune')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Hyperparameter search for extractive question answering."""


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 2 on bad input, 1 on failure and 130 when interrupted."""
    try:
        app(arguments, prog_name="qatune")
    except (InputError, SpecError, SearchFailed, OSError) as error:
        say(f"error: {error}", stderr=True)
        sys.exit(2 if isinstance(error, InputError | SpecError) else 1)
