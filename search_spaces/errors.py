"""The error for a spec that cannot be used, and suggestions for mending it."""

import difflib
import unicodedata
from collections.abc import Iterable


class SpecError(ValueError):
    """The message says where (file and line, or the override), what, and how to mend it."""


def suggest(wrong: object, known: Iterable[str]) -> str:
    """The nearest known word as a question, or else the list of them."""
    known = list(known)
    plain = unicodedata.normalize("NFKC", str(wrong)).lower()
    if close := difflib.get_close_matches(plain, known, n=1):
        return f"Did you mean {close[0]}?"
    return f"Take one of: {', '.join(known)}."
