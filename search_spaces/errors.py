"""The error for a spec that cannot be used, and suggestions for mending it."""

import difflib
from collections.abc import Iterable


class SpecError(ValueError):
    """The message says where (file and line, or the override), what, and how to mend it."""


def suggest(wrong: object, known: Iterable[str]) -> str:
    """The nearest known word as a question, or else the list of them."""
    known = list(known)
    if close := difflib.get_close_matches(str(wrong).lower(), known, n=1):
        return f"Did you mean {close[0]}?"
    return f"Take one of: {', '.join(known)}."
