"""The error for an invalid spec, and "did you mean" suggestions."""

import difflib
import unicodedata
from collections.abc import Iterable


class SpecError(ValueError):
    """The message says where (file and line, or the override), what, and how to mend it."""


def suggest(wrong: object, known: Iterable[str]) -> str:
    """Suggest the closest of the `known` words, or list them all if none is close."""
    known = list(known)
    plain = unicodedata.normalize("NFKC", str(wrong)).lower()
    if close := difflib.get_close_matches(plain, known, n=1):
        return f"Did you mean {close[0]}?"
    return f"Take one of: {', '.join(known)}."
