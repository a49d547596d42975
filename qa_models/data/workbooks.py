"""Excel workbooks. Each cell is read as the text that it shows."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from qa_models.data import files, headers
from qa_models.data.columns import listed
from qa_models.data.headers import Wanted
from qa_models.errors import InputError

_MOST_COLUMNS = 256  # one formatted cell far to the right can make a sheet 16,384 wide
_NUMBER_FORMAT = re.compile(r"([$€£¥]?)(#,##)?(0+)(?:\.(0+))?(%)?")
_FORMAT_MARKS = re.compile(r';.*|_.|["\\]')  # the part for negative numbers, padding and quoting


def is_workbook(path: Path) -> bool:
    with files.reading(path), path.open("rb") as stream:
        if stream.read(4) != b"PK\x03\x04":
            return False
        return "xl/workbook.xml" in zipfile.ZipFile(stream).namelist()


def workbook_rows(path: Path, name: str, wanted: Wanted) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield `(place, row)` from the sheet `name`, or else from the one that has the columns."""
    sheets = {sheet.title: sheet for sheet in _load(path, results=True).worksheets}
    if name and name not in sheets:
        raise InputError(f"{path}: has no sheet {name!r}, only {listed(sheets)}.")
    shown = [name] if name else [t for t in sheets if sheets[t].sheet_state == "visible"]
    tops = {t: list(islice(_texts(sheets[t]), headers.MOST_TITLE_ROWS)) for t in shown}
    found = {
        title: number
        for title, top in tops.items()
        for number, cells in reversed(list(enumerate(top, 1)))
        if wanted.is_header(cells)
    }
    if not found:
        raise wanted.no_header(str(path), (row for top in tops.values() for row in top))
    if len(found) > 1:
        raise InputError(
            f"{path}: has questions on the sheets {listed(found)}. Name one, as {path.name}#NAME."
        )
    ((title, above),) = found.items()
    _fill_uncalculated(sheets[title], _load(path, results=False)[title])
    rows = [(f"row {number}", cells) for number, cells in enumerate(_texts(sheets[title]), 1)]
    for merged in sheets[title].merged_cells.ranges:
        if merged.min_row > above and (column := merged.min_col - 1) < _MOST_COLUMNS:
            for _, cells in rows[merged.min_row : merged.max_row]:
                cells[column] = rows[merged.min_row - 1][1][column]
    return headers.named_rows(rows[above - 1], rows[above:], str(path), wanted)


def _load(path: Path, results: bool) -> Any:
    """A formula's cell holds its last result, or without `results` the formula itself."""
    import openpyxl

    with files.reading(path), path.open("rb") as stream:
        if (
            sum(each.file_size for each in zipfile.ZipFile(stream).filelist)
            > files.MOST_PIECE_BYTES
        ):
            raise InputError(f"{path}: is too large a workbook. Save it as CSV or Parquet.")
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles and other ornaments
                return openpyxl.load_workbook(stream, data_only=results, keep_links=False)
        except Exception as error:  # the library raises many kinds, with no common base
            raise InputError(f"{path}: the workbook is damaged ({error}).") from error


def _fill_uncalculated(results: Any, formulas: Any) -> None:
    """pandas stores text that begins with "=" as a formula, which then has no result."""
    for row in _cells(formulas):
        for cell in (cell for cell in row if cell.data_type == "f"):
            result = results[cell.coordinate]
            if result.value is None and result.data_type == "n":
                result.value = str(cell.value)


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    return sheet.iter_rows(min_row=1, max_col=min(sheet.max_column, _MOST_COLUMNS))


def _texts(sheet: Any) -> Iterator[list[str]]:
    return ([_shown(cell) for cell in row] for row in _cells(sheet))


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")  # as Excel stores a carriage return
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    if form := _NUMBER_FORMAT.fullmatch(_FORMAT_MARKS.sub("", cell.number_format)):
        currency, grouped, digits, decimals, percent = form.groups("")
        padding = "," if grouped else f"0{len(digits)}"
        return f"{currency}{value:{padding}.{len(decimals)}{percent or 'f'}}"
    return f"{value:.15g}"
