"""The journal of answers found so far, from which an interrupted `predict` resumes."""

import hashlib
import json
import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from qa_models.data.examples.questions import Question
from qa_models.data.formats.spool import text_digest
from qa_models.inference.answers import Prediction
from qa_models.inference.model import Model
from qatune.io.outputs.targets import writing_to
from trainables.storage.atomic import copy_permissions

_PROBE = "Who opened the mill?", "In 1851, Ada Marsh opened a mill on the river near the old town."
_MAX_NAME_BYTES = 230  # leaves room for the journal's ending in a file name of 255


def journal_path(target: Path, model: Model, count: int) -> Path:
    """The journal's path, with a fingerprint of the model so that no two models share one.

    A model in memory has no files to hash, so the fingerprint covers its settings and its answers
    to one fixed question.
    """
    always_answers = replace(model, threshold=None)
    found = [(p.start, p.end, round(p.score, 3)) for p in always_answers.answer(*_PROBE, top_k=5)]
    fingerprint = json.dumps([model.config.model_dump(), model.threshold, count, found])
    digest = hashlib.sha256(fingerprint.encode()).hexdigest()[:8]
    target = target.resolve() if target.is_symlink() else target
    name = os.fsdecode(os.fsencode(target.name)[:_MAX_NAME_BYTES])
    return target.with_name(f"{name}.{digest}.partial")


class Journal:
    """Answers in a temporary database, by the digest of their question and context."""

    def __init__(self, database: sqlite3.Connection) -> None:
        database.execute("CREATE TABLE answers (digest TEXT PRIMARY KEY, found TEXT) WITHOUT ROWID")
        self._database = database
        self._file: IO[bytes] | None = None
        self.count = 0  # of distinct questions

    @contextmanager
    def kept_in(self, path: Path, target: Path) -> Iterator[None]:
        """Load the answers in `path`, and append new ones. It is JSON Lines, which `evaluate`
        reads.
        """
        with writing_to(target):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("a+b")
            copy_permissions(target.resolve(), file.fileno())  # it holds the same answers
            with suppress(OSError):  # the next attempt must be able to add to it
                path.chmod(path.stat().st_mode | stat.S_IRUSR | stat.S_IWUSR)
        try:
            with file:
                self._load(file)
                self._file = file
                yield
        finally:
            self._file = None
            if not path.stat().st_size:
                path.unlink()

    def _load(self, file: IO[bytes]) -> None:
        file.seek(0)
        for line in file:
            if not line.endswith(b"\n"):  # the process was killed as it wrote this
                file.truncate(file.tell() - len(line))
                break
            with suppress(ValueError, TypeError, LookupError):  # that one is answered again
                entry = json.loads(line)
                if found := [Prediction(**each) for each in entry["found"]]:
                    self._store(str(entry["digest"]), found)

    def add(self, question: Question, found: list[Prediction]) -> None:
        digest = text_digest(question)
        if self._file:
            entry = {"digest": digest, "id": question.id, "answer": found[0].answer}
            self._file.write(json.dumps(entry | {"found": [*map(vars, found)]}).encode() + b"\n")
            self._file.flush()
        self._store(digest, found)

    def _store(self, digest: str, found: list[Prediction]) -> None:
        row = digest, json.dumps([*map(vars, found)])
        added = self._database.execute("INSERT OR IGNORE INTO answers VALUES (?, ?)", row)
        self.count += added.rowcount

    def get(self, question: Question) -> list[Prediction]:
        """Its answers, best first; none if it has not been answered."""
        row = self._database.execute(
            "SELECT found FROM answers WHERE digest = ?", (text_digest(question),)
        ).fetchone()
        return [Prediction(**each) for each in json.loads(row[0])] if row else []
