"""Digests by which a cache entry, and a stored run, know their data again."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from qa_models.data import formats, layouts, sources
from qa_models.data.columns import Columns
from qa_models.data.files import file_digest
from qa_models.data.literal_rows import literal_questions
from qa_models.data.questions import Question


@dataclass(frozen=True)
class Content:
    digest: str  # of a file's bytes, or of any other source's questions as they are read now
    # These are set where the rows may have a fingerprint other than the digest.
    source: str = ""
    role: str = ""
    questions: int = 0

    def fingerprint(self) -> str:
        """Stays equal when a release reads the same rows differently. It may read them again."""
        found = literal_questions(sources.plain_records(self.source, self.role))
        is_whole = len(found) == self.questions and any(question.answers for question in found)
        return _digest(found) if is_whole else self.digest


def content_of(source: str, role: str, columns: Columns | None = None) -> Content:
    if Path(source).is_file():
        formats.refuse_oversized(Path(source))
        return Content(file_digest(Path(source)))
    questions = sources.read_source(source, role, columns).questions
    digest = _digest(questions)
    return Content(digest) if columns else Content(digest, source, role, len(questions))


def _digest(questions: list[Question]) -> str:
    digest = hashlib.sha256()
    for question in questions:
        digest.update(json.dumps(layouts.to_row(question)).encode())
    return digest.hexdigest()
