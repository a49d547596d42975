"""Numbers and dates that a table has stored as values, as their context spells them."""

import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal

from qa_models.data.questions import Answer, locate_answer

_STORED_NUMBER = re.compile(r"-?\d+(?:\.\d+|,0)?")
_STORED_DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T]00:00:00(?:\.0+)?)?")
_WRITTEN_NUMBER = re.compile(
    r"(?<![\d.,])(?:(?<!\w)-)?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?(?![.,]?\d)"
)
_DATE_FORMS = (
    *("{d} %B %Y", "%B {d}, %Y", "%B {d} %Y", "{d} %b %Y", "%b {d}, %Y", "%Y-%m-%d"),
    *("%d.%m.%Y", "{d}.{m}.%Y", "%d/%m/%Y", "{d}/{m}/%Y", "%m/%d/%Y", "{m}/{d}/%Y"),
)


def respelt(answer: Answer, context: str) -> Answer:
    """`1964.0` as `1964`, `2.5` as `2.50`, `1200` as `1,200`, and `2020-05-03` as `3 May 2020`."""
    text = answer.text
    if answer.start is not None and context.startswith(text, answer.start):
        return answer
    if _STORED_NUMBER.fullmatch(text):
        value = Decimal(text.replace(",", "."))
        found = [
            n for n in _WRITTEN_NUMBER.findall(context) if Decimal(n.replace(",", "")) == value
        ]
        if not found and text[-2:] in (".0", ",0") and not locate_answer(answer, context):
            found = [text[:-2]]
    elif (stored := _STORED_DATE.fullmatch(text)) and text not in context:
        found = [
            form
            for form in _date_forms(stored[1])
            if re.search(rf"(?<!\d){re.escape(form)}(?!\d)", context)
        ]
    else:
        return answer
    return Answer(found[0], answer.start) if found and text not in found else answer


def _date_forms(text: str) -> Iterator[str]:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        return
    for form in _DATE_FORMS:
        yield day.strftime(form.format(d=day.day, m=day.month))
    if day.day == 1:  # as a spreadsheet stores a month
        yield day.strftime("%B %Y")
