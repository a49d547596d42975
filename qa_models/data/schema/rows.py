"""Convert flat rows to questions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from qa_models.data.examples.ids import assign_ids
from qa_models.data.examples.questions import Question, check_lengths
from qa_models.data.examples.votes import Votes, by_majority
from qa_models.data.schema.answers import has_empty_span, means_no_answer, read_answers
from qa_models.data.schema.cells import is_blank, is_null, parse_literal, strip_float_suffixes
from qa_models.data.schema.columns import (
    ColumnRoles,
    Columns,
    find_column,
    missing_columns_error,
    roles_of,
)
from qa_models.data.schema.offset_columns import OffsetColumns
from qa_models.data.schema.offset_units import align_spans, from_word_offsets
from qa_models.data.schema.spellings import is_ambiguous
from qa_models.errors import InputError

_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)
_AMBIGUOUS = (
    "have an answer that could be either of two dates or numbers in their context, and are not "
    "trained on. Spell it as the context does, or give its answer_start"
)


class Row(NamedTuple):
    """One question's cells, with its place in the source, such as "line 3"."""

    place: str
    cells: dict[str, Any]
    note: str = ""  # a note for the user about rows of this kind
    votes: Votes | None = None  # if the row holds the work of several labellers


@dataclass(frozen=True)
class ParsedSource:
    """The questions read from a source, with notes. The notes do not name the source."""

    questions: list[Question]
    notes: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of its columns
    # roles for which the user named a column that the source lacks
    absent: list[str] = field(default_factory=list)
    marks_impossible: bool = False  # whether a row has a true `is_impossible`


AssignIds = Callable[[list[tuple[str, Question]]], tuple[list[Question], list[str]]]


def read_rows(
    rows: Iterable[Row], source: str, columns: Columns, assign: AssignIds = assign_ids
) -> ParsedSource:
    """Convert rows to questions. Errors name the source and the row."""
    reader = _RowReader(columns)
    for row in rows:
        where = f"{source}: {row.place}" if row.place else source
        roles = roles_of(row.cells, columns)
        if lacking := [role for role in ("question", "context") if role not in roles.names]:
            raise missing_columns_error(where, lacking, row.cells, columns)
        try:
            reader.add(row, roles)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    if not reader.placed:
        raise InputError(f"{source}: holds no questions.")
    try:
        return reader.finish(assign)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


