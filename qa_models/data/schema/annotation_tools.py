"""Flatten the exports of Label Studio, Argilla, Prodigy and doccano into rows.

Haystack exports SQuAD's layout or a flat table, and needs nothing here.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from qa_models.data.examples.votes import Votes
from qa_models.data.schema.answers import is_span
from qa_models.data.schema.cells import as_list, is_blank, parse_literal, whole_number
from qa_models.data.schema.columns import (
    Columns,
    column_option_hint,
    find_column,
    plain_name,
    quote_names,
    role_of,
    roles_of,
)
from qa_models.errors import InputError

Record = dict[str, Any]
# What each annotator entered, by the name of the field that they entered it in.
Annotations = dict[str, list[list[Any]]]

_PRODIGY_DECISIONS = ("accept", "reject", "ignore")
_PRODIGY_KEYS = {"_input_hash", "_task_hash", "_view_id", "_session_id", "_annotator_id"}
_SPAN_KEYS = ("spans", "label", "labels", "entities", "annotation", "annotations")
# What Label Studio's flat exports add to each annotation.
_LABEL_STUDIO_KEYS = {
    "annotation_id",
    "annotator",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
}
_NESTED_KEYS = ("meta", "metadata")
_RESPONSES = ".responses"
UNMARKED = (
    "have no marked span, and are read as unanswerable. If nobody has annotated them yet, leave "
    "them out of the export"
)
NOT_ACCEPTED = "were skipped, rejected or never annotated, and are not trained on or scored"


class FlatRow(NamedTuple):
    """A flattened record, with its annotators' votes on whether it has an answer."""

    row: Record
    note: str = ""  # a note for the user about rows of this kind
    votes: Votes | None = None


def is_plain_row(record: Record, columns: Columns) -> bool:
    """Whether the record has its own question and context, and so has no nested records."""
    roles = roles_of(record, columns) if len(record) < 1000 else None  # or it is a table by id
    return bool(roles and all(type(roles.value(record, r)) is str for r in ("question", "context")))


def are_prodigy_decisions(answers: Iterable[Any]) -> bool:
    """Whether an `answer` column holds only Prodigy's "accept", "reject" and "ignore"."""
    return all(
        is_blank(each) or plain_name(f"{each!s:.20}") in _PRODIGY_DECISIONS for each in answers
    )


def flatten(record: Record, columns: Columns, has_decisions: bool) -> FlatRow:
    """Convert an annotation tool's record to a flat row. Other records stay as they are.

    `has_decisions` is the result of `are_prodigy_decisions` for the source.
    """
    row = _lift_nested_keys(record, columns)
    if not is_plain_row(record, columns):
        if isinstance(record.get("task"), dict) and "result" in record:
            return _label_studio(record["task"] | {"annotations": [record]}, columns)
        if isinstance(record.get("data"), dict):
            if record.keys() & {"annotations", "completions"}:
                return _label_studio(record, columns)
            row = _lift_nested_keys(record | record["data"], columns)
    if isinstance(record.get("fields"), dict) and "context" not in roles_of(record, columns).names:
        row = _lift_nested_keys(record | record["fields"], columns)
        if "responses" in record:
            return _with_answers(_with_external_id(row), _argilla_nested(record), columns)
    if (annotations := _argilla_flat(row)) is not None:
        return _with_answers(_with_external_id(row), annotations or None, columns)
    if has_decisions and _is_prodigy(row, columns):
        return _prodigy(row, columns)
    if row.keys() >= {"annotation_id", "annotator"} and (found := _label_studio_flat(row, columns)):
        return found
    if not _has_answer(row, columns):
        for key in _SPAN_KEYS:
            spans = parse_literal(row.get(key))
            if key == "entities" and "text" not in row and "answer" not in str(spans).lower():
                continue  # named entities: doccano's are spans of its `text`
            is_empty = spans == [] or (key in row and is_blank(spans) and "annotation_id" in row)
            if is_empty or any(map(is_span, as_list(spans))):
                return _with_answers(row, {key: [as_list(spans)]}, {})
    return FlatRow(row)


def _lift_nested_keys(record: Record, columns: Columns) -> Record:
    """Copy to the top level the keys that the user named as `meta.key`, and a nested question."""
    row = record
    for name in columns.values():
        outer, dot, inner = name.partition(".")
        if dot and name not in row and isinstance(nested := parse_literal(row.get(outer)), dict):
            below = _lift_nested_keys(nested, {"": inner})
            row = row | ({name: below[inner]} if inner in below else {})
    for key in _NESTED_KEYS:
        if isinstance(row.get(key), dict) and "question" not in roles_of(row, columns).names:
            row = row[key] | row
    return row


