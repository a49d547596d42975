"""Detect a file's format and read its records."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from qa_models.data.files import local
from qa_models.data.formats.csv_files import csv_rows
from qa_models.data.formats.excel import is_workbook, workbook_rows
from qa_models.data.formats.headers import RequiredColumns
from qa_models.data.formats.json_files import is_json, json_document, json_lines
from qa_models.data.formats.parquet_files import parquet_rows
from qa_models.errors import InputError

# Longer than any line of JSON Lines that is within the limits on contexts and questions.
_MAX_SNIFFED_CHARACTERS = 2**25
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # .xls, and any workbook with a password


def records(path: Path, member: str, required: RequiredColumns) -> Iterator[tuple[str, Any]]:
    """Yield `(place, record)`, where the place is such as "line 3".

    `member` names a file in a zip or a sheet of a workbook. `required` identifies a table's header.
    """
    return _choose_parser(path, member, required)(path, member)


def check_size(path: Path) -> None:
    """Refuse an oversized JSON document by its size on disk, before it is hashed or parsed."""
    if (
        path.stat().st_size > local.MAX_DOCUMENT_BYTES
        and _choose_parser(path, "", RequiredColumns()) is json_document
    ):
        local.check_document_size(path)


def _choose_parser(
    path: Path, member: str, required: RequiredColumns
) -> Callable[[Path, str], Iterator[tuple[str, Any]]]:
    """The parser for the file, chosen by its first bytes and, for text, by its extension."""
    if is_workbook(path):
        return partial(workbook_rows, required=required)
    with local.open_bytes(path, member) as stream:
        magic, name = stream.peek(4)[:4], str(stream.name)  # in a zip, the member's name
    if magic == b"PAR1":
        return parquet_rows
    if magic == _OLE_MAGIC:
        raise InputError(f"{path}: is an old or a locked workbook. {local.SAVE_AS_XLSX}")
    with local.open_text(path, member) as text:
        head = local.read_up_to(text, _MAX_SNIFFED_CHARACTERS).lstrip()
    extension = Path(name.lower().removesuffix(".gz")).suffix
    if not head:
        return lambda path, member: iter(())
    if extension in (".csv", ".tsv") or not (head[0] in "{[" or extension in (".json", ".jsonl")):
        return partial(csv_rows, required=required)
    first, _, rest = head.partition("\n")
    if (rest.strip() or extension == ".jsonl") and is_json(first):
        return json_lines
    return json_document
