"""Match numbers, percentages and prices in a text, in any digit grouping and decimal mark."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from qa_models.data.schema.dates import Mention

_UNITS = {
    "%": r"[%％]|per\s?cent\b",
    "$": r"(?:US)?\$|USD|dollars?\b",
    "€": r"€|euros?\b|EUR",
    "£": r"£|GBP|pounds?\b",
    "¥": r"[¥￥円]|JPY|yen\b",
    "₹": r"₹|INR|rupees?\b",
}
_UNIT_BEFORE = re.compile(r"(-?)((?:US)?\$|[€£¥￥₹]|USD|EUR|GBP|JPY|INR)\s?$")
_UNIT_AFTER = re.compile(rf"\s?({'|'.join(_UNITS.values())})", re.I)
_SPACES = " \u00a0\u202f\u2009'’"
# Each way to write a number, with the characters that group its digits.
_NOTATIONS = [
    (re.compile(rf"(?<![\d.,])(?:(?<!\w)[-−])?(?:{body})(?![.,]?\d)"), grouping)
    for body, grouping in (
        (r"(?:\d+(?:\.\d+)?|(?<!\w)\.\d+)(?:[eE][-+]?\d{1,3})?", ""),
        (r"[1-9]\d{0,2}(?:,\d\d){0,9},\d{3}(?:,\d{3}){0,9}(?:\.\d+)?", ","),
        (r"(?![1-9]\d{0,2},\d{3}(?!\d))\d+,\d+(?:E[-+]\d{1,3})?", ""),
        (r"[1-9]\d{0,2}(?:\.\d{3}){1,9}(?:,\d+)?", "."),
        (rf"[1-9]\d{{0,2}}(?:[{_SPACES}]\d{{3}}){{1,9}}(?:[.,]\d+)?", _SPACES),
    )
]
_SCIENTIFIC = re.compile(r"-?\d[.,](\d+)E\+\d+", re.I)


class _Amount(NamedTuple):
    number: Mention  # the digits alone
    whole: Mention  # with the unit, and with a sign before the unit
    value: Decimal
    unit: str


def amount_matches(stored: str, context: str) -> Iterator[list[Mention]]:
    """The context's mentions of the number `stored`, in groups of decreasing confidence."""
    if stored.startswith("(") and stored.endswith(")"):  # an accountant's negative number
        stored = f"-{stored[1:-1]}"
    given = [each for each in _amounts(stored) if each.whole[:2] == (0, len(stored))]
    if not given:
        return
    unit, values = given[0].unit, {each.value for each in given}
    found = list(_amounts(context))
    equal = [each for each in found if each.value in values]
    if unit:
        yield [each.whole for each in equal if each.unit == unit]
        if unit != "%":  # the currency may be only the cell's format
            yield [each.number for each in equal if not each.unit]
        return
    yield [each.number for each in equal]
    yield [each.whole for each in found if each.unit == "%" and each.value / 100 in values]
    if rounded := _SCIENTIFIC.fullmatch(stored):  # 123456789012 is saved as 1.23457E+11
        form = f".{len(rounded[1])}E"
        yield [each.number for each in found if Decimal(format(each.value, form)) in values]
    yield [
        Mention(each.whole.start - 1, each.whole.end + 1, -each.value)
        for each in found
        if each.value > 0 and -each.value in values
        if context[each.whole.start - 1 : each.whole.start] == "("
        if context[each.whole.end : each.whole.end + 1] == ")"
    ]


def _amounts(text: str) -> Iterator[_Amount]:
    for pattern, grouping in _NOTATIONS:
        for match in pattern.finditer(text):
            if len(match[0]) > 100:
                continue
            digits = "".join(c for c in match[0] if c not in grouping)
            value = Decimal(digits.replace(",", ".").replace("−", "-"))
            if value != value.to_integral_value():  # 0.30000000000000004 is 0.3
                value = Decimal(format(value, ".15g"))
            start, end = match.span()
            unit = ""
            if before := _UNIT_BEFORE.search(text, max(0, start - 5), start):
                start, unit = before.start(), before[2]
                if before[1] and text[start - 1 : start].isalnum():  # "$5-$10" is a range
                    start += 1
                elif before[1]:
                    value = -value
            elif after := _UNIT_AFTER.match(text, end):
                end, unit = after.end(), after[1]
            unit = next((u for u, names in _UNITS.items() if re.fullmatch(names, unit, re.I)), "")
            yield _Amount(Mention(*match.span(), value), Mention(start, end, value), value, unit)
