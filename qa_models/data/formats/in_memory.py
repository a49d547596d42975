"""Read rows from dicts, a DataFrame or a `datasets` set, without importing those libraries."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from qa_models.data.examples.questions import Question, check_lengths
from qa_models.data.schema import columns as naming
from qa_models.data.schema.layouts import frame_rows
from qa_models.errors import InputError

Rows = Iterable[Any]
_FRAME_CHUNK_ROWS = 1000  # that are turned into dicts at once
_EXPECTED = "a list of dicts, a DataFrame or a datasets set"


def records(rows: Rows, source: str) -> Iterator[tuple[str, Any]]:
    """Yield `(place, row)`, as a file's reader does. Rows count from 0, as in Python."""
    for number, row in enumerate(_rows(rows, source)):
        yield f"row {number}", _to_builtin(row)


def asked_questions(rows: Rows, columns: Mapping[str, str] | None) -> Iterator[Question]:
    """One question for each row, for prediction. Ids and answers are ignored."""
    try:
        names = naming.check_columns(columns or {})
    except ValueError as error:
        raise InputError(f"columns {error}.") from None
    for place, row in records(rows, "questions"):
        yield row if isinstance(row, Question) else _to_question(row, place, names)


def _to_question(row: Any, place: str, columns: naming.Columns) -> Question:
    if not isinstance(row, dict):
        raise InputError(f"{place}: expected a question and a context by name, not {row!r:.40}.")
    row = row | {name: _nested(row, name) for name in columns.values() if _nested(row, name)}
    found = naming.roles_of(row, columns).names
    lacking = [role for role in ("question", "context") if role not in found]
    if lacking := lacking or [
        r for r, name in columns.items() if naming.find_column(name, row) is None
    ]:
        raise naming.missing_columns_error(place, lacking, row, columns)
    for name in (found["question"], found["context"]):
        if not isinstance(row[name], str):
            raise InputError(f"{place}: {name!r} must be text, not {row[name]!r:.40}.")
    check_lengths(row[found["question"]], row[found["context"]], f"{place}: ")
    return Question("", row[found["question"]], row[found["context"]])


def _nested(row: Any, name: str) -> Any:
    if name in row:
        return row[name]
    for key in name.split("."):
        row = row.get(key) if isinstance(row, dict) else None
    return row


def _rows(rows: Any, source: str) -> Iterable[Any]:
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):
        return _frame_rows(rows, source)
    if isinstance(rows, Mapping):
        if rows and all(hasattr(each, "column_names") for each in rows.values()):
            raise InputError(
                f"{source}: has the splits {naming.quote_names(rows)}. Pass one of them."
            )
        return frame_rows(_to_builtin(rows), {}) or [dict(rows)]
    if isinstance(rows, str | bytes | PurePath) or not isinstance(rows, Iterable):
        raise InputError(f"{source}: must be {_EXPECTED}, not {rows!r:.40}.")
    return rows.with_format(None) if hasattr(rows, "with_format") else rows


def _frame_rows(frame: Any, source: str) -> Iterator[dict[str, Any]]:
    """A DataFrame's rows. A named index counts as a column, as after `set_index("id")`."""
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"{source}: has two columns named {twice!r}.")
    named = [name for name in frame.index.names if name and name not in frame.columns]
    for first in range(0, len(frame), _FRAME_CHUNK_ROWS):
        part = frame.iloc[first : first + _FRAME_CHUNK_ROWS]
        part = (part.reset_index(named) if named else part).astype(object)
        yield from part.where(part.notna(), None).to_dict("records")


def _to_builtin(value: Any) -> Any:
    """Convert NumPy values, tuples and mappings to the types that parsed JSON has."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _to_builtin(each) for key, each in value.items()}
    return [_to_builtin(each) for each in value] if isinstance(value, list | tuple) else value
