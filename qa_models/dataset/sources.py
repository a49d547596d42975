"""Read a data source: a file, a folder, a Hugging Face data set or synthetic questions."""

import re
from dataclasses import replace
from pathlib import Path

from qa_models.data.examples import synthetic
from qa_models.data.examples.ids import assign_ids
from qa_models.data.examples.questions import Question
from qa_models.data.examples.repairs import for_scoring
from qa_models.data.files import hub, shards
from qa_models.data.files.local import split_member
from qa_models.data.formats import file_types
from qa_models.data.formats.headers import RequiredColumns
from qa_models.data.formats.own_files import is_answers
from qa_models.data.schema import layouts
from qa_models.data.schema.columns import Columns, column_option_hint, quote_names
from qa_models.data.schema.rows import ParsedSource
from qa_models.errors import InputError
from qa_models.scoring import languages

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# A missing `folder/name` that ends so is a mistyped path, and is not looked up on the Hub.
_FILE_EXTENSIONS = (*shards.EXTENSIONS, ".gz", ".xls", ".txt", ".vec")


def as_list(setting: object) -> list[str]:
    """The sources of a setting under `data`: none if it is a share, or is not set."""
    listed = setting if isinstance(setting, list) else [setting]
    return [source for source in listed if isinstance(source, str)]


def one_or_list(listed: list[str]) -> str | list[str]:
    return listed[0] if len(listed) == 1 else listed


def absolute_source(source: str, base: Path) -> str:
    """Make a local source absolute, relative to `base`. Other sources stay as they are."""
    if source.startswith(("hf://", synthetic.PREFIX)):
        return source
    name, _ = name_and_split(source)
    if is_hub_name(name) and not (base / name).exists():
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


def read_sources(
    listed: list[str], role: str, columns: Columns | None = None, language: str | None = None
) -> ParsedSource:
    """Read sources as one. Each may have its own format, and its own ids."""
    if len(listed) == 1:
        return read_source(listed[0], role, columns, language)
    parts = {source: _read(source, role, columns or {}, layouts.read_records) for source in listed}
    for source, part in parts.items():
        if not for_scoring(part.questions):
            raise InputError(f"{source}: no question has an answer. {answer_column_hint(part)}")
    questions, repeats = assign_ids((name, q) for name, p in parts.items() for q in p.questions)
    merged = ParsedSource(
        questions,
        notes=[f"{name}: {note}" for name, part in parts.items() for note in part.notes] + repeats,
        names=list(dict.fromkeys(name for part in parts.values() for name in part.names)),
        absent=[each for each in columns or {} if all(each in p.absent for p in parts.values())],
        marks_impossible=any(part.marks_impossible for part in parts.values()),
    )
    return in_language(merged, language)


def in_language(parsed: ParsedSource, language: str | None) -> ParsedSource:
    """Set each question's scoring language: `language`, or else that of its script."""
    return replace(parsed, questions=languages.with_languages(parsed.questions, language))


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
        paths, notes = shards.shard_files(Path(name), split, role, is_answers)
        parsed = read(_shard_records(Path(name), paths, columns), source, columns)
        return replace(parsed, notes=notes + parsed.notes)
    if Path(name).is_dir() or is_hub_name(name):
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
    parsed = read_source(source, "test", columns, language)
    return scorable(parsed, source, columns or {})


def scorable(
    parsed: ParsedSource, source: str, columns: Columns
) -> tuple[list[Question], list[str]]:
    """The labelled questions and notes on them. Raises `InputError` if there are none."""
    kept = for_scoring(parsed.questions)
    if not kept:
        raise InputError(
            f"{source}: no question has an answer to score against. {answer_column_hint(parsed)}"
        )
    notes = list(source_notes(parsed, columns))
    if count := len(parsed.questions) - len(kept):
        notes.append(f"{count:,} questions have no answers, and are not scored.")
    return kept, [f"{source}: {note}" for note in notes]


def source_notes(parsed: ParsedSource, columns: Columns) -> list[str]:
    """The source's notes, and one on any column that `columns` names and the source lacks.

    That is not an error, since a spec's `columns` apply to all of its files.
    """
    if not parsed.absent:
        return parsed.notes
    names = quote_names(columns[role] for role in parsed.absent)
    return [*parsed.notes, f"has no {names}, which data.columns names. The usual names are used."]


def answer_column_hint(parsed: ParsedSource) -> str:
    """The sentences that list a source's columns and say how to name the answer's."""
    return f"Its columns are {quote_names(parsed.names)}. {column_option_hint(['answer'])}"


def name_and_split(source: str) -> tuple[str, str]:
    """Split `NAME:SPLIT`. The split is "" if there is none."""
    match = re.fullmatch(r"(.+):(\w+)", source)
    return (match[1], match[2]) if match and not Path(source).exists() else (source, "")


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not name.lower().endswith(_FILE_EXTENSIONS)
