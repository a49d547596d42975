"""Recognise files that qatune wrote, so that a model's answers are not taken for labels."""

import codecs
import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from qa_models.data.formats import writers
from qa_models.data.formats.checksum import has_checksum
from qa_models.data.formats.csv_files import PREDICTIONS_HEADER, escape_formula

ANSWER_COLUMNS = (*PREDICTIONS_HEADER, "score", "start", "end")
RANKED_ANSWER_COLUMNS = (*ANSWER_COLUMNS, "rank")
_HEAD_BYTES = 4096
_MAX_CELL = 2**30


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def own_csv_rows(path: Path, *headers: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Raises `ValueError` unless the file begins exactly as qatune's do."""
    if not first_bytes(path).startswith(tuple(writers.csv_file(header, []) for header in headers)):
        raise ValueError("another header")
    csv.field_size_limit(_MAX_CELL)
    with io.TextIOWrapper(path.open("rb"), "utf-8-sig", newline="") as text:
        yield from csv.DictReader(text)


def is_answers(path: Path) -> bool:
    """Whether the file is an unedited output of `predict`.

    In a table, an answer that a user has corrected no longer matches its offsets.
    """
    try:
        return _is_answers(path)
    except (OSError, ValueError, TypeError, csv.Error):
        return False


def _is_answers(path: Path) -> bool:
    head, headers = first_bytes(path), (ANSWER_COLUMNS, RANKED_ANSWER_COLUMNS)
    if head.startswith(codecs.BOM_UTF8):
        return all(map(_is_prediction, own_csv_rows(path, *headers)))
    if head.startswith(b"PAR1"):
        from pyarrow import parquet

        with path.open("rb") as stream:
            table = parquet.ParquetFile(stream)
            rows = (row for batch in table.iter_batches(1000) for row in batch.to_pylist())
            return tuple(table.schema_arrow.names) in headers and all(map(_is_prediction, rows))
    return has_checksum(path, "predict")


def _is_prediction(row: dict[str, Any]) -> bool:
    if None in row or row["score"] in ("", None):  # a cell or a row was added
        return False
    if row["start"] in ("", None):
        return not row["answer"]
    span = slice(int(row["start"]), int(row["end"]))
    texts = row["context"][span], row["context"].removeprefix("'")[span]  # CSV guards formulas
    return row["answer"] in (*texts, *map(escape_formula, texts))
