"""What `data` may name: a file, a folder, a Hugging Face data set or synthetic questions."""

import re
from dataclasses import replace
from pathlib import Path

from qa_models.data.examples import synthetic
from qa_models.data.examples.questions import Question
from qa_models.data.examples.repairs import for_scoring
from qa_models.data.files import hub, shards
from qa_models.data.files.local import split_member
from qa_models.data.formats import file_types
from qa_models.data.formats.headers import RequiredColumns
from qa_models.data.schema import layouts
from qa_models.data.schema.columns import Columns, column_option_hint, quote_names
from qa_models.data.schema.rows import ParsedSource
from qa_models.errors import InputError
from qa_models.scoring import languages

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_EXTENSION = re.compile(r"\.(jsonl?|xlsx?|gz|zip|txt|csv|tsv|parquet|vec)$", re.IGNORECASE)


def absolute_source(source: str, base: Path) -> str:
    """Make a local source absolute, counting from `base`. Other sources stay as they are."""
    if source.startswith(("hf://", synthetic.PREFIX)):
        return source
    name, _ = name_and_split(source)
    if _is_hub_name(name) and not (base / name).exists():
        return source
    return str((base / Path(source).expanduser()).absolute())


def read_questions(source: str, role: str = "test") -> list[Question]:
    return read_source(source, role).questions


def read_source(
    source: str,
    role: str,
    columns: Columns | None = None,
    language: str | None = None,
    read: layouts.RecordReader = layouts.read_records,
) -> ParsedSource:
    """Read a source. `role` picks the split of a data set that names none."""
    return in_language(_read(source, role, columns or {}, read), language)


def in_language(reading: ParsedSource, language: str | None) -> ParsedSource:
    """Give each question the language whose rules score it: `language`, or its script's."""
    return replace(reading, questions=languages.with_languages(reading.questions, language))


def _read(source: str, role: str, columns: Columns, read: layouts.RecordReader) -> ParsedSource:
    if source.startswith(synthetic.PREFIX):
        return ParsedSource(synthetic.read(source))
    path = Path(source).expanduser()
    file, member = split_member(str(path))
    if Path(file).is_file():
        records = file_types.records(Path(file), member, RequiredColumns(columns))
        return read(records, str(path), columns)
    name, split = name_and_split(str(path))
    if Path(name).is_dir() and not shards.needs_datasets(Path(name)):
        paths, notes = shards.shard_files(Path(name), split, role)
        reading = read(_shard_records(Path(name), paths, columns), source, columns)
        return replace(reading, notes=notes + reading.notes)
    if Path(name).is_dir() or _is_hub_name(name):
        return read(hub.dataset_rows(name, split, role), source, columns)
    raise InputError(f"{source}: no such file or folder.")


def _shard_records(folder: Path, paths: list[Path], columns: Columns) -> layouts.Records:
    for path in paths:
        for place, record in file_types.records(path, "", RequiredColumns(columns)):
            yield f"{path.relative_to(folder)} {place}".strip(), record


def read_scorable(
    source: str, columns: Columns | None = None, language: str | None = None
) -> tuple[list[Question], list[str]]:
    """The test questions that are labelled, and notes on them."""
    reading = read_source(source, "test", columns, language)
    return scorable(reading, source, columns or {})


def scorable(
    reading: ParsedSource, source: str, columns: Columns
) -> tuple[list[Question], list[str]]:
    kept = for_scoring(reading.questions)
    if not kept:
        raise InputError(
            f"{source}: no question has an answer to score against. {answer_column_hint(reading)}"
        )
    notes = list(source_notes(reading, columns))
    if count := len(reading.questions) - len(kept):
        notes.append(f"{count:,} questions have no answers, and are not scored.")
    return kept, [f"{source}: {note}" for note in notes]


def source_notes(reading: ParsedSource, columns: Columns) -> list[str]:
    """A spec's `columns` are for all its files, so one of them may well lack a named column."""
    if not reading.absent:
        return reading.notes
    names = quote_names(columns[role] for role in reading.absent)
    return [*reading.notes, f"has no {names}, which data.columns names. The usual names are used."]


def answer_column_hint(reading: ParsedSource) -> str:
    return f"Its columns are {quote_names(reading.names)}. {column_option_hint(['answer'])}"


def name_and_split(source: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+):(\w+)", source)
    return (match[1], match[2]) if match and not Path(source).exists() else (source, "")


def _is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not _FILE_EXTENSION.search(name)