def _with_answers(row: Record, annotations: Annotations | None, columns: Columns) -> FlatRow:
    """The row with `annotations` as its answers. None means that nobody has annotated it."""
    named = columns.get("answer")
    if (
        named
        and find_column(named, row)
        and not find_column(named.removesuffix(_RESPONSES), annotations or {})
    ):
        return FlatRow(row)  # the user has chosen one of the record's own columns
    if not named and annotations and not _answer_candidates(annotations) and _has_answer(row, {}):
        return FlatRow(row)  # the annotators have only judged the record's own answer
    row = {key: value for key, value in row.items() if role_of(key) != "answer"}
    if annotations is None:
        return FlatRow(row, NOT_ACCEPTED)
    if named:
        field = find_column(named.removesuffix(_RESPONSES), annotations)
        if field is None and annotations:
            return FlatRow(row | {name: None for name in annotations if name not in row})
    else:
        field = _answer_field(annotations)
    entries = annotations[field] if field else []
    found = _labelled_as_answers(_values(entries))
    answered = sum(any(not is_blank(value) for value in entry) for entry in entries)
    votes = Votes(answered, len(entries) - answered)
    return FlatRow(row | {named or "answers": found}, "" if found else UNMARKED, votes)


def _values(entries: list[list[Any]]) -> list[Any]:
    return [value for entry in entries for value in entry]


def _has_answer(row: Record, columns: Columns) -> bool:
    """Whether the row has columns of its own for the answer's text, or for its two ends."""
    roles = roles_of(row, columns)
    has_ends = roles.names.keys() >= {"answer_start", "answer_end"}
    return "answer" in roles.names or bool(roles.extra_answers) or has_ends


def _answer_candidates(annotations: Annotations) -> list[str]:
    named = [name for name in annotations if role_of(name) == "answer"]
    spanned = [name for name in annotations if any(map(is_span, _values(annotations[name])))]
    return [name for name in named if name in spanned] or spanned or named


def _answer_field(annotations: Annotations) -> str | None:
    """The annotation field that holds the answers. Raises `InputError` if several could."""
    # A number is a rating.
    typed = [name for name in annotations if int not in map(type, _values(annotations[name]))]
    fields = _answer_candidates(annotations) or typed
    if len(fields) > 1:
        raise InputError(
            f"has annotations for {quote_names(fields)}. {column_option_hint(['answer'])}"
        )
    return fields[0] if fields else None


def _labelled_as_answers(spans: list[Any]) -> list[Any]:
    """If some spans have an answer label, drop the other spans, which mark something else."""

    def label(span: Any) -> str:
        if isinstance(span, dict):
            return str(span.get("label") or span.get("labels"))
        return str(span[-1]) if is_span(span) else ""

    if not any("answer" in label(span).lower() for span in spans):
        return spans
    return [span for span in spans if not is_span(span) or "answer" in label(span).lower()]


def _objects(value: Any) -> list[Record]:
    return [each for each in as_list(parse_literal(value)) if isinstance(each, dict)]


def _label_studio(task: Record, columns: Columns) -> FlatRow:
    """Flatten a Label Studio task. Its texts are under `data`; model `predictions` are ignored."""
    data = task.get("data") if isinstance(task.get("data"), dict) else {}
    own = {key: value for key, value in task.items() if role_of(key)}
    row = _lift_nested_keys({"id": None, **own, "data": data, **(data or {})}, columns)
    given = _objects(task.get("annotations", task.get("completions")))
    done = [each for each in given if not (each.get("was_cancelled") or each.get("skipped"))]
    annotations: Annotations = {}
    for number, annotation in enumerate(done):
        for result in _objects(annotation.get("result")):
            value = result.get("value")
            if isinstance(value, dict) and (is_span(value) or "text" in value):
                entries = annotations.setdefault(str(result.get("from_name")), [[] for _ in done])
                entries[number] += [value] if is_span(value) else as_list(value["text"])
    if not any("result" in each for each in given) and _has_answer(row, columns):
        return FlatRow(row)  # a task that was imported with its answer
    return _with_answers(row, annotations if done else None, columns)


def _label_studio_flat(row: Record, columns: Columns) -> FlatRow | None:
    """Flatten a row of Label Studio's CSV or JSON-MIN export.

    The project chooses the name of the span column, and JSON-MIN omits it if there are no spans.
    """
    roles = roles_of(row, columns)
    is_unannotated = is_blank(row["annotation_id"]) and is_blank(roles.value(row, "answer_start"))
    if is_unannotated and is_blank(roles.value(row, "answer")) and not roles.extra_answers:
        return _with_answers({k: row[k] for k in row if k != roles.names.get("answer")}, None, {})
    if _has_answer(row, columns) or (roles.likely_start and roles.likely_end):
        return None
    entered = {
        key: as_list(parse_literal(row[key]))
        for key in roles.unused
        if key not in _LABEL_STUDIO_KEYS
    }
    annotations = {
        key: [each] for key, each in entered.items() if any(map(is_span, _objects(each)))
    }
    return (
        _with_answers(row, annotations, columns)
        if annotations or not any(entered.values())
        else None
    )


