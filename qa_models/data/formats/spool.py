"""Spool questions to a temporary SQLite database, so that `predict` runs in bounded memory."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import replace

from qa_models.data.examples import chunks
from qa_models.data.examples.ids import derived_id_prefix
from qa_models.data.examples.questions import Answer, Question, context_digest
from qa_models.data.schema import layouts
from qa_models.data.schema.columns import Columns
from qa_models.data.schema.rows import ParsedSource, Row, read_rows

# Texts are kept as JSON, which can hold half a surrogate pair.
_TABLES = """
    CREATE TABLE questions (number INTEGER PRIMARY KEY, id TEXT, digest TEXT, content TEXT);
    CREATE UNIQUE INDEX by_id ON questions (id, digest);
    CREATE TABLE suffixes (stem TEXT PRIMARY KEY, last INTEGER) WITHOUT ROWID;
"""
_REUSED = """
    CREATE TABLE reused AS SELECT number, id FROM questions
    WHERE number NOT IN (SELECT min(number) FROM questions GROUP BY id) ORDER BY number
"""


def text_digest(question: Question) -> str:
    """A hash of the question and context, which together determine the answer."""
    texts = json.dumps([question.question, question.context])
    return hashlib.blake2b(texts.encode(), digest_size=12).hexdigest()


class Spool:
    """Stores questions on disk, and gives them the ids that `assign_ids` would."""

    def __init__(self, database: sqlite3.Connection) -> None:
        database.executescript(_TABLES)
        self._database = database
        self.count = self.characters = 0  # of the questions, and of their contexts
        self._merged = 0

    def read_records(self, records: layouts.Records, source: str, columns: Columns) -> ParsedSource:
        """As `layouts.read_records`, but the questions of a long source go into the spool."""
        row_chunks = _row_chunks(layouts.flat_rows(records, source, columns))
        notes, parsed = dict[str, str](), ParsedSource([], absent=list(columns))
        for number, (rows, is_last) in enumerate(row_chunks):
            if is_last and not number:
                return read_rows(rows, source, columns)
            part = read_rows(rows, source, columns, self._add_with_ids)
            for note in part.notes:  # keep one note of each kind, identified by its first words
                kind = "".join(filter(str.isalpha, note))[:60]
                notes.setdefault(kind, f"from {rows[0].place} to {rows[-1].place}, {note}")
            absent = [role for role in parsed.absent if role in part.absent]
            parsed = replace(part, absent=absent)
        return replace(parsed, notes=[*notes.values(), *self._rename_reused_ids()])

    def add(self, question: Question) -> None:
        answers = [(answer.text, answer.start) for answer in question.answers]
        content = json.dumps([question.question, question.context, answers])
        added = self._database.execute(
            "INSERT OR IGNORE INTO questions VALUES (NULL, ?, ?, ?)",
            (json.dumps(question.id), text_digest(question), content),
        )
        if added.rowcount:
            self.count += 1
            self.characters += len(question.context)
        else:
            self._merged += 1

    def __iter__(self) -> Iterator[Question]:
        rows = self._database.execute("SELECT id, content FROM questions ORDER BY number")
        for name, content in rows:
            text, context, answers = json.loads(content)
            yield Question(json.loads(name), text, context, tuple(Answer(*a) for a in answers))

    def _add_with_ids(
        self, placed: Iterable[tuple[str, Question]]
    ) -> tuple[list[Question], list[str]]:
        for _, question in placed:
            if not question.id:
                prefix = derived_id_prefix(context_digest(question.context), question.question)
                question = replace(question, id=f"{prefix}-{self._next_suffix(prefix, 1)}")
            self.add(question)
        return [], []

    def _next_suffix(self, prefix: str, first: int) -> int:
        return self._database.execute(
            "INSERT INTO suffixes VALUES (?, ?) "
            "ON CONFLICT (stem) DO UPDATE SET last = last + 1 RETURNING last",
            (json.dumps(prefix), first),
        ).fetchone()[0]

    def _rename_reused_ids(self) -> Iterator[str]:
        """Rename the questions that share an earlier one's id. Yields notes."""
        run, renamed, example = self._database.execute, 0, ""
        run(_REUSED)
        for number, stored in run("SELECT number, id FROM reused"):
            name = new = json.loads(stored)
            while run("SELECT 1 FROM questions WHERE id = ?", (json.dumps(new),)).fetchone():
                new = f"{name}-{self._next_suffix(name, 2)}"
            run("UPDATE questions SET id = ? WHERE number = ?", (json.dumps(new), number))
            renamed += 1
            example = example or f"id {name} is used twice, so the second is called {new}."
        if self._merged:
            yield f"{self._merged:,} rows repeat the id, question and context of another."
        if renamed:
            yield f"{example} In all, {renamed:,} questions are renamed."


def _row_chunks(rows: Iterable[Row]) -> Iterator[tuple[list[Row], bool]]:
    """Yield each chunk of rows, and whether it is the last."""
    chunk, text = list[Row](), 0
    for row in rows:
        if len(chunk) >= chunks.MAX_CHUNK_QUESTIONS or text >= chunks.MAX_CHUNK_CHARACTERS:
            yield chunk, False
            chunk, text = [], 0
        chunk.append(row)
        text += sum(len(cell) for cell in row.cells.values() if isinstance(cell, str))
    yield chunk, True
