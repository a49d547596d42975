"""Read CSV and TSV, as spreadsheets and pandas save them."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from qa_models.data.files import local
from qa_models.data.formats import headers
from qa_models.data.formats.headers import RequiredColumns
from qa_models.data.schema.columns import plain_name
from qa_models.errors import InputError

# The headers of the files that qatune writes. Only in those is a leading apostrophe an escape.
QUESTIONS_HEADER = ("id", "title", "question", "context", "answer", "answer_start", "is_impossible")
PREDICTIONS_HEADER = ("id", "question", "context", "answer", "probability", "answer_start")
_SEPARATORS = ",;\t|"
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would run the text as a formula (CSV injection)."""
    return f"'{text}" if _FORMULA.match(text) else text


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _is_qatune_header(names: list[str]) -> bool:
    plain = set(map(plain_name, names))
    return plain >= set(PREDICTIONS_HEADER) - {"answer_start"} or plain >= set(QUESTIONS_HEADER)


def csv_rows(
    path: Path, member: str, required: RequiredColumns
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield `(place, row)`. Lines above the header are skipped."""
    csv.field_size_limit(local.MAX_DOCUMENT_BYTES)
    with local.open_text(path, member, newline="") as text:
        lines = local.read_lines(text, path, member)
        top = list(islice(lines, headers.MAX_TITLE_ROWS))
        header_line, separator, names = _find_header(top, path, required)
        # Spaces after a separator belong to the text, unless the header has them too.
        dialect = {
            "delimiter": separator,
            "skipinitialspace": f"{separator} " in top[header_line - 1],
        }
        if separator == "\t" and _is_unquoted(path, member, header_line, len(names)):
            dialect["quoting"] = csv.QUOTE_NONE
        rows = _parse_rows(chain(top[header_line:], lines), dialect, header_line, len(names), path)
        if _is_qatune_header(names):
            rows = ((place, [_unescape_formula(cell) for cell in cells]) for place, cells in rows)
        yield from headers.named_rows((f"line {header_line}", names), rows, str(path), required)


def _find_header(
    top: list[str], path: Path, required: RequiredColumns
) -> tuple[int, str, list[str]]:
    """The header's line number, the separator, and the header's cells."""
    tried = []
    for number, line in enumerate(top, 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if required.is_header(cells):
                return number, separator, cells
            tried.append(cells)
    raise required.no_header(str(path), tried)


def _is_unquoted(path: Path, member: str, header_line: int, columns: int) -> bool:
    """Whether a TSV file uses no quoting: each line is a full row, and a cell has a stray quote."""
    stray = False
    with local.open_text(path, member) as text:
        for line in filter(
            str.strip, islice(local.read_lines(text, path, member), header_line, None)
        ):
            cells = line.removesuffix("\n").split("\t")
            if len(cells) != columns:
                return False
            stray |= any(cell[:1] == '"' and not _QUOTED.fullmatch(cell) for cell in cells)
    return stray


def _parse_rows(
    lines: Iterator[str], dialect: dict[str, Any], header_line: int, width: int, path: Path
) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's place and cells. `header_line` lines of the file precede `lines`."""
    # Strict, or a quote that is never closed would swallow the rows after it.
    rows = csv.reader(lines, strict=True, **dialect)
    line = header_line + 1
    try:
        for cells in rows:
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{path}: line {line}: has {len(cells)} cells, and the header has {width}. "
                    f"Put double quotes around text that holds {dialect['delimiter']!r}."
                )
            yield f"line {line}", cells
            line = header_line + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}: line {line}: a cell opens a double quote and does not end with one "
            f"({error}). Put quotes around the whole cell, and double those inside it."
        ) from None
