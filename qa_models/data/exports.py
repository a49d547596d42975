"""Records of Label Studio, Argilla, Prodigy and doccano, made into flat rows.

Haystack exports SQuAD's layout or a flat table, and needs nothing here.
"""

from typing import Any, NamedTuple

from qa_models.data.answers import is_span
from qa_models.data.cells import as_list, is_gap, unpacked, whole_number
from qa_models.data.columns import Columns, find, how_to_name, listed, plain_name, role_of, roles_of
from qa_models.errors import InputError

Row = dict[str, Any]
# What annotators entered, by the name of the field that they entered it in.
Marks = dict[str, list[Any]]

_VERDICTS = ("accept", "reject", "ignore")
_PRODIGY_KEYS = {"spans", "text", "_input_hash", "_task_hash", "_view_id"}
_SPAN_KEYS = ("spans", "label", "labels", "entities", "annotation", "annotations")
# What Label Studio's flat exports add to each annotation.
_STUDIO_KEYS = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement"}
_NESTED_KEYS = ("meta", "metadata")
_RESPONSES = ".responses"
UNMARKED = (
    "have no marked span, and are read as unanswerable. If nobody has annotated them yet, leave "
    "them out of the export"
)
NOT_ACCEPTED = "were skipped, rejected or never annotated, and are not trained on or scored"


class Flat(NamedTuple):
    row: Row
    remark: str = ""  # something that the user should know about such rows


def flat(record: Row, columns: Columns) -> Flat:
    """The record as a row with a column for each thing. Any other record stays as it is."""
    row = _lifted(record, columns)
    if isinstance(record.get("task"), dict) and "result" in record:
        return _label_studio(record["task"] | {"annotations": [record]}, columns)
    if isinstance(record.get("data"), dict) and "context" not in record:
        return _label_studio(record, columns)
    if isinstance(record.get("fields"), dict) and "context" not in roles_of(record, columns).names:
        row = _lifted(record | record["fields"], columns)
        if "responses" in record:
            return _answered(_with_external_id(row), _argilla_nested(record), columns)
    if (marks := _argilla_flat(row)) is not None:
        return _answered(_with_external_id(row), marks or None, columns)
    if row.keys() & _PRODIGY_KEYS and plain_name(f"{row.get('answer')!s:.20}") in _VERDICTS:
        return _prodigy(row, columns)
    if row.keys() >= {"annotation_id", "annotator"} and (found := _studio_flat(row, columns)):
        return found
    if "answer" not in roles_of(row, columns).names:
        for key in _SPAN_KEYS:
            spans = unpacked(row.get(key))
            is_empty = spans == [] or (key in row and is_gap(spans) and "annotation_id" in row)
            if is_empty or any(map(is_span, as_list(spans))):
                return _answered(row, {key: as_list(spans)}, {})
    return Flat(row)


def _lifted(record: Row, columns: Columns) -> Row:
    """Bring up the nested keys that the user has named as `meta.key`, and a nested question."""
    row = record
    for name in columns.values():
        outer, dot, inner = name.partition(".")
        if dot and name not in row and isinstance(nested := unpacked(row.get(outer)), dict):
            below = _lifted(nested, {"": inner})
            row = row | ({name: below[inner]} if inner in below else {})
    for key in _NESTED_KEYS:
        if isinstance(row.get(key), dict) and "question" not in roles_of(row, columns).names:
            row = row[key] | row
    return row


def _answered(row: Row, marks: Marks | None, columns: Columns) -> Flat:
    """The row with the marks as its answers. `None` means that nobody has annotated it."""
    named = columns.get("answer")
    if named and find(named, row) and not find(named.removesuffix(_RESPONSES), marks or {}):
        return Flat(row)  # the user has chosen one of the record's own columns
    if not named and marks and not _answer_candidates(marks) and _has_answer(row):
        return Flat(row)  # the annotators have only judged the record's own answer
    row = {key: value for key, value in row.items() if role_of(key) != "answer"}
    if marks is None:
        return Flat(row, NOT_ACCEPTED)
    if named:
        field = find(named.removesuffix(_RESPONSES), marks)
        if field is None and marks:
            return Flat(row | {name: None for name in marks if name not in row})
    else:
        field = _answer_field(marks)
    found = _labelled_as_answers(marks[field]) if field else []
    return Flat(row | {named or "answers": found}, "" if found else UNMARKED)


def _has_answer(row: Row) -> bool:
    return "answer" in roles_of(row, {}).names


def _answer_candidates(marks: Marks) -> list[str]:
    named = [name for name in marks if role_of(name) == "answer"]
    spanned = [name for name, values in marks.items() if any(map(is_span, values))]
    return [name for name in named if name in spanned] or spanned or named


def _answer_field(marks: Marks) -> str | None:
    # A number is a rating.
    typed = [name for name in marks if not any(type(each) is int for each in marks[name])]
    fields = _answer_candidates(marks) or typed
    if len(fields) > 1:
        raise InputError(f"has annotations for {listed(fields)}. {how_to_name(['answer'])}")
    return fields[0] if fields else None