class _RowReader:
    """Parses rows one by one. `finish` makes the decisions that need the whole file."""

    def __init__(self, columns: Columns) -> None:
        self.placed: list[tuple[str, Question]] = []
        self._columns = columns
        self._names: dict[str, Any] = {}
        self._places_by_note: dict[str, list[str]] = {}
        self._offsets = OffsetColumns()
        self._votes: list[Votes] = []
        self._is_export = False  # of an annotation tool
        self._bare_spans: list[int] = []  # rows whose answers are only a start and an end
        self._nulls: list[int] = []  # rows whose `answers` are null, or an empty cell
        # whether any row's answers are objects, or texts
        self._has_objects = self._has_texts = False
        self._marks_impossible = False

    def add(self, row: Row, roles: ColumnRoles) -> None:
        cells = row.cells
        self._names.update(cells)
        text, context = (_text(cells, roles.names[role]) for role in ("question", "context"))
        check_lengths(text, context)
        impossible = _parse_is_impossible(roles.value(cells, "is_impossible"))
        self._marks_impossible |= bool(impossible)
        answers = [] if impossible else read_answers(cells, roles, context)
        row_notes = [row.note] if row.note else []
        markers = [answer for answer in answers if means_no_answer(answer, context)]
        self._is_export |= row.votes is not None
        row_votes = row.votes or Votes(len(answers) if markers else 1, 0)
        self._votes.append(
            Votes(row_votes.answer - len(markers), row_votes.no_answer + len(markers))
        )
        for marker in markers:
            answers.remove(marker)
            if not answers:
                impossible = True
                row_notes.append(
                    f"have {marker.text.strip()!r} as their answer, which is read as unanswerable"
                )
        has_texts = "answer" in roles.names or bool(roles.extra_answers)
        if answers and not has_texts and "detected_answers" not in cells:
            self._bare_spans.append(len(self.placed))
        if answers and all(is_ambiguous(answer, context) for answer in answers):
            row_notes.append(_AMBIGUOUS)
        if impossible is None:
            impossible = not answers and (has_texts or has_empty_span(cells, roles))
            self._record_answer_form(cells, roles, impossible)
        for note in row_notes:
            self._places_by_note.setdefault(note, []).append(row.place)
        name, title = (roles.value(cells, role) for role in ("id", "title"))
        name = "" if name is None or name != name else str(name)
        title = str(title) if title and title == title else ""
        question = Question(name, text, context, tuple(answers), title, impossible)
        self._offsets.add(len(self.placed), question, cells, roles.unused)
        self.placed.append((row.place, question))

    def _record_answer_form(
        self, cells: dict[str, Any], roles: ColumnRoles, is_empty: bool
    ) -> None:
        """Record how this row writes its answers, so that `finish` can interpret nulls."""
        given = roles.value(cells, "answer")
        if is_blank(given):
            if is_empty and not isinstance(given, str) and roles.names.get("answer") == "answers":
                self._nulls.append(len(self.placed))
        elif not self._has_objects:
            entries = parse_literal(given)
            entries = entries if isinstance(entries, list) else [entries]
            self._has_objects = any(isinstance(entry, dict) for entry in entries)
            self._has_texts |= bool(entries)

    def _use_offset_column(self) -> list[str]:
        if not (found := self._offsets.best()):
            return []
        name, starts = found
        for number, start in starts.items():
            place, question = self.placed[number]
            first, *others = question.answers
            answers = replace(first, start=start), *others
            self.placed[number] = place, replace(question, answers=answers)
        return [f"the answers stand at the numbers in {name!r}, so it is read as answer_start."]

    def _resolve_answers(self) -> list[str]:
        """Convert all offsets to characters, and take the majority vote. Returns notes."""
        places, questions = [place for place, _ in self.placed], [q for _, q in self.placed]
        aligned, span_notes = align_spans([questions[n] for n in self._bare_spans])
        for number, question in zip(self._bare_spans, aligned, strict=True):
            questions[number] = question
        questions, word_notes = from_word_offsets(questions)
        votes = [
            Votes(max(row_votes.answer, 1), row_votes.no_answer)
            if question.answers
            else Votes(0, max(row_votes.no_answer, 1) * question.unanswerable)
            for question, row_votes in zip(questions, self._votes, strict=True)
        ]
        # SQuAD v2.0 has some questions twice, once answerable and once not, and scores each id.
        has_flags = "is_impossible" in self._names
        is_squad = not self._is_export and (has_flags or self._has_objects)
        questions, vote_notes = by_majority(questions, votes, per_id=is_squad)
        self.placed = list(zip(places, questions, strict=True))
        return span_notes + word_notes + vote_notes

    def finish(self, assign: AssignIds) -> ParsedSource:
        # Among plain texts, null means "no answer" as an empty cell does. Hugging Face's rows and
        # SQuAD's write that as an empty list, so there null means that the answer is not known.
        if self._has_objects or not self._has_texts:
            for number in self._nulls:
                place, question = self.placed[number]
                self.placed[number] = place, replace(question, unanswerable=False)
        ids = strip_float_suffixes([question.id for _, question in self.placed])
        self.placed = [
            (place, question if name == question.id else replace(question, id=name))
            for (place, question), name in zip(self.placed, ids, strict=True)
        ]
        notes = self._use_offset_column() + self._resolve_answers()
        questions, repeats = assign(self.placed)
        notes += repeats
        for note, places in self._places_by_note.items():
            first = f" The first is at {places[0]}." if places[0] else ""
            notes.append(f"{len(places):,} of {len(self.placed):,} questions {note}.{first}")
        absent = [
            role for role, name in self._columns.items() if find_column(name, self._names) is None
        ]
        return ParsedSource(questions, notes, list(self._names), absent, self._marks_impossible)


def _text(cells: dict[str, Any], name: str) -> str:
    if cells[name] is None or cells[name] != cells[name]:
        raise InputError(f"its {name} is empty. Every row needs its own.")
    if not isinstance(cells[name], str):
        raise InputError(f"{name!r} must be text, not {cells[name]!r:.40}.")
    return cells[name]


def _parse_is_impossible(stated: Any) -> bool | None:
    if is_null(stated):
        return None
    if str(stated).strip().lower() not in _BOOLEANS:
        raise InputError(f"is_impossible must be true or false, not {stated!r:.40}.")
    return _BOOLEANS[str(stated).strip().lower()]
