"""Write questions and answers as CSV, Parquet or JSON Lines that read back unchanged."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import IO, Any

from qa_models.data.examples.questions import Question
from qa_models.data.formats.csv_files import QUESTIONS_HEADER, escape_formula
from qa_models.data.schema import layouts
from qa_models.data.schema.columns import ROLES, Columns

PARQUET_METADATA = {b"written_by": b"qatune data"}


def questions_file(questions: Sequence[Question], extension: str) -> bytes:
    """The file's content: CSV for ".csv", Parquet for ".parquet", and otherwise JSON Lines."""
    if extension.lower() == ".csv":
        return csv_file(QUESTIONS_HEADER, [_flat_row(question) for question in questions])
    if extension.lower() == ".parquet":
        return parquet_file([layouts.to_row(question) for question in questions])
    return "".join(map(layouts.to_line, questions)).encode()


def jsonl_with_columns(questions: Sequence[Question], columns: Columns) -> bytes:
    """JSON Lines that give these questions when they are read with `columns`."""
    if not columns:
        return questions_file(questions, ".jsonl")
    # A role's usual name may be one that the user has given to another.
    names = {role: role for role in ROLES if role not in columns.values()} | dict(columns)
    rows = (_flat_row(question) | {"answer_end": None} for question in questions)
    lines = (json.dumps({name: row[role] for role, name in names.items()}) for row in rows)
    return "".join(f"{line}\n" for line in lines).encode()


def csv_file(header: Sequence[str], rows: Sequence[dict[str, Any]]) -> bytes:
    def cell(value: Any) -> Any:
        if isinstance(value, list):
            return json.dumps(value, ensure_ascii=False)
        return escape_formula(value) if isinstance(value, str) else value

    stream = io.StringIO()
    csv.writer(stream).writerows([header, *([cell(row[key]) for key in header] for row in rows)])
    # Excel needs the byte-order mark. Half a surrogate pair, which JSON allows, becomes "?".
    return stream.getvalue().encode("utf-8-sig", errors="replace")


def parquet_file(rows: Sequence[dict[str, Any]]) -> bytes:
    import pyarrow
    from pyarrow import parquet

    stream = io.BytesIO()
    table = pyarrow.Table.from_pylist([*map(_encodable, rows)], metadata=PARQUET_METADATA)
    parquet.write_table(table, stream)
    return stream.getvalue()


def write_parquet(
    stream: IO[bytes], types: dict[str, str], chunks: Iterable[Sequence[dict[str, Any]]]
) -> None:
    """Write rows in chunks. `types` has Arrow's name for the type of each column."""
    import pyarrow
    from pyarrow import parquet

    schema = pyarrow.schema(types.items())
    with parquet.ParquetWriter(stream, schema) as writer:
        for rows in chunks:
            writer.write_table(pyarrow.Table.from_pylist([*map(_encodable, rows)], schema))


def _encodable(value: Any) -> Any:
    """Replace lone surrogates, which UTF-8 cannot encode, with "?"."""
    if isinstance(value, dict):
        return {key: _encodable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_encodable(each) for each in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _flat_row(question: Question) -> dict[str, Any]:
    """The question as a table row. One answer is plain text, and several are a list."""
    texts: Any = [answer.text for answer in question.answers]
    starts: Any = [answer.start for answer in question.answers]
    if len(texts) < 2:
        texts, starts = (texts[0], starts[0]) if texts else (None, None)
    answers = {"answer": texts, "answer_start": starts, "is_impossible": question.unanswerable}
    return layouts.to_row(question) | answers
