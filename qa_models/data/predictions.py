"""Files of predictions: qatune's own, and those that transformers writes."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from qa_models.data import files, formats
from qa_models.data.answers import SENTINELS
from qa_models.data.cells import is_gap
from qa_models.data.columns import find, listed
from qa_models.data.headers import Wanted
from qa_models.errors import InputError

_ANSWER_KEYS = ("prediction_text", "prediction", "predicted_answer", "answer", "text")
_ID_KEYS = ("id", "qid", "question_id")
_FORMS = 'Expected {"id": "answer"}, an n-best file, or rows with an id and a prediction_text.'


def read_predictions(path: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    with files.reading(path):
        for place, key, answer in _entries(path):
            text = _text(answer, key, f"{path}: {place}" if place else str(path))
            if found.setdefault(key, text) != text:
                raise InputError(f"{path}: {place}: id {key} has a second, different prediction.")
    return found


def checked_predictions(predictions: Mapping[Any, Any], name: str) -> dict[str, str]:
    return {str(key): _text(answer, str(key), name) for key, answer in predictions.items()}


def _entries(path: Path) -> Iterator[tuple[str, str, Any]]:
    """Each prediction's place, id and answer."""
    records = list(formats.records(path, "", Wanted(roles=("id",))))
    if not records:
        raise InputError(f"{path}: holds no predictions.")
    for place, record in records:
        if isinstance(record, list):
            rows = [(f"{place}[{number}]", row) for number, row in enumerate(record)]
        elif isinstance(record, dict) and not _column(_ID_KEYS, list(record)):
            yield from ((place, key, answer) for key, answer in record.items())
            continue
        else:
            rows = [(place, record)]
        for at, row in rows:
            if not isinstance(row, dict) or not _is_row(list(row)):
                what = f"only {listed(row)}" if isinstance(row, dict) else f"{row!r:.40}"
                raise InputError(f"{path}: {at or 'it'} holds {what}. {_FORMS}")
            key, answer = (row[_column(names, list(row))] for names in (_ID_KEYS, _ANSWER_KEYS))
            yield at, str(key), "" if is_gap(answer) else answer


def _column(known: tuple[str, ...], names: list[str]) -> str | None:
    return next(filter(None, (find(each, names) for each in known)), None)


def _is_row(names: list[str]) -> bool:
    return bool(_column(_ID_KEYS, names) and _column(_ANSWER_KEYS, names))


def _text(answer: Any, key: str, where: str) -> str:
    if isinstance(answer, list) and answer and isinstance(answer[0], dict):
        answer = answer[0]  # an n-best list is in order, best first
    if isinstance(answer, dict) and (name := _column(_ANSWER_KEYS, list(answer))):
        answer = answer[name]
    if not isinstance(answer, str):
        hint = " If these are null odds, use the predictions file." * isinstance(answer, float)
        raise InputError(f"{where}: the answer for {key!r} must be text, not {answer!r:.40}.{hint}")
    return "" if answer.strip() in SENTINELS else answer