def _labelled_as_answers(spans: list[Any]) -> list[Any]:
    """Where some spans are labelled as the answer, the others mark something else."""

    def label(span: Any) -> str:
        if isinstance(span, dict):
            return str(span.get("label") or span.get("labels"))
        return str(span[-1]) if is_span(span) else ""

    if not any("answer" in label(span).lower() for span in spans):
        return spans
    return [span for span in spans if not is_span(span) or "answer" in label(span).lower()]


def _objects(value: Any) -> list[Row]:
    return [each for each in as_list(unpacked(value)) if isinstance(each, dict)]


def _label_studio(task: Row, columns: Columns) -> Flat:
    """A task has its texts under `data`. Its `predictions` are a model's, and are not read."""
    data = task.get("data") if isinstance(task.get("data"), dict) else {}
    row = _lifted({"id": task.get("id"), "data": data, **(data or {})}, columns)
    given = _objects(task.get("annotations", task.get("completions")))
    done = [each for each in given if not (each.get("was_cancelled") or each.get("skipped"))]
    marks: Marks = {}
    for result in (result for each in done for result in _objects(each.get("result"))):
        value = result.get("value")
        if isinstance(value, dict) and (is_span(value) or "text" in value):
            entered = [value] if is_span(value) else as_list(value["text"])
            marks.setdefault(str(result.get("from_name")), []).extend(entered)
    if not given and "answer" in roles_of(row, columns).names:
        return Flat(row)  # a task that was imported with its answer
    return _answered(row, marks if done else None, columns)


def _studio_flat(row: Row, columns: Columns) -> Flat | None:
    """The spans have a column of the project's choosing, which JSON-MIN omits if there are none."""
    roles = roles_of(row, columns)
    if is_gap(row["annotation_id"]) and is_gap(roles.value(row, "answer")):
        return _answered({k: row[k] for k in row if k != roles.names.get("answer")}, None, {})
    if "answer" in roles.names:
        return None
    entered = {key: as_list(unpacked(row[key])) for key in roles.unused if key not in _STUDIO_KEYS}
    marks = {key: values for key, values in entered.items() if any(map(is_span, _objects(values)))}
    return _answered(row, marks, columns) if marks or not any(entered.values()) else None


def _with_external_id(row: Row) -> Row:
    """Argilla 1 keeps the id that a record was imported with apart from its own."""
    return row if is_gap(row.get("external_id")) else row | {"id": row["external_id"]}


def _argilla_nested(record: Row) -> Marks | None:
    """Only people's responses are read, and not a model's suggestions."""
    responses, marks = record.get("responses"), Marks()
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
        _add_response(marks, name, response.get("value"), response.get("status"))
    return marks or None


def _argilla_flat(row: Row) -> Marks | None:
    """The marks in a table of Argilla's, or None if the row is not from one."""
    marks, is_argilla = Marks(), False
    for key in row:
        if key.endswith(_RESPONSES):  # Argilla 2
            is_argilla = True
            statuses = as_list(unpacked(row.get(f"{key}.status")))
            for number, value in enumerate(as_list(unpacked(row[key]))):
                status = statuses[number] if number < len(statuses) else None
                _add_response(marks, key.removesuffix(_RESPONSES), value, status)
        elif f"{key}-suggestion" in row or ("external_id" in row and _are_responses(row[key])):
            is_argilla = True
            for response in _objects(row[key]):
                _add_response(marks, key, response.get("value"), response.get("status"))
    return marks if is_argilla else None


def _are_responses(value: Any) -> bool:
    """Argilla 1 has a column of these for each question, and its later releases a suggestion's."""
    return any(each.keys() >= {"user_id", "value"} for each in _objects(value))


def _add_response(marks: Marks, name: str, value: Any, status: Any) -> None:
    if status in (None, "submitted"):  # and not a draft, or discarded
        marks.setdefault(name, []).extend(as_list(value))


def _prodigy(row: Row, columns: Columns) -> Flat:
    """`answer` is the verdict on the example, and the spans are stretches of its `text`."""
    verdict, text = plain_name(str(row["answer"])), row.get("text")
    spans = _objects(row.get("spans"))
    for number, span in enumerate(spans):
        start, end = whole_number(span.get("start")), whole_number(span.get("end"))
        if isinstance(text, str) and is_span([start, end]) and text[start:end]:
            spans[number] = span | {"text": text[start:end]}
    row = {key: value for key, value in row.items() if key not in ("answer", "spans")}
    if verdict != "accept":
        named = columns.get("answer")
        return _answered({key: row[key] for key in row if key != named}, None, {})
    if not spans and "answer" in roles_of(row, columns).names:
        return Flat(row)  # the answer was typed into a field of its own
    return _answered(row, {"spans": spans}, columns)
