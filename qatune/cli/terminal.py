"""Text and tables for a terminal. Users' text is never taken for markup or control codes."""

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qatune.analysis.run import Row
from qatune.analysis.text import printable
from search_spaces.distributions import show

_STYLES = {"completed": "green", "running": "cyan", "stopped": "dim", "interrupted": "yellow"}
_FORMATS = {"f1": ".1f", "em": ".1f", "loss": ".2f", "seconds": ".0f"}


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str, stderr: bool = False) -> None:
    """Print a line, unwrapped."""
    console(stderr).print(printable(text), soft_wrap=True)


def cell(key: str, value: Any) -> str:
    if key in _FORMATS:
        return "-" if value is None else format(value, _FORMATS[key])
    return printable(show(value))


def settings(config: dict[str, Any], keys: Sequence[str]) -> str:
    """The searched settings of a config, on one line."""
    return " ".join(
        cell(key, config[key])
        if key == "model.name"
        else f"{key.split('.')[-1]}={cell(key, config[key])}"
        for key in keys
        if key in config
    )


def leaderboard(rows: Sequence[Row], searched: Sequence[str]) -> Table:
    """Settings share the last column, which wraps, so that any number of them fits 80 columns."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    columns = {"trial": "trial", "state": "state", "step": "step", "f1": "F1", "em": "EM"}
    columns |= {"loss": "loss", "seconds": "sec"}
    for key, header in columns.items():
        table.add_column(header, justify="left" if key == "state" else "right", no_wrap=True)
    table.add_column("settings", overflow="fold")
    for row in rows:
        cells = [Text(cell(key, row[key])) for key in columns]
        cells[1].stylize(_STYLES.get(row["state"], "red"))
        table.add_row(*cells, Text(settings(row, searched)))
    return table
