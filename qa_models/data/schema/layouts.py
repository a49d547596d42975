"""The layouts of question data: SQuAD's nested articles, MRQA's paragraphs, and flat rows."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from qa_models.data.examples.questions import Question
from qa_models.data.schema import annotation_tools
from qa_models.data.schema.cells import parse_literal
from qa_models.data.schema.columns import Columns, missing_columns_error, quote_names, roles_of
from qa_models.data.schema.rows import ParsedSource, Row, read_rows
from qa_models.errors import InputError

MAX_LOOK_AHEAD_ROWS = 100  # inspected to tell which tool wrote a source
Records = Iterable[tuple[str, Any]]  # each record with its place in the source, such as "line 3"
RecordReader = Callable[[Records, str, Columns], ParsedSource]  # as `read_records`


def read_records(records: Records, source: str, columns: Columns) -> ParsedSource:
    """Convert records in any of the layouts to questions."""
    return read_rows(flat_rows(records, source, columns), source, columns)


def flat_rows(records: Records, source: str, columns: Columns) -> Iterator[Row]:
    """Flatten records in any of the layouts to one row for each question."""
    rows = (row for place, each in records for row in _walk(each, place, None, source, columns))
    first = list(islice(rows, MAX_LOOK_AHEAD_ROWS))
    has_decisions = annotation_tools.are_prodigy_decisions(
        row.cells.get("answer") for row, _ in first
    )
    for row, is_flat in chain(first, rows):
        try:
            yield (
                row
                if is_flat
                else Row(row.place, *annotation_tools.flatten(row.cells, columns, has_decisions))
            )
        except InputError as error:
            where = f"{source}: {row.place}" if row.place else source
            raise InputError(f"{where}: {error}") from None


def to_row(question: Question) -> dict[str, Any]:
    """The question as a Hugging Face row. Empty `answers` mean unanswerable; None, unlabelled."""
    answers = {
        "text": [answer.text for answer in question.answers],
        "answer_start": [answer.start for answer in question.answers],
    }
    return {
        "id": question.id,
        "title": question.title,
        "context": question.context,
        "question": question.question,
        "answers": answers if question.answers or question.unanswerable else None,
    }


def to_line(question: Question) -> str:
    return json.dumps(to_row(question)) + "\n"


def _walk(
    record: Any, place: str, title: Any, source: str, columns: Columns, depth: int = 0
) -> Iterator[tuple[Row, bool]]:
    """Yield each row nested in `record`, and whether it is known not to need `flatten`."""
    where, inside = f"{source}: {place}" if place else source, f"{place}." if place else ""
    if (
        isinstance(record, dict)
        and not depth
        and not annotation_tools.is_plain_row(record, columns)
    ):
        record = frame_rows(record, columns) or record
    if isinstance(record, list) and not depth:
        for n, each in enumerate(record):
            yield from _walk(each, f"{place}[{n}]", title, source, columns, 1)
        return
    if not isinstance(record, dict):
        raise InputError(f"{where}: expected an object, found {record!r:.40}.")
    title = record.get(columns.get("title"), record.get("title", title))
    if _has_objects(record.get("questions")):
        record = {"qas": record["questions"]} | record
    if "qas" in record or (".paragraphs[" in f".{place}" and "question" not in record):
        name = roles_of(record, columns).names.get("context")
        if name is None:
            raise missing_columns_error(where, ["context"], record, columns)
        shared = {"context": record[name], name: record[name], columns.get("title", "title"): title}
        for n, entry in enumerate(_questions(record, where)):
            at = f"{inside}qas[{n}]"
            if not isinstance(entry, dict):
                raise InputError(f"{source}: {at}: expected an object, found {entry!r:.40}.")
            yield Row(at, entry | shared), True
    elif nested_key := _nested_records_key(record, depth, columns):
        for n, each in enumerate(record[nested_key]):
            yield from _walk(each, f"{inside}{nested_key}[{n}]", title, source, columns, depth + 1)
    elif record.keys() != {"header"}:  # MRQA's first line
        yield Row(place, record), False


def frame_rows(table: dict[str, Any], columns: Columns) -> list[dict[str, Any]] | None:
    """The rows of a table that is one JSON object, in any of pandas' `orient`s; else None."""
    names, rows = table.get("columns"), table.get("data")
    if isinstance(names, list) and isinstance(rows, list) and all(type(r) is list for r in rows):
        rows = [dict(zip(map(str, names), row, strict=False)) for row in rows]
        index = table.get("index")
        is_indexed = isinstance(index, list) and len(index) == len(rows)
        return list(map(_with_index_as_id, index or [], rows)) if is_indexed else rows
    cells = list(table.values())
    if len(cells) > 1 and all(type(c) is list and len(c) == len(cells[0]) for c in cells):
        rows = [dict(zip(table, row, strict=True)) for row in zip(*cells, strict=True)]
        return None if table.keys() & {"data", "paragraphs"} else rows
    if not cells or not all(type(each) is dict for each in cells):
        return None
    if all("question" in roles_of(row, columns).names for row in cells):  # an object for each row
        if table.keys() & {"data", "fields"}:
            return None
        return list(map(_with_index_as_id, table, cells))
    if len(cells) > 1 and all(each.keys() == cells[0].keys() for each in cells):
        return [
            _with_index_as_id(key, {name: table[name][key] for name in table}) for key in cells[0]
        ]
    return None


def _with_index_as_id(index: Any, row: dict[str, Any]) -> dict[str, Any]:
    """Use a text index as the row's id. A numeric index is only a row number."""
    is_id = isinstance(index, str) and not index.isdecimal() and "id" not in roles_of(row, {}).names
    return {"id": index} | row if is_id else row


def _has_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _nested_records_key(record: dict[str, Any], depth: int, columns: Columns) -> str | None:
    """The key under which a record holds further records, if it does."""
    if depth > 2 or "context" in record or annotation_tools.is_plain_row(record, columns):
        return None
    for key in ("paragraphs", "data"):
        if isinstance(record.get(key), list):
            return key
    if depth:
        return None
    keys = [
        key
        for key, value in record.items()
        if _has_objects(value)
        if roles_of(value[0], columns).names.keys() >= {"question", "context"}
    ]
    return keys[0] if len(keys) == 1 else None  # such as {"examples": [...]}


def _questions(paragraph: dict[str, Any], where: str) -> list[Any]:
    if "qas" not in paragraph:
        raise InputError(f"{where}: has no 'qas', only {quote_names(paragraph)}.")
    if not isinstance(entries := parse_literal(paragraph["qas"]), list):
        raise InputError(f"{where}: 'qas' must be a list, not {entries!r:.40}.")
    return entries
