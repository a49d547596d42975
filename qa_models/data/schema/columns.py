"""Map a file's column names, or JSON keys, to roles: question, context, answer and so on."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from qa_models.errors import InputError

# Each role, with the column names that are recognised for it, best first.
ROLES = {
    "question": ("question", "questions", "query", "question_text"),
    "context": ("context", "contexts", "passage", "paragraph"),
    "answer": ("answers", "answer", "answer_text", "answers_text"),
    "answer_start": ("answer_start", "answers_answer_start", "answer_starts", "answers_start"),
    "answer_end": ("answer_end", "answers_answer_end", "answer_ends", "answers_end"),
    "id": ("id", "qid", "question_id"),
    "title": ("title",),
    "is_impossible": ("is_impossible",),
}
# These hold the context only where no column has a better name for it.
_FALLBACK_CONTEXT_NAMES = (
    "text",
    "context_text",
    "passage_text",
    "document",
    "document_text",
    "content",
)
_OFFSET_NAME = r"(?:(?:answers?|ans|span|char)_?)?{}(?:_?(?:char|index|idx|offset|pos|position))?"
_START = re.compile(_OFFSET_NAME.format("(?:start|begin|offset)"))
_PAIR = re.compile(r"(?:(?:answer|ans|char)_?)?(?:span|offsets)")
_WORD_START = re.compile(r"(?:answer_?)?(?:(?:word|token)_?(?:start|offset)|start_?(?:word|token))")
_END = re.compile(_OFFSET_NAME.format("(?:end|stop)"))
_ORDINALS = "alt|alternate|alternative|other|first|second|third"
# Names of extra answer columns, such as `answer2`. {0} is the pattern of the first answer's name.
_EXTRA_ANSWER = rf"{{0}}_?(\d+)|(?:{_ORDINALS})_?{{0}}(?:_?\d+)?"

Columns = Mapping[str, str]  # from a role to the user's name for it


@dataclass(frozen=True)
class ColumnRoles:
    """The role of each column of a row."""

    names: dict[str, str]  # from a role to its column
    extra_answers: tuple[
        tuple[str, str | None], ...
    ]  # more accepted answers, each with its offsets
    # Columns such as `start`, which hold the offset if they hold a number at all.
    likely_start: str | None
    likely_end: str | None
    pair: str | None  # a column such as `span`, which may hold both
    unused: tuple[str, ...]

    def value(self, row: Mapping[str, Any], role: str) -> Any:
        return row[self.names[role]] if role in self.names else None


def check_columns(columns: Mapping[str, Any]) -> dict[str, str]:
    """Validate a `columns` setting and normalise its role names. Raises ValueError."""
    found: dict[str, str] = {}
    for given, name in columns.items():
        role = role_of(str(given))
        if role is None:
            raise ValueError(f"cannot name {given!r}, only {', '.join(ROLES)}")
        if isinstance(name, bool) or not isinstance(name, str | int) or not str(name).strip():
            raise ValueError(f"needs the name of a column for {role}, not {name!r:.40}")
        if str(name) in found.values():
            raise ValueError(f"names {name!r} for two things")
        found[role] = str(name)
    return found


@lru_cache(4096)
def plain_name(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


@lru_cache(4096)
def role_of(name: str) -> str | None:
    """The role for which this is a recognised column name, if any."""
    return next((role for role, names in ROLES.items() if find_column(name, names)), None)


def find_column(name: str, among: Iterable[str]) -> str | None:
    """The column called `name`: an exact match, or else one that ignores case and punctuation."""
    among = list(among)
    if name in among:
        return name
    return next((each for each in among if _letters(each) == _letters(name) != ""), None)


def _letters(name: str) -> str:
    return plain_name(name).replace("_", "")


def roles_of(names: Iterable[str], columns: Columns) -> ColumnRoles:
    """Assign roles to column names. The user's `columns` take precedence."""
    return _roles_of(tuple(names), tuple(columns.items()))


@lru_cache(256)
def _roles_of(names: tuple[str, ...], columns: tuple[tuple[str, str], ...]) -> ColumnRoles:
    found = {
        role: name for role, given in columns if (name := find_column(given, names)) is not None
    }
    is_named = "answer" in found and not role_of(found["answer"])
    stem = re.escape(plain_name(found["answer"])) if is_named else "answers?(?:_?text)?"

    def free() -> list[str]:
        return [name for name in names if name not in found.values()]

    def take(role: str, known: Iterable[str]) -> None:
        for each in known:
            if role not in found and (name := find_column(each, free())) is not None:
                found[role] = name

    def matching(pattern: re.Pattern[str]) -> str | None:
        return next((name for name in free() if pattern.fullmatch(plain_name(name))), None)

    for role, known in ROLES.items():
        take(role, known)
    take("context", _FALLBACK_CONTEXT_NAMES)
    if "answer_start" in found or matching(_START):
        take("answer", ["text"])  # as in Haystack's table
    extra_answers = []
    for name in free():
        if match := re.fullmatch(_EXTRA_ANSWER.format(stem), plain_name(name)):
            spellings = [f"{name}_start", f"answer_start_{match[1]}", f"answer_start{match[1]}"]
            spellings += [f"start_{match[1]}", f"start{match[1]}"]
            extra_answers.append(
                (name, next(filter(None, (find_column(s, names) for s in spellings)), None))
            )
    start = matching(_START) or (matching(_WORD_START) if "answer" in found else None)
    return ColumnRoles(
        found, tuple(extra_answers), start, matching(_END), matching(_PAIR), tuple(free())
    )


def missing_columns_error(
    where: str, roles: list[str], names: Iterable[str], columns: Columns
) -> InputError:
    """The error for a file that has no column for `roles`."""
    lacking = " or ".join(repr(columns.get(role, role)) for role in roles)
    return InputError(
        f"{where}: has no {lacking}, only {quote_names(names)}. {column_option_hint(roles)}"
    )


def quote_names(names: Iterable[str]) -> str:
    """Names quoted and shortened for an error message."""
    return f"{', '.join(repr(name[:40]) for name in names if name) or 'nothing':.800}"


def column_option_hint(roles: list[str]) -> str:
    """The sentence that tells a user how to name the columns for `roles`."""
    flags = " ".join(f"--column {role}=NAME" for role in roles)
    keys = ", ".join(f"{role}: NAME" for role in roles)
    return (
        f"Say which holds the {' and the '.join(roles)}: {flags} (in Python, columns=), "
        f"or data.columns: {{{keys}}}"
    )
