"""Resolve the names of keys and rungs, and apply `--where` and `--sort` to rows."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from qa_models.errors import InputError
from qatune.analysis.table import Row
from search_spaces.errors import suggest
from search_spaces.tree import Place
from search_spaces.yaml_io import parse

_OPERATORS = {"<=": operator.le, ">=": operator.ge, "!=": operator.ne, "==": operator.eq}
_OPERATORS |= {"=": operator.eq, "<": operator.lt, ">": operator.gt}
SCORES = ("f1", "em", "loss")


def full_key(name: str, known: Iterable[str]) -> str:
    """Resolve a short name to its key, such as `lr` to `train.lr`."""
    known, name = list(dict.fromkeys(known)), name.strip()
    found = [name] if name in known else [key for key in known if key.partition(".")[2] == name]
    if not found:
        short = [key.rpartition(".")[2] for key in known]
        raise InputError(f"{name} is not a column or a setting here. {suggest(name, short)}")
    return found[0]


def condition(expression: str, known: Iterable[str]) -> tuple[str, Callable[[Row], bool]]:
    """Parse a `--where` expression into its key and a predicate on rows."""
    match = re.fullmatch(rf"\s*([\w.]+)\s*({'|'.join(_OPERATORS)})\s*(.+)", expression)
    if not match:
        raise InputError(f"--where {expression}: expected KEY=VALUE, or with !=, <, <=, >, >=.")
    key, holds = full_key(match[1], known), _OPERATORS[match[2]]
    wanted = parse(match[3], lambda _: Place(f"--where {expression}", Path())).plain()
    ordered = match[2][0] in "<>"
    if ordered and not is_number(wanted):
        raise InputError(f"--where {expression}: {match[2]} needs a number.")

    def passes(row: Row) -> bool:
        value: Any = row.get(key)
        return (not ordered or is_number(value)) and holds(value, wanted)

    return key, passes


def sorted_rows(rows: list[Row], order: str, known: Iterable[str]) -> list[Row]:
    """F1 and EM sort highest first, and all else lowest first; a leading minus reverses that.

    Scores are sorted within each rung. Rows without a value come last.
    """
    key = full_key(order.removeprefix("-"), known)
    falling = order.startswith("-") != key.endswith(("f1", "em"))
    valued = [row for row in rows if row.get(key) is not None]
    valued.sort(key=lambda row: sortable(row[key]), reverse=falling)
    if key in SCORES:
        valued.sort(key=lambda row: -(row.get("rung") or 0))
    return valued + [row for row in rows if row.get(key) is None]


def rung_index(rung: int | str, rungs: Sequence[int]) -> int:
    """The index of a rung given as a number of examples, a position from 1, `first` or `last`."""
    names = {str(n + 1): n for n in range(len(rungs))} | {"first": 0, "last": len(rungs) - 1}
    names |= {str(examples): n for n, examples in enumerate(rungs)}
    if str(rung) not in names or not rungs:
        raise InputError(f"--rung {rung}: take first, last, 1 to {len(rungs)}, or one of {rungs}.")
    return names[str(rung)]


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def sortable(value: Any) -> tuple[bool, Any]:
    """A sort key for mixed values: numbers and bins in numeric order, then the rest as text."""
    if isinstance(value, str) and (low := re.match(r"(-?[\d.]+(?:e[-+]\d+)?) to ", value)):
        return False, float(low[1])  # a bin's label
    return (False, value) if is_number(value) else (True, str(value))
