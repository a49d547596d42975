"""Values that a table has changed on their way: lists written as text, gaps, and whole numbers."""

import ast
import json
import re
import warnings
from typing import Any

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# The pieces in which NumPy's way of printing differs from Python's. Strings are matched too, so
# that nothing inside one is changed.
_NUMPY_TOKEN = re.compile(
    rf"(?P<item>{_STRING}|\d+\.?\d*|[\]}}])(?P<gap>\s+(?=['\"\d\[{{-]))?"
    r"|(?P<call>\b(?:np\.\w+|array|list)(?=\())"
    r"|(?P<kind>,\s*(?:dtype=(?:'[^']*'|\w+)|shape=\([\d, ]*\)))"
    r"|(?P<nan>\bnan\b)",
    re.DOTALL,
)
_WHOLE = re.compile(r"(-?\d{1,12})(?:[.,]0{1,2})?")
_NULL = re.compile(r"\s*(?:nan|none|null|<na>|#?n/?a|[-–—])\s*", re.IGNORECASE)
_RANGE = re.compile(r"[(\[]?(\d{1,9})(?:\s*(?:[-–:;,]|\.\.|to)\s*|\s+)(\d{1,9})[)\]]?")
_EXPONENT = re.compile(r"\d(?:\.\d+)?[eE]\+?0*\d")


def is_blank(value: Any) -> bool:
    """Whether this is an empty cell: null, blank text, or pandas' NaN."""
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def is_null(value: Any) -> bool:
    """A gap, or one as R, SQL or Python spell it. For cells in which no text is expected."""
    return is_blank(value) or (isinstance(value, str) and bool(_NULL.fullmatch(value)))


def strip_float_suffixes(texts: list[str]) -> list[str]:
    """A column's cells. pandas turns every 7 into 7.0 in one that has gaps."""
    if all(re.fullmatch(r"-?\d+\.0", text) for text in texts if text):
        return [text.removesuffix(".0") for text in texts]
    return texts


def whole_number(value: Any) -> int | None:
    """pandas writes 12.0 in a column that has gaps."""
    if type(value) is int:
        return value
    if isinstance(value, str) and _EXPONENT.fullmatch(value.strip()):
        value = float(value)
    match = _WHOLE.fullmatch(str(value).strip()) if isinstance(value, str | float) else None
    return int(match[1]) if match else None


def parse_offsets(value: Any) -> Any:
    """As `unpacked`, and a start and an end as people type them: `17-27`, `17:27`, `[17, 27)`."""
    match = _RANGE.fullmatch(value.strip()) if isinstance(value, str) else None
    if match and int(match[1]) < int(match[2]):
        return [int(match[1]), int(match[2])]
    return parse_literal(value)


def parse_literal(value: Any) -> Any:
    """The list or object that a text spells in JSON, Python or NumPy. Other values stay."""
    text = value.strip() if isinstance(value, str) else ""
    if not text.startswith(("[", "{", "(", "array(")):
        return value
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes in the user's text
            found = ast.literal_eval(_NUMPY_TOKEN.sub(_as_python, text))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return value
    if isinstance(found, tuple):
        return list(found)
    return found if isinstance(found, list | dict) else value


def _as_python(piece: re.Match[str]) -> str:
    if piece["item"]:
        # NumPy prints no commas in a list, and Python would join its texts into one.
        return piece["item"] + ("," if piece["gap"] else "")
    return "None" if piece["nan"] else ""


def as_list(value: Any) -> list[Any]:
    """Arrow stores a list of objects as an object of lists, which is turned back here."""
    if isinstance(value, dict):
        lists = {key: each for key, each in value.items() if isinstance(each, list)}
        if lists and len(lists) == len(value) and len({len(e) for e in lists.values()}) == 1:
            return [
                dict(zip(lists, each, strict=True)) for each in zip(*lists.values(), strict=True)
            ]
    if isinstance(value, list | tuple):
        return list(value)
    return [] if is_blank(value) else [value]
