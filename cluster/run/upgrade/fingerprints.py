"""Recompute the fingerprint that run format 1 stored for a folder, zip member, sheet or data set.

It is a digest of the rows taken literally, so this code must not follow changes in the readers.
Where the rows had no plain layout, format 1 stored a digest of what its own reader made of them,
which cannot be recomputed.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qa_models.data.examples import synthetic
from qa_models.data.examples.ids import assign_ids
from qa_models.data.examples.questions import Answer, Question
from qa_models.data.files import hub
from qa_models.data.files.local import split_member
from qa_models.data.formats import file_types
from qa_models.data.formats.excel import is_workbook
from qa_models.data.formats.headers import RequiredColumns
from qa_models.data.schema.answers import detected_answers
from qa_models.data.schema.cells import parse_literal
from qa_models.data.schema.columns import plain_name
from qa_models.dataset import sources
from qa_models.dataset.config import DataConfig
from qa_models.dataset.fingerprints import questions_digest
from qa_models.errors import InputError

_OTHER_NAMES = {
    **dict.fromkeys(["questions", "query", "question_text"], "question"),
    **dict.fromkeys(["contexts", "passage", "paragraph"], "context"),
    **dict.fromkeys(["answer", "answer_text", "answers_text"], "answers"),
    **dict.fromkeys(["answers_answer_start", "answer_starts"], "answer_start"),
    **dict.fromkeys(["qid", "question_id"], "id"),
}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": None}


def format1_fingerprint(source: str, role: str) -> str | None:
    """The digest of the literal rows, or None if they are not in a plain layout."""
    questions = _literal_questions(source, role)
    return questions_digest(questions) if questions else None


def is_recomputable(data: DataConfig, role: str) -> bool:
    """Whether a mismatch with the stored fingerprint proves that the source has changed."""
    (source,) = data.paths()[role]
    if source.startswith(synthetic.PREFIX) or Path(source).is_file():
        return True
    file = Path(split_member(source)[0])
    # A workbook's dates and prices are turned into text differently now.
    if data.columns or (file.is_file() and is_workbook(file)):
        return False
    literal = _literal_questions(source, role)
    has_answers = any(question.answers for question in literal)
    return has_answers and len(literal) == len(data.read(role).questions)


def _literal_questions(source: str, role: str) -> list[Question]:
    if source.startswith(synthetic.PREFIX):
        return []
    try:
        found = ((at, q) for at, record in _records(source, role) for q in _walk(record, None))
        return assign_ids(found)[0]
    except (InputError, LookupError, TypeError, ValueError, AttributeError):
        return []


def _records(source: str, role: str) -> Iterator[tuple[str, Any]]:
    """The rows of a data set as `datasets` gives them, or those of a file in a zip."""
    file, member = split_member(source)
    if not Path(file).is_file():
        yield from hub.dataset_rows(*sources.name_and_split(source), role)
    elif member.endswith((".json", ".jsonl", ".parquet")):
        yield from file_types.records(Path(file), member, RequiredColumns())
    else:
        for place, row in file_types.records(Path(file), member, RequiredColumns()):
            yield place, _literal_cells(row)


def _literal_cells(cells: dict[str, Any]) -> dict[str, Any]:
    """A row of a CSV file, in which line ends are all alike and an answer may spell a list."""
    row: dict[str, Any] = {k: re.sub("\r\n?", "\n", v or "") for k, v in _named(cells).items()}
    if "answers" in row and (row["answers"] == "[]" or row["answers"] not in row["context"]):
        row["answers"] = parse_literal(row["answers"])
    if row.get("answers") == "":
        row["answers"] = []
    return row | {"answer_start": parse_literal(row.get("answer_start"))}


def _walk(record: Any, title: Any) -> Iterator[Question]:
    if isinstance(record, list):
        for each in record:
            yield from _walk(each, title)
        return
    title = record.get("title", title)
    holder = "paragraphs" if "paragraphs" in record else "data"
    if "qas" in record:
        yield from (_question(_named(each), record["context"], title) for each in record["qas"])
    elif holder in record and "context" not in record:
        yield from _walk(record[holder], title)
    elif record.keys() != {"header"}:
        row = _named(record)
        yield _question(row, row["context"], row.get("title"))


def _named(row: dict[str, Any]) -> dict[str, Any]:
    return {_OTHER_NAMES.get(plain_name(key), plain_name(key)): row[key] for key in row} | row


def _question(row: dict[str, Any], context: str, title: Any) -> Question:
    name, stated = (
        "" if row.get(key) is None else str(row[key]) for key in ("id", "is_impossible")
    )
    impossible = _TRUTHS[stated.strip().lower()]
    answers = []
    if not impossible:
        answers = detected_answers(row.get("detected_answers"), context)
        placed = {answer.text for answer in answers}
        answers += [answer for answer in _answers(row) if answer.text not in placed]
    if impossible is None:
        impossible = not answers and row.get("answers") is not None
    return Question(name, row["question"], context, tuple(answers), str(title or ""), impossible)


def _answers(row: dict[str, Any]) -> Iterator[Answer]:
    given, starts = row.get("answers"), row.get("answer_start")
    if isinstance(given, dict):
        given, starts = given["text"], given.get("answer_start")
    texts = given if isinstance(given, list) else [] if given is None or given != given else [given]
    if not texts or starts in (None, "", []):
        starts = [None] * len(texts)
    for text, start in zip(texts, starts if isinstance(starts, list) else [starts], strict=True):
        if isinstance(text, dict):
            text, start = text["text"], text.get("answer_start")
        offset = float(str("" if start is None else start).strip().replace(",", ".") or "nan")
        yield Answer(str(text), int(offset) if offset >= 0 else None)
