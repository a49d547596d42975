"""Restore the context's spelling of a number, date or time that a spreadsheet has rewritten."""

import re
from itertools import chain

from qa_models.data.examples.questions import Answer, locate_answer
from qa_models.data.schema.amounts import amount_matches
from qa_models.data.schema.dates import Mention, date_matches, serial_matches

MAX_VALUE_CHARACTERS = 50


def restore_spelling(answer: Answer, context: str) -> Answer:
    """Respell as the context does: `1964.0` as `1964`, `24-Mar-21` as `March 24, 2021`."""
    if answer.start is not None and context.startswith(answer.text, answer.start):
        return answer
    found = _mentions(answer, context)
    if len({each.value for each in found}) == 1:
        best = min(found, key=lambda each: (abs(each.start - (answer.start or 0)), -each.end))
        return Answer(context[best.start : best.end], answer.start)
    if re.fullmatch(r"-?\d+[.,]0", answer.text) and not locate_answer(answer, context):
        return Answer(answer.text[:-2], answer.start)
    return answer


def is_ambiguous(answer: Answer, context: str) -> bool:
    """Whether it fits different values in the context, as 03/04/2021 fits 3 April and 4 March."""
    is_placed = answer.start is not None and context.startswith(answer.text, answer.start)
    return not is_placed and len({each.value for each in _mentions(answer, context)}) > 1


def _mentions(answer: Answer, context: str) -> list[Mention]:
    """Mentions of the answer's value in the context. Empty if the exact text occurs there."""
    text = answer.text.strip()
    if len(text) > MAX_VALUE_CHARACTERS or not any(map(str.isdecimal, text)):
        return []
    if re.search(rf"(?<!\d)(?<!\d[.,]){re.escape(text)}(?![.,]?\d)", context, re.I):
        return []
    groups = chain(amount_matches(text, context), date_matches(text, context))
    found = next(filter(None, groups), None) or serial_matches(text, context)
    # One span of text is one candidate, even if it can be read in two ways.
    values: dict[str, Mention] = {}
    found = [
        each._replace(value=values.setdefault(context[each.start : each.end], each).value)
        for each in found
    ]
    return [each for each in found if each.start == answer.start] or found
