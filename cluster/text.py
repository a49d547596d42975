"""Escaping users' text for terminals, Markdown, LaTeX and spreadsheets."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
} | {mark: f"\\{mark}" for mark in "&%$#_{}"}


def printable(text: str) -> str:
    """The text with control characters replaced by their escape sequences."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def markdown(text: str) -> str:
    # An underscore inside a word marks nothing, and is in most of our keys.
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _one_line(text))


def spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
