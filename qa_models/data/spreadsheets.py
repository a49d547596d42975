"""CSV and TSV, as spreadsheets and pandas save them."""

import ast
import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from qa_models.data import files
from qa_models.data.layouts import column_name
from qa_models.errors import InputError

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 30
_NEEDED = {"question", "context"}
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
# How pandas writes the arrays in a data set's `answers`.
_ARRAY = re.compile(r"(?<=: )array\((\[.*?\])(?:,\s+dtype=[\w<'\"]+)?\)(?=[,}])", re.DOTALL)
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d+)(\s+(?=['"\d]))?""")


def sheet_rows(path: Path, member: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield `(place, row)`. Lines above the header, empty rows and repeated headers are skipped."""
    csv.field_size_limit(files.MOST_PIECE_BYTES)
    with files.open_text(path, member) as text:
        lines = files.lines_of(text, path, member)
        top = list(islice(lines, _MOST_TITLE_LINES))
        above, separator, names = _header(top, path)
        # Spaces after a separator belong to the text, unless the header has them too.
        dialect = {"delimiter": separator, "skipinitialspace": f"{separator} " in top[above - 1]}
        if separator == "\t" and _is_unquoted(path, member, above, len(names)):
            dialect["quoting"] = csv.QUOTE_NONE
        for line, cells in _split(chain(top[above:], lines), dialect, above, path):
            if not any(cell.strip() for cell in cells) or _is_header(cells, names):
                continue
            if any(cell.strip() for cell in cells[len(names) :]):
                raise InputError(
                    f"{path}: line {line}: has {len(cells)} cells, and the header has "
                    f"{len(names)}. Put double quotes around text that holds {separator!r}."
                )
            # A row that ends before its answer may be cut short, so it is not called unanswerable.
            row = dict.fromkeys(_NEEDED, "") | dict(zip(names, cells, strict=False))
            yield f"line {line}", _typed(row, f"{path}: line {line}")


def _header(top: list[str], path: Path) -> tuple[int, str, list[str]]:
    """How many lines it takes to get past the header, the separator, and the columns."""
    for number, line in enumerate(top, 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [column_name(cell) for cell in cells]
            if names.count("id") > 1:  # beside a question_id, a plain id is something else's
                names = ["" if c.strip().lower() == "id" else column_name(c) for c in cells]
            if set(names) >= _NEEDED:
                known = [name for name in names if name in ("answers", "answer_start", *_NEEDED)]
                if twice := [name for name in known if known.count(name) > 1]:
                    raise InputError(f"{path}: line {number}: two columns give the {twice[0]}.")
                return number, separator, names
    first = next((line.strip() for line in top if line.strip()), "")
    raise InputError(
        f"{path}: is not JSON or Parquet, and no header names the columns question and context. "
        f"It begins with {first:.80}"
    )


def _is_unquoted(path: Path, member: str, above: int, columns: int) -> bool:
    """Whether each line is a whole row, and some cell begins with a quote that is only text."""
    stray = False
    with files.open_text(path, member) as text:
        for line in filter(str.strip, islice(files.lines_of(text, path, member), above, None)):
            cells = line.removesuffix("\n").split("\t")
            if len(cells) != columns:
                return False
            stray |= any(cell[:1] == '"' and not _QUOTED.fullmatch(cell) for cell in cells)
    return stray


def _split(
    lines: Iterator[str], dialect: dict[str, Any], above: int, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and cells."""
    # Strict, or a quote that is never closed would swallow the rows after it.
    rows = csv.reader(lines, strict=True, **dialect)
    line = above + 1
    try:
        for cells in rows:
            yield line, cells
            line = above + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}: line {line}: a cell opens a double quote and does not end with one "
            f"({error}). Put quotes around the whole cell, and double those inside it."
        ) from None


def _is_header(cells: list[str], names: list[str]) -> bool:
    return max(map(len, cells)) < 100 and [column_name(cell) for cell in cells] == names


def _typed(row: dict[str, Any], where: str) -> dict[str, Any]:
    for name in _NEEDED:
        if not row[name].strip():
            raise InputError(f"{where}: its {name} is empty. Every row needs its own.")
    for name in ("id", "title"):
        row[name] = row.get(name, "").strip()
    if "answers" in row:
        cell = row["answers"].strip()
        # Text that stands in the context is the answer, even if it looks like a list.
        is_literal = cell.startswith(("{", "[")) and (cell == "[]" or cell not in row["context"])
        row["answers"] = _literal(cell) if is_literal else row["answers"] if cell else []
    if str(row.get("answer_start")).startswith("["):
        row["answer_start"] = _literal(row["answer_start"])
    return row


def _literal(cell: str) -> Any:
    """NumPy prints no commas in a list, and Python would join its texts into one."""
    listed = _ITEM.sub(lambda m: m[1] + "," * bool(m[2]), _ARRAY.sub(r"\1", cell))
    try:
        return ast.literal_eval(listed)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell
