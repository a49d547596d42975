"""Format values for display, rounding only those that were sampled or computed."""

import math
from typing import Any

_DIGITS = 3
# A number with no more digits than this was written by someone. A drawn one has 15 to 17.
_WRITTEN_DIGITS = 12
_ALL_DIGITS = 17


def show(value: Any) -> str:
    """Format a value as in YAML. A float is rounded unless it looks typed by hand."""
    if not isinstance(value, float) or float(f"{value:.{_WRITTEN_DIGITS}g}") == value:
        return show_exactly(value)
    # Of a decay such as 0.99963, the digits that matter come after the nines.
    nines = int(-math.log10(1 - value)) if 0.99 < value < 1 else 0
    return f"{value:.{_DIGITS + nines}g}"


def show_exactly(value: Any) -> str:
    """Format a value as in YAML, with enough digits for a float to read back unchanged."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if not isinstance(value, float):
        return str(value)
    texts = (f"{value:.{digits}g}" for digits in range(_DIGITS, _ALL_DIGITS + 1))
    return next((text for text in texts if float(text) == value), str(value))
