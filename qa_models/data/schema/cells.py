"""Parse cell values that a table has altered: lists as text, missing values, integers as floats."""

import ast
import json
import re
import warnings
from typing import Any

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# The tokens where NumPy's repr differs from Python's. Strings are matched too, so that nothing
# inside one is changed.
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
    """Whether a cell is blank, or null as R, SQL or Python spell it. Not for free-text cells."""
    return is_blank(value) or (isinstance(value, str) and bool(_NULL.fullmatch(value)))


def strip_float_suffixes(texts: list[str]) -> list[str]:
    """Strip ".0" if a whole column has it: pandas writes 7 as 7.0 if any cell is missing."""
    if all(re.fullmatch(r"-?\d+\.0", text) for text in texts if text):
        return [text.removesuffix(".0") for text in texts]
    return texts


def whole_number(value: Any) -> int | None:
    """The cell as an integer, or None. Accepts 12.0, which pandas writes for 12."""
    if type(value) is int:
        return value
    if isinstance(value, str) and _EXPONENT.fullmatch(value.strip()):
        value = float(value)
    match = _WHOLE.fullmatch(str(value).strip()) if isinstance(value, str | float) else None
    return int(match[1]) if match else None


def parse_offsets(value: Any) -> Any:
    """Like `parse_literal`, but also parses typed ranges: `17-27`, `17:27`, `[17, 27)`."""
    match = _RANGE.fullmatch(value.strip()) if isinstance(value, str) else None
    if match and int(match[1]) < int(match[2]):
        return [int(match[1]), int(match[2])]
    return parse_literal(value)


def parse_literal(value: Any) -> Any:
    """Parse a list or dict written in JSON, Python or NumPy syntax. Other values are unchanged."""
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


def _as_python(token: re.Match[str]) -> str:
    if token["item"]:
        # NumPy prints no commas in a list, and Python would join its texts into one.
        return token["item"] + ("," if token["gap"] else "")
    return "None" if token["nan"] else ""


def as_list(value: Any) -> list[Any]:
    """The value as a list. Arrow's dict of lists is converted back to a list of dicts."""
    if isinstance(value, dict):
        lists = {key: each for key, each in value.items() if isinstance(each, list)}
        if lists and len(lists) == len(value) and len({len(e) for e in lists.values()}) == 1:
            return [
                dict(zip(lists, each, strict=True)) for each in zip(*lists.values(), strict=True)
            ]
    if isinstance(value, list | tuple):
        return list(value)
    return [] if is_blank(value) else [value]
