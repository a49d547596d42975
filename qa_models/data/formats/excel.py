"""Read Excel workbooks. Each cell is read as the text that it displays; empty ones are skipped."""

import re
import warnings
import zipfile
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from qa_models.data.files import local
from qa_models.data.formats import headers
from qa_models.data.formats.headers import RequiredColumns
from qa_models.data.schema.columns import quote_names
from qa_models.errors import InputError

# Past this many, a column is read only if it has both a heading and a value.
MAX_SPARSE_COLUMNS = 256
_NUMBER_FORMAT = re.compile(r"([$€£¥₹]?) ?(#,##)?(0+)(?:\.(0+))?( ?[$€£¥₹]|%)?")
# The part for negative numbers, padding, quoting, and the brackets around a currency: [$€-407].
_FORMAT_MARKS = re.compile(r';.*|[_*].|["\\]|\[\$|(?:-\w+)?\]')
_FORMAT_LITERALS = re.compile(r'\[[^]]*\]|"[^"]*"|\\.')

Cells = dict[int, str]  # a row's filled cells, by column number


def is_workbook(path: Path) -> bool:
    with local.translate_read_errors(path), path.open("rb") as stream:
        if stream.read(4) != b"PK\x03\x04":
            return False
        return "xl/workbook.xml" in zipfile.ZipFile(stream).namelist()


def workbook_rows(
    path: Path, name: str, required: RequiredColumns
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield `(place, row)` from the sheet `name`, or else from the one that has the columns."""
    with _open_workbook(path) as book:
        sheet, header_row = _sheet_with_header(book, path, name, required)
        rows = {number: cells for number, cells in sheet.rows() if number >= header_row}
    numbers = sorted(rows)
    for merged in sheet.merged:
        if merged.min_row > header_row and (
            text := rows.get(merged.min_row, {}).get(merged.min_col)
        ):
            first, last = (bisect_right(numbers, n) for n in (merged.min_row, merged.max_row))
            for number in numbers[first:last]:
                rows[number][merged.min_col] = text
    filled = {column for number in numbers[1:] for column in rows[number]}
    header = rows[header_row].keys()
    columns = sorted({*sorted(filled | header)[:MAX_SPARSE_COLUMNS], *(filled & header)})
    table = ((f"row {n}", [rows[n].get(column, "") for column in columns]) for n in numbers)
    return headers.named_rows(next(table), table, str(path), required)


@contextmanager
def _open_workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    with local.translate_read_errors(path), path.open("rb") as stream:
        unpacked_size = sum(each.file_size for each in zipfile.ZipFile(stream).filelist)
        if unpacked_size > local.MAX_DOCUMENT_BYTES:
            raise InputError(f"{path}: is too large a workbook. Save it as CSV or Parquet.")
        try:
            # about unsupported styles and extensions
            with warnings.catch_warnings(action="ignore"):
                yield openpyxl.load_workbook(stream, read_only=True, keep_links=False)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # the library raises many kinds, with no common base
            raise InputError(f"{path}: the workbook is damaged ({error}).") from error


class _Sheet:
    """Streams the filled cells of a worksheet.

    openpyxl's own iterators make an object for every cell of a sheet's extent or of a merged range,
    and one styled cell can make that billions. So its private parser is used directly, which is why
    pyproject.toml gives openpyxl an upper bound.
    """

    def __init__(self, sheet: Any) -> None:
        self._sheet = sheet
        self.merged: list[Any] = []  # known once all rows have been read

    def rows(self) -> Iterator[tuple[int, Cells]]:
        """Yield the number and the cells of each row that is not empty."""
        from openpyxl.cell.read_only import ReadOnlyCell
        from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

        class Parser(WorkSheetParser):
            def parse_cell(self, element: Any) -> dict[str, Any]:
                cell = super().parse_cell(element)
                # pandas stores text that begins with "=" as a formula, which then has no result.
                has_no_result = cell["value"] is None and cell["data_type"] == "n"
                if has_no_result and (formula := element.findtext(FORMULA_TAG)) is not None:
                    cell["value"] = f"={formula}"
                return cell

        sheet, book = self._sheet, self._sheet.parent
        with sheet._get_source() as source:
            formats = book._date_formats, book._timedelta_formats
            parser = Parser(source, sheet._shared_strings, True, book.epoch, *formats)
            for number, cells in parser.parse():
                filled = (ReadOnlyCell(sheet, **c) for c in cells if c["value"] not in (None, ""))
                if texts := {cell.column: _displayed_text(cell) for cell in filled}:
                    yield number, texts
                parser.row_dimensions.clear()
        self.merged = parser.merged_cells.mergeCell if parser.merged_cells else []


def _sheet_with_header(
    book: Any, path: Path, name: str, required: RequiredColumns
) -> tuple[_Sheet, int]:
    """The sheet to read, and the number of its header row."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name and name not in sheets:
        raise InputError(f"{path}: has no sheet {name!r}, only {quote_names(sheets)}.")
    found, tried = dict[str, int](), []
    for title in [name] if name else [t for t in sheets if sheets[t].sheet_state == "visible"]:
        for number, cells in islice(_Sheet(sheets[title]).rows(), headers.MAX_TITLE_ROWS):
            tried.append(list(cells.values()))
            if required.is_header(tried[-1]):
                found[title] = number
                break
    if not found:
        raise required.no_header(str(path), tried)
    if len(found) > 1:
        raise InputError(
            f"{path}: has questions on the sheets {quote_names(found)}. "
            f"Name one, as {path.name}#NAME."
        )
    ((title, header_row),) = found.items()
    return _Sheet(sheets[title]), header_row


def _displayed_text(cell: Any) -> str:
    """The cell's value as Excel displays it, given its number format."""
    value = cell.value
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")  # as Excel stores a carriage return
    if isinstance(value, datetime) and value.time() == time():
        # Excel adds a day to "May 2020" and a year to "5 June", and hides them by the format.
        parts = {*_FORMAT_LITERALS.sub("", cell.number_format).lower()} & {*"dmy"}
        if parts == {*"my"}:
            return f"{value:%b-%Y}"
        return f"{value:%d-%b}" if parts == {*"dm"} else value.date().isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if type(value) not in (int, float):
        return str(value)
    if form := _NUMBER_FORMAT.fullmatch(_FORMAT_MARKS.sub("", cell.number_format).strip()):
        currency, grouped, digits, decimals, unit = form.groups("")
        number = value * 100 if unit == "%" else value
        padding = "," if grouped else f"0{len(digits)}"
        return f"{currency}{number:{padding}.{len(decimals)}f}{unit}"
    return f"{value:.15g}"
