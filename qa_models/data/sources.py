"""What `data` may name: a file, a folder, a Hugging Face data set or synthetic questions."""

import hashlib
import json
import re
from pathlib import Path

from qa_models.data import formats, hub, layouts, synthetic
from qa_models.data.files import file_digest, split_member
from qa_models.data.questions import Question
from qa_models.errors import InputError

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_ENDING = re.compile(r"\.(jsonl?|xlsx?|gz|zip|txt|csv|tsv|parquet|vec)$", re.IGNORECASE)


def anchor(source: str, base: Path) -> str:
    """Make a local source absolute, counting from `base`. Other sources stay as they are."""
    if source.startswith(("hf://", synthetic.PREFIX)):
        return source
    name, _ = _name_and_split(source)
    if _is_hub_name(name) and not (base / name).exists():
        return source
    return str((base / Path(source).expanduser()).absolute())


def read_questions(source: str, role: str = "test") -> list[Question]:
    """Read a source. `role` picks the split of a data set that names none."""
    if source.startswith(synthetic.PREFIX):
        return synthetic.read(source)
    path = Path(source).expanduser()
    file, member = split_member(str(path))
    if Path(file).is_file():
        return layouts.from_rows(formats.records(Path(file), member), str(path))
    name, split = _name_and_split(str(path))
    if Path(name).is_dir() or _is_hub_name(name):
        return layouts.from_rows(hub.dataset_rows(name, split, role), source)
    raise InputError(f"{source}: no such file or folder.")


def read_scorable(source: str) -> tuple[list[Question], list[str]]:
    """The test questions that are labelled, and a note if some are not."""
    questions = read_questions(source, "test")
    kept = [question for question in questions if question.answers or question.unanswerable]
    if not kept:
        raise InputError(f"{source}: no question has an answer to score against.")
    count = len(questions) - len(kept)
    return kept, [f"{source}: {count:,} questions have no answers, and are not scored."] * (
        count > 0
    )


def fingerprint(source: str, role: str) -> str:
    """A digest that changes when the source's content does."""
    if Path(source).is_file():
        formats.refuse_oversized(Path(source))
        return file_digest(Path(source))
    digest = hashlib.sha256()
    for question in read_questions(source, role):
        digest.update(json.dumps(layouts.to_row(question)).encode())
    return digest.hexdigest()


def _name_and_split(source: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+):(\w+)", source)
    return (match[1], match[2]) if match and not Path(source).exists() else (source, "")


def _is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not _FILE_ENDING.search(name)
