"""Find dates and times in a text, with every value that each spelling could stand for."""

import re
from collections.abc import Hashable, Iterator
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from qa_models.data.tokenization.words import unaccented

# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_PARTS = {
    "DAY": r"(?P<d>\d\d?)(?:st|nd|rd|th|er|º)?",
    "NAME": r"(?P<m>[^\W\d_]{3,10})",
    "MONTH": r"(?P<m>\d\d?)",
    "YEAR4": r"(?P<y>\d{4})",
    "YEAR2": r"['’]?(?P<y>\d\d)(?!:\d)",
    "YEAR": r"(?P<y>\d{4}|\d\d(?!:\d))",
    "GAP": r"(?:\.?,?\s+(?:of\s+|de\s+)?|\.?[-/]|\.?)",
}


def _patterns(*forms: str) -> list[re.Pattern[str]]:
    """Compile forms in which the keys of `_PARTS` stand for their patterns."""
    bodies = (re.sub("|".join(_PARTS), lambda part: _PARTS[part[0]], form) for form in forms)
    return [re.compile(rf"(?<![\da-z])(?:{body})(?!\d|[a-su-z])", re.I) for body in bodies]


_FULL_DATES = _patterns(
    "YEAR4[-/.]MONTH[-/.]DAY",
    r"YEAR4\. MONTH\. DAY",
    "DAY[-/.] ?MONTH[-/.] ?YEAR",
    "MONTH[-/.]DAY[-/.]YEAR",
    "DAYGAPNAMEGAPYEAR",
    r"NAMEGAPDAY(?!\d)GAPYEAR",
    "YEAR4GAPNAMEGAPDAY",
    "YEAR4[年년] ?MONTH[月월] ?DAY[日일]",
)
_PARTIAL_DATES = _patterns(
    "NAMEGAPYEAR4",
    "NAME(?:\\.?-| (?=['’]))YEAR2",
    "DAYGAPNAME",
    "NAMEGAPDAY",
    r"(?<![-/.])YEAR4[-/]MONTH(?![-/.]\d)",
    r"(?<![-/.])MONTH[-/]YEAR4",
    "YEAR4[年년] ?MONTH[月월]",
    "MONTH[月월] ?DAY[日일]",
)
# German Excel writes May 2020 as "Mai 20". In running text, that is a day.
_SHORT_MONTHS = _patterns("NAME YEAR2")
# Scores, ranges and fractions, which a spreadsheet takes for dates: "3-1" becomes "03-Jan".
_NUMBER_PAIRS = _patterns(
    *(
        rf"(?<!\d[-/.]){form}(?![-/.]\d)"
        for form in ("DAY[-/.]MONTH", "MONTH[-/.]DAY", "MONTH[-/]YEAR2")
    )
)
_CLOCK = r"(?<![\d:.])(?P<h>\d\d?)(?:[:.h](?P<m>\d\d?)(?::(?P<s>\d\d)(?:\.0+)?)?)?"
_TIME = re.compile(rf"{_CLOCK}(?!:?\d)(?:\s?(?P<half>[ap])(?:\.\s?m\.|\.?m\b))?", re.I)
_DATE_TO_TIME = re.compile(r"T|,?\s+(?:at\s+)?")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+", re.I)
_MIDNIGHT = re.compile(r"[ T](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)?\sAM)$", re.I)
_CLOSING_DOT = re.compile(r"(?<=\d)\.$")  # as in Korean "2021. 3. 24." and Croatian "24.3.2021."
_UTC = re.compile(r"(?<=:\d\d)(?:\.0+)?(?:Z|\+00:00)$")


class Mention(NamedTuple):
    """A span of text, and one value that it may stand for."""

    start: int
    end: int
    value: Hashable


class Day(NamedTuple):
    year: int | None
    month: int
    day: int | None


