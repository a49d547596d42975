"""The SHA-256 by which the cache, and a stored run, recognise a data source."""

import hashlib
import json
from pathlib import Path

from qa_models.data.examples.questions import Question
from qa_models.data.files.local import file_digest
from qa_models.data.formats import file_types
from qa_models.data.schema import layouts
from qa_models.data.schema.columns import Columns
from qa_models.dataset import sources


def fingerprint(source: str | list[str], role: str, columns: Columns | None = None) -> str:
    """The SHA-256 of a plain file's bytes, or else of the questions of the source or sources."""
    if isinstance(source, str) and Path(source).is_file():
        file_types.check_size(Path(source))
        return file_digest(Path(source))
    return questions_digest(sources.read_sources(sources.as_list(source), role, columns).questions)


def questions_digest(questions: list[Question]) -> str:
    digest = hashlib.sha256()
    for question in questions:
        digest.update(json.dumps(layouts.to_row(question)).encode())
    return digest.hexdigest()
