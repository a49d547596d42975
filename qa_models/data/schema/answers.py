"""Parse a row's answers and their offsets, whichever file format the row came from."""

import re
from collections.abc import Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any

from qa_models.data.examples.alignment import cuts_word, locate_span
from qa_models.data.examples.questions import Answer
from qa_models.data.schema.cells import (
    as_list,
    is_blank,
    is_null,
    parse_literal,
    parse_offsets,
    whole_number,
)
from qa_models.data.schema.columns import ColumnRoles
from qa_models.data.schema.spellings import restore_spelling
from qa_models.errors import InputError

# QuAC and SubjQA append these to every context, and mark them where there is no answer.
SENTINELS = ("CANNOTANSWER", "ANSWERNOTFOUND")
_DASHES = re.compile(r"[-‐‑‒–—―−_/?]+")
_NO_ANSWER = re.compile(
    r"[\[(<#]?(n/?a|n\.a\.|nan|null|none|no[ _-]?answer|unanswerable|not found)[\])>.]?", re.I
)
_TEXT_KEYS = ("text", "answer", "answer_text")
_START_KEYS = ("answer_start", "start", "start_offset", "start_char", "begin", "offset")
_END_KEYS = ("answer_end", "end", "end_offset", "end_char")


def read_answers(row: Mapping[str, Any], roles: ColumnRoles, context: str) -> list[Answer]:
    """All of the row's non-blank answers. The caller adds the row's place to an `InputError`."""
    start, end = roles.value(row, "answer_start"), roles.value(row, "answer_end")
    if "answer_start" not in roles.names and roles.likely_start:
        start = _if_offsets(row[roles.likely_start])
    if "answer_end" not in roles.names and roles.likely_end:
        end = _if_offsets(row[roles.likely_end])
    if is_blank(start) and roles.pair:
        start = [pair for pair in _span_pairs(row[roles.pair]) if _are_within(*pair, context)]
    if "answer" in roles.names or roles.extra_answers:
        found = list(_answers(roles.value(row, "answer"), start, context))
        ends = [n for n in map(whole_number, as_list(parse_literal(end))) if n is not None]
        found = [_with_offset(each, [n - len(each.text) for n in ends], context) for each in found]
    else:
        edges = list(zip(as_list(parse_literal(start)), as_list(parse_literal(end)), strict=False))
        edges = _span_pairs(start) if is_blank(end) else edges
        if "answer_start" not in roles.names:  # a `start` and an `end` may be of something else
            edges = [(a, b) for a, b in edges if _are_within(a, b, context)]
        found = [_answer({"start": first, "end": last}, None, context) for first, last in edges]
    for name, starts in roles.extra_answers:
        found += _answers(row[name], row[starts] if starts else None, context)
    found = [answer for answer in found if answer.text.strip()]
    detected = detected_answers(row.get("detected_answers"), context)
    detected_texts = {answer.text for answer in detected}
    return detected + [answer for answer in found if answer.text not in detected_texts]


def has_empty_span(row: Mapping[str, Any], roles: ColumnRoles) -> bool:
    """Whether the row has start and end columns, and they are null, 0 or -1."""
    start = roles.names.get("answer_start", roles.likely_start)
    end = roles.names.get("answer_end", roles.likely_end)
    if start and end:
        edges = [*as_list(parse_literal(row[start])), *as_list(parse_literal(row[end]))]
    elif roles.pair:
        edges = as_list(parse_literal(row[roles.pair]))
    else:
        return False
    return all(is_null(edge) or whole_number(edge) in (0, -1) for edge in edges)


def means_no_answer(answer: Answer, context: str) -> bool:
    """Whether this is only someone's way of writing "no answer", such as a dash or "N/A"."""
    text = answer.text.strip()
    if text in SENTINELS:
        return True
    if _DASHES.fullmatch(text):
        return answer.start is None or not context.startswith(answer.text, answer.start)
    if _NO_ANSWER.fullmatch(text):
        return not re.search(rf"(?<![a-z]){re.escape(text)}(?![a-z])", context, re.I)
    return False


def is_span(value: Any) -> bool:
    """Whether this is `[start, end]`, doccano's `[start, end, label]`, or a dict with a start."""
    if isinstance(value, list | tuple):
        are_ends = len(value) > 1 and all(type(each) in (int, float) for each in value[:2])
        return are_ends and [type(each) for each in value[2:]] in ([], [str])
    return isinstance(value, dict) and any(value.get(key) is not None for key in _START_KEYS)


def _span_pairs(cell: Any) -> list[tuple[Any, Any]]:
    """The starts and ends in a cell that holds one `(start, end)`, or a list of them."""
    given = parse_offsets(cell)
    spans = [given] if is_span(given) else as_list(given)
    return [(s[0], s[1]) for s in spans if isinstance(s, list | tuple) and is_span(s)]


def _is_bare_span(given: Any, context: str) -> bool:
    """Whether two numbers in an answer's cell are its start and end, and not two answers."""
    if not (isinstance(given, list | tuple) and list(map(type, given)) == [int, int]):
        return False
    are_answers = all(
        re.search(
            rf"(?<!\d){re.escape(restore_spelling(Answer(str(n), None), context).text)}(?!\d)",
            context,
        )
        for n in given
    )
    is_within = 0 <= given[0] < given[1] <= len(context)
    return is_within and not are_answers and not any(cuts_word(context, n) for n in given)


def _if_offsets(value: Any) -> Any:
    """`value` if it holds only whole numbers, else None."""
    numbers = [n for each in as_list(parse_literal(value)) for n in as_list(each) or [each]]
    return value if all(whole_number(each) is not None for each in numbers) else None