def date_matches(stored: str, context: str) -> Iterator[list[Mention]]:
    """The context's mentions of the date or time `stored`, in groups of decreasing confidence."""
    stored = _MIDNIGHT.sub("", _UTC.sub("", _WEEKDAY.sub("", stored)))
    stored = _CLOSING_DOT.sub("", stored)
    if days := _full_match_values(stored, _dates(stored, _FULL_DATES)):
        full = list(_dates(context, _FULL_DATES))
        yield _with_values(full, days)
        # A spreadsheet adds this year to "5 June", and the first day to "May 2020".
        known = [day for day in days if isinstance(day, Day)]
        parts: set[Hashable] = {day._replace(year=None) for day in known}
        parts |= {day._replace(day=None) for day in known if day.day == 1}
        in_full = {n for each in full for n in range(each.start, each.end)}
        found = _with_values(_dates(context, _PARTIAL_DATES), parts)
        yield [each for each in found if each.start not in in_full]
    elif days := _full_match_values(stored, _dates(stored, _PARTIAL_DATES + _SHORT_MONTHS)):
        yield _with_values(_dates(context, _PARTIAL_DATES), days)
        if "-" in stored or "." in stored:
            yield _with_values(_dates(context, _NUMBER_PAIRS), days)
    elif datetimes := _full_match_values(stored, _datetimes(stored)):
        yield _with_values(_datetimes(context), datetimes)
    elif re.search("[:m]", stored, re.I) and (times := _full_match_values(stored, _times(stored))):
        yield _with_values(_times(context), times)
        if not stored.lower().rstrip(".").endswith("m"):
            yield _with_values(_clock_readings(context), times)


def serial_matches(stored: str, context: str) -> list[Mention]:
    """The mentions of a date stored as Excel's count of days, or as pandas' milliseconds."""
    if match := re.fullmatch(r"(\d{5})(?:\.0)?", stored):
        day = date(1899, 12, 30) + timedelta(int(match[1]))
    elif re.fullmatch(r"-?\d{6,8}00000", stored):
        day = date(1970, 1, 1) + timedelta(milliseconds=int(stored))
    else:
        return []
    return _with_values(_dates(context, _FULL_DATES), {Day(day.year, day.month, day.day)})


def _full_match_values(text: str, mentions: Iterator[Mention]) -> set[Hashable]:
    """The values of the mentions that cover all of `text`."""
    return {each.value for each in mentions if (each.start, each.end) == (0, len(text))}


def _with_values(
    mentions: Iterator[Mention] | list[Mention], values: set[Hashable]
) -> list[Mention]:
    return [each for each in mentions if each.value in values]


def _dates(text: str, patterns: list[re.Pattern[str]]) -> Iterator[Mention]:
    for pattern in patterns:
        position = 0
        while match := pattern.search(text, position):
            position = match.start() + 1  # matches overlap: "on 5 June 20 came"
            parts = match.groupdict()
            day = int(parts["d"]) if "d" in parts else None
            if day is not None and not 1 <= day <= 31:
                continue
            for month in _months(parts["m"]):
                for year in _years(parts.get("y")):
                    yield Mention(*match.span(), Day(year, month, day))


@lru_cache(4096)
def _months(word: str) -> list[int]:
    """The months that a number, a name or an abbreviation may be."""
    if word.isdecimal():
        return [int(word)] if 1 <= int(word) <= 12 else []
    start = f" {unaccented(word).lower()}"
    return [month for month, names in enumerate(_MONTH_NAMES, 1) if start in f" {names}"]


def _years(digits: str | None) -> list[int | None]:
    if digits is None:
        return [None]
    return [int(digits)] if len(digits) == 4 else [1900 + int(digits), 2000 + int(digits)]


def _times(text: str) -> Iterator[Mention]:
    return filter(None, map(_time, _TIME.finditer(text)))


def _time(match: re.Match[str] | None) -> Mention | None:
    if not match or not (match["m"] or match["half"]):
        return None
    hour, minute, second = (int(match[part] or 0) for part in "hms")
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    return Mention(*match.span(), (hour, minute, second))


def _clock_readings(text: str) -> Iterator[Mention]:
    """Each "9:30" as hours or as minutes, whatever "am" or "pm" follows it."""
    for match in re.finditer(r"(?<![\d:])(\d\d?):(\d\d)(?!:?\d)", text):
        first, second = int(match[1]), int(match[2])
        yield Mention(*match.span(), (first, second, 0))
        yield Mention(*match.span(), (0, first, second))


def _datetimes(text: str) -> Iterator[Mention]:
    """Dates that are followed by a time of day."""
    for day in _dates(text, _FULL_DATES):
        gap = _DATE_TO_TIME.match(text, day.end)
        if gap and (time := _time(_TIME.match(text, gap.end()))):
            yield Mention(day.start, time.end, (day.value, time.value))
