"""Answer alignment: find an answer's span in its context, despite wrong offsets or spelling."""

import html
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

_SPACE = re.compile(r"[^\S ]")
# Characters that people type for one another.
_LOOKALIKES = ("'’‘‚ʼ`´", '"“”„«»', "-‐‑‒–—−")
_TRAILING_PUNCTUATION = ".,;:!?。，、 "
# What tokenizers write in place of the text: the Penn Treebank's, Moses', WordPiece, BPE and
# SentencePiece.
_TOKEN_MARKS = {
    **{"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"},
    **{"``": '"', "''": '"', "@-@": "-", "@,@": ",", "@.@": ".", " ##": "", "@@ ": ""},
}
_TOKEN_MARK = re.compile("|".join(map(re.escape, _TOKEN_MARKS)), re.IGNORECASE | re.ASCII)
_SPECIAL_TOKEN = r"\[(?:cls|sep|pad)\]|</?s>|<(?:cls|sep|pad|bos|eos|\|endoftext\|)>"
_SPECIAL_TOKENS = re.compile(rf"(?:(?:{_SPECIAL_TOKEN})\s*)+", re.IGNORECASE)
_JOINED_WORDS = re.compile(r"(?<=[^\s_])_(?=[^\s_])")  # as Vietnamese segmenters write Hà_Nội
_SPLIT_WORD = re.compile(
    r" (?=n['’]t\b)|(?<=\bcan) (?=not\b)|(?<=\b(?:gon|wan|got)) (?=[nt]a\b)", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Location:
    """An answer's span, `context[start:end]`. `repaired` if it was not at the stated offset."""

    start: int
    end: int
    repaired: bool


def locate_text(answer: str, offset: int | None, context: str) -> Location | None:
    """Find the occurrence nearest to `offset` or, without one, the first whole-word occurrence."""
    if found := _locate(answer, offset, context):
        return found
    text = answer.strip()
    bare = _SPECIAL_TOKENS.sub(lambda m: m[0] if m.start() and m.end() < len(text) else "", text)
    if bare != text and (found := _locate(bare, offset, context)):
        return Location(found.start, found.end, True)
    spans = _unaccented_spans(_SPACE.sub(" ", bare), _SPACE.sub(" ", context))
    return Location(*min(spans, key=lambda s: abs(s[0] - (offset or 0))), True) if spans else None


def _locate(answer: str, offset: int | None, context: str) -> Location | None:
    text = answer.strip()
    if not text:
        return None
    stated = None
    if offset is not None:
        stated = offset + len(answer) - len(answer.lstrip())
        if context.startswith(text, stated):
            return Location(stated, stated + len(text), False)
        for start in _alternative_offsets(stated, context):
            if context.startswith(text, start):
                return Location(start, start + len(text), True)
    text, context = _SPACE.sub(" ", text), _SPACE.sub(" ", context)  # offsets stay as they are
    # An accent may be written as one character in the answer, and as two in the context.
    forms = sorted({text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)})
    if stated is None:
        spans = sorted(span for form in forms for span in _first_spans(form, context))
        whole = [span for span in spans if _is_whole_words(context, *span)]
        spans = whole or _loose_spans(forms, context) or spans
    else:
        spans = [
            (start, start + len(form))
            for form in forms
            for start in (context.rfind(form, 0, stated + len(form)), context.find(form, stated))
            if start >= 0
        ]
        if not spans or context[stated : stated + len(text)].lower() == text.lower():
            spans = _loose_spans(forms, context) or spans
    return Location(*min(spans, key=lambda s: abs(s[0] - (stated or 0))), True) if spans else None


def locate_span(start: int, end: int, context: str) -> tuple[int, int]:
    """Correct a span that has no text, if its offsets are in UTF-16 units, as JavaScript's are.

    They are converted only if the span is whole words in those units and not in code points.
    """

    def is_whole(first: int, last: int) -> bool:
        text = context[first:last]
        is_stripped = last <= len(context) and text == text.strip()
        return is_stripped and not cuts_word(context, first) and not cuts_word(context, last)

    if is_whole(start, end) or 2 * end > len(context.encode("utf-16-le", "replace")):
        return start, end
    first, last = (_characters_before(edge, context, "utf-16-le", 2) for edge in (start, end))
    return (first, last) if is_whole(first, last) else (start, end)


def _characters_before(offset: int, context: str, encoding: str, width: int) -> int:
    before = context[:offset].encode(encoding, "replace")[: offset * width]
    return len(before.decode(encoding, "ignore"))


