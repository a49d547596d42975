"""Read prediction files: qatune's own, and those that transformers writes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qa_models.data.files import local
from qa_models.data.formats import file_types
from qa_models.data.formats.headers import RequiredColumns
from qa_models.data.schema.answers import SENTINELS
from qa_models.data.schema.cells import is_blank, strip_float_suffixes, whole_number
from qa_models.data.schema.columns import plain_name, quote_names, roles_of
from qa_models.data.schema.layouts import frame_rows
from qa_models.errors import InputError

_PREDICTED = r"pred(?:icted|ictions?)?|model"
# Column name patterns, best first. Next to a prediction column, `answer` is the gold answer.
_ANSWER_NAMES = (
    "prediction_text",
    rf"(?:{_PREDICTED})_?(?:answers?|text|answer_text|output)|answer_?(?:{_PREDICTED})",
    "(?:model_)?pred(?:icted|ictions?|s)?",
    "answer(?:_text)?",
    "text",
)
_EXPECTED = 'Expected {"id": "answer"}, an n-best file, or rows with an id and a prediction_text.'


def read_predictions(path: Path) -> dict[str, str]:
    """The predicted answer for each question id."""
    with local.translate_read_errors(path):
        records = list(file_types.records(path, "", RequiredColumns(roles=("id",))))
    return predictions_in(records, str(path))


def predictions_in(records: list[tuple[str, Any]], path: str) -> dict[str, str]:
    """The predicted answer for each id, from `(place, record)` pairs."""
    if not records:
        raise InputError(f"{path}: holds no predictions.")
    entries, rows = [], []
    for place, record in records:
        if (nested := _rows(record, place)) is not None:
            rows += [_entry(row, at, path) for at, row in nested if not _is_runner_up(row)]
        else:
            where = f"{path}: {place}" if place else path
            entries += [(place, *each) for each in checked_predictions(record, where).items()]
    places, keys, texts = ([row[number] for row in rows] for number in range(3))
    texts = strip_float_suffixes(texts) if "" in texts else texts
    found: dict[str, str] = {}
    for place, key, text in (
        *entries,
        *zip(places, strip_float_suffixes(keys), texts, strict=True),
    ):
        if found.setdefault(key, text) != text:
            raise InputError(f"{path}: {place}: id {key} has a second, different prediction.")
    return found


def checked_predictions(predictions: Mapping[Any, Any], name: str) -> dict[str, str]:
    """Validate a mapping from ids to answers, and convert both to text."""
    return {str(key): _text(answer, str(key), name) for key, answer in predictions.items()}


def _rows(record: Any, place: str) -> list[tuple[str, Any]] | None:
    """The rows with their places, or None if the record is a mapping from ids to answers."""
    if isinstance(record, dict):
        name = _id_name(record)
        if name and isinstance(record[name], list | dict):
            record = frame_rows(record, {}) or record
        elif not name and not record.keys() >= {"question", "context"}:
            nested = (record.get(key) for key in ("predictions", "data"))
            table = (
                frame_rows(record, {}) if "columns" in record else next(filter(None, nested), None)
            )
            if not (isinstance(table, list) and table and _is_row(table[0])):
                return None
            record = table
    if isinstance(record, list):
        return [(f"{place}[{number}]", row) for number, row in enumerate(record)]
    return [(place, record)]


def _is_runner_up(row: Any) -> bool:
    """Whether `predict --top-k` wrote it, for an answer other than the best."""
    is_ours = isinstance(row, dict) and row.keys() >= {"rank", "probability", "score"}
    return is_ours and (whole_number(row["rank"]) or 1) > 1


def _entry(row: Any, place: str, path: str) -> tuple[str, str, str]:
    """A row's place, id and answer."""
    if not _is_row(row):
        what = f"only {quote_names(row)}" if isinstance(row, dict) else f"{row!r:.40}"
        what += ", and no id" * (not (isinstance(row, dict) and _id_name(row)))
        raise InputError(f"{path}: {place or 'it'} holds {what}. {_EXPECTED}")
    key, answer = str(row[_id_name(row)]), row[_answer_name(row)]
    if is_blank(answer):
        answer = ""
    elif type(answer) in (int, float):  # a table keeps a year as a number
        answer = str(answer)
    return place, key, _text(answer, key, f"{path}: {place}" if place else path)


def _id_name(row: dict[str, Any]) -> str | None:
    """The row's id column. A very large dict is a mapping of ids, so its keys are not searched."""
    return roles_of(row, {}).names.get("id") if len(row) < 1000 else None


def _answer_name(row: dict[str, Any]) -> str | None:
    return next(
        (n for each in _ANSWER_NAMES for n in row if re.fullmatch(each, plain_name(n))), None
    )


def _is_row(row: Any) -> bool:
    return isinstance(row, dict) and bool(_id_name(row) and _answer_name(row))


def _text(answer: Any, key: str, where: str) -> str:
    if isinstance(answer, list) and answer and isinstance(answer[0], dict):
        answer = answer[0]  # an n-best list is in order, best first
    if isinstance(answer, dict) and (name := _answer_name(answer)):
        answer = answer[name]
    if answer is None or (isinstance(answer, float | list) and (answer == [] or is_blank(answer))):
        return ""
    if type(answer) is int:  # a table keeps a year as a number
        return str(answer)
    if not isinstance(answer, str):
        hint = " If these are null odds, use the predictions file." * isinstance(answer, float)
        raise InputError(f"{where}: the answer for {key!r} must be text, not {answer!r:.40}.{hint}")
    return "" if answer.strip() in SENTINELS else answer
