"""Text and tables for a terminal. Users' text is never taken for markup or control codes."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cluster.text import printable
from qatune.analysis import table as tables
from qatune.analysis.labels import labels_of, settings_text
from qatune.analysis.table import Row, measured

_STYLES = {"completed": "green", "running": "cyan", "stopped": "dim", "interrupted": "yellow"}


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str, stderr: bool = False, wrap: bool = False) -> None:
    console(stderr).print(printable(text), soft_wrap=not wrap)


def leaderboard(rows: Sequence[Row], searched: list[str], proposers: bool = False) -> Table:
    """The leaderboard as a rich table.

    Settings share the last column, which wraps, so that any number of them fits 80 columns.
    """
    table = _empty()
    columns = {"run": "run"} if rows and "run" in rows[0] else {}
    columns |= {"trial": "trial", "state": "state", "rung": "rung", "f1": "F1", "em": "EM"}
    columns |= {"loss": "loss", "seconds": "sec"}
    if any("seeds" in row for row in rows):  # their spread takes the room
        del columns["loss"], columns["seconds"]
    columns |= {"proposer": "proposer"} if proposers else {}
    for key, header in columns.items():
        table.add_column(
            header,
            justify="left" if key in ("state", "proposer") else "right",
            no_wrap=key != "run",
        )
    table.add_column("settings", overflow="fold")
    labels = labels_of(rows, searched)
    for row in rows:
        cells = {key: Text(measured(key, row)) for key in columns}
        cells["state"].stylize(_STYLES.get(row["state"], "red"))
        table.add_row(*cells.values(), Text(printable(settings_text(row, searched, labels))))
    return table


def wide_scores(found: tables.Table) -> Table:
    """Trials whose scores have a spread, which leaves no room for the loss."""
    settings = [key for key in found.columns if "." in key]
    labels = labels_of(found.rows, settings)
    rows = [row | {"settings": settings_text(row, settings, labels)} for row in found.rows]
    columns = [key for key in found.columns if key not in (*settings, "loss")]
    table = plain_table(tables.Table(found.title, rows, [*columns, "settings"]))
    for column in table.columns[:-1]:
        column.no_wrap = True
    return table


def plain_table(found: tables.Table) -> Table:
    table = _empty()
    for name, numeric in zip(found.columns, found.numeric(), strict=True):
        header = Text(name if "." in name else name.replace("_", " "))
        table.add_column(header, justify="right" if numeric else "left", overflow="fold")
    for cells in found.cells():
        table.add_row(*map(Text, cells))
    return table


def _empty() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