def _alternative_offsets(stated: int, context: str) -> Iterator[int]:
    """`stated` in code points, supposing it counts bytes, UTF-16 units or other line endings."""
    for encoding, width in (("utf-8", 1), ("utf-16-le", 2)):  # bytes, and JavaScript's units
        yield _characters_before(stated, context, encoding, width)
    # A line end may have been one character when the offset was taken, and be two now.
    start = stated
    for match in re.finditer("\r\n", context):
        if match.start() < start:
            start += 1
    yield start
    yield len(context[:stated].replace("\n", "\r\n")[:stated].replace("\r\n", "\n"))


def _loose_spans(forms: list[str], context: str) -> list[tuple[int, int]]:
    """Whole-word matches that ignore case, spacing, and the style of quotes and dashes.

    If there are none, allow for spaces that a tokenizer added. If there are still none, strip
    surrounding quotes and trailing punctuation from the answer.
    """
    stripped = [
        form.rstrip(_TRAILING_PUNCTUATION)
        .strip("".join(_LOOKALIKES[:2]))
        .rstrip(_TRAILING_PUNCTUATION)
        for form in forms
    ]
    for texts, pattern in product((forms, stripped), (_loose_pattern, _tokenized_pattern)):
        patterns = [pattern(text) for text in texts if any(map(str.isalnum, text))]
        found = [m.span() for each in patterns for m in re.finditer(each, context, re.IGNORECASE)]
        if spans := [span for span in found if not any(cuts_word(context, n) for n in span)]:
            return spans
    return []


def _unaccented_spans(text: str, context: str) -> list[tuple[int, int]]:
    """Loose matches in which one side has lost its accents. Other accents make another word."""
    if text.isascii() and context.isascii():
        return []
    plain, letters = "".join(map(_unaccented, text)), [*map(_unaccented, context)]
    offsets = [*(n for n, letter in enumerate(letters) for _ in letter), len(context)]
    spans = [(offsets[a], offsets[b]) for a, b in _loose_spans([plain], "".join(letters))]
    if plain == text:
        return spans
    return [
        (start, end) for start, end in spans if "".join(letters[start:end]) == context[start:end]
    ]


@cache
def _unaccented(character: str) -> str:
    parts = unicodedata.normalize("NFD", character)
    return unicodedata.normalize(
        "NFC", "".join(c for c in parts if unicodedata.category(c) != "Mn")
    )


def _loose_pattern(text: str) -> str:
    return " +".join("".join(map(_lookalike_pattern, word)) for word in text.split())


def _lookalike_pattern(character: str) -> str:
    group = next((group for group in _LOOKALIKES if character in group), None)
    return f"[{re.escape(group)}]" if group else re.escape(character)


def _tokenized_pattern(text: str) -> str:
    """Match with or without a space wherever a tokenizer may add one, in answer or context."""
    plain = _TOKEN_MARK.sub(lambda mark: _TOKEN_MARKS[mark[0].lower()], html.unescape(text))
    if plain.startswith(("▁", "Ġ")) or " ▁" in plain:
        plain = re.sub("[▁Ġ]", " ", plain.replace(" ", ""))
    plain = _JOINED_WORDS.sub(" ", plain)
    plain = " ".join(_SPLIT_WORD.sub("", plain).split()) or text
    pattern = _lookalike_pattern(plain[0])
    for match in re.finditer(r"(?<=(\S))( ?)(\S)", plain):
        before, space, after = match.groups()
        is_one_word = cuts_word(before + after, 1) and before.isdigit() == after.isdigit()
        gap = "[ _]" if space and "_" not in (before, after) else " "
        if not is_one_word or re.match(r"n['’]t\b", plain[match.start(3) : match.end() + 3]):
            pattern += f"{gap}*"
        elif space:
            pattern += f"{gap}+"
        pattern += _lookalike_pattern(after)
    return pattern


def cuts_word(context: str, offset: int) -> bool:
    """Whether `offset` falls inside a word or number.

    Only cased letters and digits count, so scripts without spaces may be cut anywhere.
    """
    pair = context[offset - 1 : offset + 1] if offset else ""
    return len(pair) == 2 and all(c.isdigit() or c.lower() != c.upper() for c in pair)


def _first_spans(text: str, context: str) -> Iterator[tuple[int, int]]:
    """Occurrences up to the first whole-word one. Skips mid-word starts, like "no" in "known"."""
    start = context.find(text)
    while start >= 0:
        end = start + len(text)
        pair = context[max(0, start - 1) : start + 1] if start else ""
        if not (pair.isascii() and pair.isalnum()):
            yield start, end
        start = -1 if _is_whole_words(context, start, end) else context.find(text, end)


def _is_whole_words(context: str, start: int, end: int) -> bool:
    return not (context[max(0, start - 1) : start].isalnum() or context[end : end + 1].isalnum())