def _with_external_id(row: Record) -> Record:
    """Prefer `external_id`, where Argilla 1 keeps the id that a record was imported with."""
    return row if is_blank(row.get("external_id")) else row | {"id": row["external_id"]}


def _argilla_nested(record: Record) -> Annotations | None:
    """The responses in a nested Argilla record. A model's suggestions are ignored."""
    responses, annotations = record.get("responses"), Annotations()
    if isinstance(responses, dict):  # Argilla 2
        pairs = [(name, each) for name in responses for each in _objects(responses[name])]
    else:  # Argilla 1
        pairs = [
            (name, value | {"status": each.get("status")})
            for each in _objects(responses)
            for values in _objects(each.get("values"))
            for name, value in values.items()
            if isinstance(value, dict)
        ]
    for name, response in pairs:
        _add_response(annotations, name, response.get("value"), response.get("status"))
    return annotations or None


def _argilla_flat(row: Record) -> Annotations | None:
    """The responses in a row of an Argilla table, or None if the row is not from Argilla."""
    annotations, is_argilla = Annotations(), False
    for key in row:
        if key.endswith(_RESPONSES) and _is_argilla_2(row, key):
            is_argilla = True
            statuses = as_list(parse_literal(row.get(f"{key}.status")))
            for number, value in enumerate(as_list(parse_literal(row[key]))):
                status = statuses[number] if number < len(statuses) else None
                _add_response(annotations, key.removesuffix(_RESPONSES), value, status)
        elif _is_argilla_1(row, key):
            is_argilla = True
            for response in _objects(row[key]):
                _add_response(annotations, key, response.get("value"), response.get("status"))
    return annotations if is_argilla else None


def _is_argilla_2(row: Record, key: str) -> bool:
    """Whether `key` is an Argilla 2 response column.

    If the row has an answer column, the name `x.responses` alone is not enough evidence.
    """
    companions = {f"{key}.status", f"{key}.users", key.removesuffix(_RESPONSES) + ".suggestion"}
    return bool(row.keys() & companions) or not _has_answer(row, {})


def _is_argilla_1(row: Record, key: str) -> bool:
    """Whether `key` is an Argilla 1 response column. Later releases add `KEY-suggestion`."""
    if f"{key}-suggestion" not in row:
        responses = _objects(row[key]) if "external_id" in row else []
        return any(each.keys() >= {"user_id", "value"} for each in responses)
    if is_blank(row[key]):
        return bool(row.keys() & {"external_id", f"{key}-suggestion-metadata"})
    responses = as_list(parse_literal(row[key]))
    return all(isinstance(each, dict) and "value" in each for each in responses)


def _add_response(annotations: Annotations, name: str, value: Any, status: Any) -> None:
    if status in (None, "submitted"):  # and not a draft, or discarded
        annotations.setdefault(name, []).append(as_list(value))


def _is_prodigy(row: Record, columns: Columns) -> bool:
    """Whether `answer` is a Prodigy decision, since "accept" can also be a real answer."""
    answer, roles = row.get("answer"), roles_of(row, columns)
    if is_blank(answer) or not are_prodigy_decisions([answer]):
        return False
    if row.keys() & _PRODIGY_KEYS:
        return True
    if "spans" not in row or not is_blank(roles.value(row, "answer_start")):
        return False
    context, word = str(roles.value(row, "context")).lower(), plain_name(str(answer))
    marked = [
        context[whole_number(span.get("start")) : whole_number(span.get("end"))]
        for span in _objects(row["spans"])
    ]
    return word not in marked if marked else not re.search(rf"\b{word}\b", context)


def _prodigy(row: Record, columns: Columns) -> FlatRow:
    """Flatten a Prodigy example: `answer` is the decision, and the spans index into `text`."""
    decision, text = plain_name(str(row["answer"])), row.get("text")
    spans = _objects(row.get("spans"))
    for number, span in enumerate(spans):
        start, end = whole_number(span.get("start")), whole_number(span.get("end"))
        if isinstance(text, str) and is_span([start, end]) and text[start:end]:
            spans[number] = span | {"text": text[start:end]}
    row = {key: value for key, value in row.items() if key not in ("answer", "spans")}
    if decision != "accept":
        named = columns.get("answer")
        return _with_answers({key: row[key] for key in row if key != named}, None, {})
    if not spans and "answer" in roles_of(row, columns).names:
        return FlatRow(row)  # the answer was typed into a field of its own
    return _with_answers(row, {"spans": [spans]}, columns)
