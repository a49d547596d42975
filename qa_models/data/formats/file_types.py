"""Telling a file's format from its content, and reading its records with their places."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from qa_models.data.files import local
from qa_models.data.formats.csv_files import csv_rows
from qa_models.data.formats.excel import is_workbook, workbook_rows
from qa_models.data.formats.headers import RequiredColumns
from qa_models.errors import InputError

# Beyond any line of JSON Lines that is within the limits on contexts and questions.
_MAX_SNIFFED_CHARACTERS = 2**25
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # .xls, and any workbook with a password


def records(path: Path, member: str, wanted: RequiredColumns) -> Iterator[tuple[str, Any]]:
    """Yield `(place, record)`. The one record of a JSON document has no place."""
    return _choose_reader(path, member, wanted)(path, member)


def check_size(path: Path) -> None:
    """Refuse what its size on disk puts past a limit, before time is spent on all its bytes."""
    if (
        path.stat().st_size > local.MAX_DOCUMENT_BYTES
        and _choose_reader(path, "", RequiredColumns()) is _document
    ):
        local.check_document_size(path)


def _choose_reader(
    path: Path, member: str, wanted: RequiredColumns
) -> Callable[[Path, str], Iterator[tuple[str, Any]]]:
    if is_workbook(path):
        return partial(workbook_rows, wanted=wanted)
    with local.open_bytes(path, member) as stream:
        magic = stream.peek(4)[:4]
    if magic == b"PAR1":
        return _parquet_rows
    if magic == _OLE_MAGIC:
        raise InputError(f"{path}: is an old or a locked workbook. {local.SAVE_AS_XLSX}")
    with local.open_text(path, member) as text:
        head = local.read_up_to(text, _MAX_SNIFFED_CHARACTERS).lstrip()
    ending = Path((member or path.name).lower().removesuffix(".gz")).suffix
    if not head:
        return lambda path, member: iter(())
    if ending in (".csv", ".tsv") or not (head[0] in "{[" or ending in (".json", ".jsonl")):
        return partial(csv_rows, wanted=wanted)
    first, _, rest = head.partition("\n")
    if (rest.strip() or ending == ".jsonl") and _is_json(first):
        return _json_lines
    return _document


def _document(path: Path, member: str) -> Iterator[tuple[str, Any]]:
    return iter([("", local.read_json(path, member))])


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _json_lines(path: Path, member: str) -> Iterator[tuple[str, Any]]:
    with local.open_text(path, member) as text:
        for number, line in enumerate(local.read_lines(text, path, member), 1):
            if line.strip():
                yield f"line {number}", local.parse_json(line.strip(), path, number)


def _parquet_rows(path: Path, member: str) -> Iterator[tuple[str, Any]]:
    import pyarrow
    from pyarrow import parquet

    with local.open_bytes(path, member) as stream:
        try:
            batches = parquet.ParquetFile(stream).iter_batches(4096)
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
        except pyarrow.ArrowException as error:
            raise InputError(f"{path}: the Parquet file is damaged ({error}).") from None