def _are_within(start: Any, end: Any, context: str) -> bool:
    return (whole_number(start) or 0) <= (whole_number(end) or 0) <= len(context)


def _answers(given: Any, starts: Any, context: str) -> Iterator[Answer]:
    """Parse an answer cell, which may hold several answers, with its cell of offsets."""
    if isinstance(starts, str) and re.fullmatch(r"\d{1,3},\d{3}", starts.strip()):
        # "1,234" is one offset with a thousands separator, unless the answer begins at 1.
        is_pair = context.startswith(str(given), int(starts.split(",")[0]))
        starts = starts if is_pair else starts.replace(",", "")
    starts = parse_offsets(starts)
    is_in_context = isinstance(given, str) and given.strip() in context
    if not is_in_context and not as_list(starts) and _is_bare_span(parse_literal(given), context):
        given = [parse_literal(given)]
    if isinstance(given, str):
        # Text that occurs in the context is the answer, even if it looks like a list.
        is_text = is_in_context and (given.strip() != "[]" or bool(as_list(starts)))
        if not is_text and not re.match(r"\s*\((?!['\"])", given):  # "(1, 2)" is no tuple
            given = parse_literal(given)
    if _is_text_and_offset(given) and context.startswith(given[0], given[1]):
        given = [given]
    if isinstance(given, dict):
        text, own = _first(given, _TEXT_KEYS), _first(given, _START_KEYS)
        if text is not None and (isinstance(text, list) or isinstance(own, list | tuple)):
            given, starts = text, starts if own is None else own
    texts, starts = as_list(given), as_list(starts)
    if not texts or not starts:
        starts = [None] * len(texts)
    elif len(texts) == 1 and is_span(starts):
        starts = starts[:1]  # a start and an end in one cell
    if len(starts) != len(texts):
        raise InputError("answers needs one answer_start for each text.")
    for text, start in zip(texts, starts, strict=True):
        has_end = isinstance(start, list | tuple) and start
        yield _answer(text, start[0] if has_end else start, context)


def _answer(given: Any, start: Any, context: str) -> Answer:
    """Parse one answer: a text, a span, a `(text, start)` pair or an object."""
    if isinstance(given, list | tuple) and is_span(given):
        given = {"start": given[0], "end": given[1]}
    if _is_text_and_offset(given):
        given, start = given
    if isinstance(given, dict):
        return _answer_from_object(given, start, context)
    if is_blank(given):
        return Answer("", None)
    # A table stores the answer "true" as a boolean. If the context lacks that word, the boolean is
    # a yes/no label.
    is_label = isinstance(given, bool) and not re.search(rf"\b{given}\b", context, re.I)
    if is_label or not isinstance(given, str | int | float | Decimal | date | time):
        raise InputError(f"an answer must be text, not {given!r:.40}.")
    return restore_spelling(Answer(str(given), _offset(start, "answer_start")), context)


def _is_text_and_offset(given: Any) -> bool:
    """Whether this is a text and its offset."""
    return isinstance(given, list | tuple) and list(map(type, given)) == [str, int]


def _answer_from_object(span: dict[str, Any], start: Any, context: str) -> Answer:
    """Parse an object that has the answer's text, or its start and end, or both."""
    text, own = _first(span, _TEXT_KEYS), _first(span, _START_KEYS)
    if type(own) is not int and (pairs := _span_pairs(own or _first(span, ("span", "offsets")))):
        own, span = pairs[0][0], {"end": pairs[0][1]} | span
    first = _offset(start if own is None else own, "answer_start")
    if isinstance(text, str) and first is not None and not context.startswith(text, first):
        lines = text.replace("\\n", "\n")  # Label Studio spells out a line break
        text = lines if context.startswith(lines, first) else text
    if text is not None:
        return _answer(text, first, context)
    last = _offset(_first(span, _END_KEYS), "answer_end")
    if first is None or last is None:
        # An empty answer has a null text, or null offsets at both ends.
        if span.keys() & {*_TEXT_KEYS} or (first == last and span.keys() & {*_END_KEYS}):
            return Answer("", None)
        raise InputError(f"an answer needs a text, or a start and an end, and is {span!r:.80}.")
    first, last = locate_span(first, last, context)
    if not first <= last <= len(context):
        raise InputError(
            f"the span from {first} to {last} is not within its context of {len(context):,} "
            "characters."
        )
    return Answer(context[first:last], first)


def _first(holder: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((holder[key] for key in keys if holder.get(key) is not None), None)


def _offset(value: Any, name: str) -> int | None:
    if is_null(value):
        return None
    number = whole_number(value)
    if number is None:
        raise InputError(f"{name} must be a whole number, not {value!r:.40}.")
    return number if number >= 0 else None


def _with_offset(answer: Answer, numbers: list[Any], context: str) -> Answer:
    """Give an answer without an offset the first of `numbers` at which the context has its text."""
    if answer.start is not None:
        return answer
    for start in map(whole_number, numbers):
        if start is not None and start >= 0 and context.startswith(answer.text, start):
            return Answer(answer.text, start)
    return answer


def detected_answers(given: Any, context: str) -> list[Answer]:
    """MRQA's spans, which may differ from its accepted answers in case and punctuation."""
    found = []
    try:
        for each in as_list(parse_literal(given)):
            span = as_list(each["char_spans"])[0]
            first, last = (span["start"], span["end"]) if isinstance(span, dict) else span
            span_text = context[first : last + 1]
            is_alike = _letters(span_text) == _letters(each["text"])
            found.append(Answer(span_text if is_alike else each["text"], first))
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError("each of detected_answers needs text and char_spans.") from None
    return found


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text.lower())
