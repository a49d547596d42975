"""The word tokenizer, and spelling features: stem, shape and character ids."""

import unicodedata

import regex

from qa_models.data.tokenization.scripts import UNSPACED, has_unspaced

# A model is stored with the version of the tokenizer that it was trained with, and keeps it.
VERSION = 2
# By version, the scripts that are read one character at a time.
_BY_CHARACTER = {
    1: r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}",
    2: UNSPACED,
}
VERSIONS = tuple(_BY_CHARACTER)
# Invisible characters inside a word: the zero-width non-joiner and joiner, the word joiner, and the
# soft hyphen.
_JOINERS = "\u200c\u200d\u2060\u00ad"


def _in_word(version: int) -> str:
    return rf"[[\p{{L}}\p{{N}}\p{{M}}{_JOINERS}]--[{_BY_CHARACTER[version]}]]"


# A token is a number, a word, "'s", or else one grapheme cluster, with any combining marks after
# it.
_TOKEN = {
    version: regex.compile(
        rf"(?:\d+(?:[.,]\d+)+|[[\p{{L}}\p{{N}}]--[{scripts}]]{_in_word(version)}*"
        r"|(?<=\w)['’]s\b|(?=\S)\X)[\p{M}\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}]*",
        regex.VERSION1,
    )
    for version, scripts in _BY_CHARACTER.items()
}
# `widen_span` is used for all models, so these patterns do not change with the version.
_REST_OF_WORD = regex.compile(f"{_in_word(1)}*", regex.VERSION1)
_START_OF_WORD = regex.compile(f"{_in_word(1)}*", regex.VERSION1 | regex.REVERSE)
_CHARACTER = regex.compile(r"\X")
# Sentence-ending punctuation of the scripts without spaces, and its ASCII equivalent.
_SENTENCE_ENDS = dict.fromkeys("。｡។။།", ".") | {"？": "?", "！": "!"}
_SUFFIX = regex.compile(r"(?<=...)(?:ations?|ings?|ions?|ies|ied|ers?|ed|es|ly|al|s|e|y)$")

LOWER, CAPITALISED, UPPER, YEAR, NUMBER, MIXED, OTHER = range(7)
SHAPES = 7
CHARACTERS = 512
WORD_CHARACTERS = 16


def tokenize(text: str, version: int = VERSION) -> list[tuple[int, int]]:
    """The start and end offset of each word. Blank text has one empty word, so it can be read."""
    return [match.span() for match in _TOKEN[version].finditer(text)] or [(0, 0)]


def widen_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span whose edge is at a joiner or inside a grapheme cluster."""
    if start == end or (_around(text, start) + _around(text, end)).isascii():
        return start, end
    if set(_around(text, start)) & set(_JOINERS):
        start = _START_OF_WORD.match(text, 0, start).start()
    if set(_around(text, end)) & set(_JOINERS):
        end = _REST_OF_WORD.match(text, end).end()
    for character in _CHARACTER.finditer(text, text.rfind(" ", 0, start) + 1):
        if character.start() < start < character.end():
            start = character.start()
        if character.end() >= end:
            return start, character.end()
    return start, end


def _around(text: str, offset: int) -> str:
    return text[max(0, offset - 1) : offset + 1]


def normalised(word: str) -> str:
    return unicodedata.normalize("NFC", word).replace("’", "'")


def unaccented(word: str) -> str:
    if word.isascii():
        return word
    return "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))


def stem(word: str) -> str:
    """A rough stem, which only has to let "opened" match "opens"."""
    word = unaccented(word.lower())
    return _SUFFIX.sub("", word)[:6] if word.isalpha() else word


def shape(word: str, version: int = VERSION) -> int:
    """The word's shape class, such as CAPITALISED or YEAR."""
    if version > 1 and has_unspaced(word):
        return MIXED  # it has no case, so unlike a lower-case word it may begin a sentence
    if word[:1].isdigit() and word[-1].isdigit():
        return YEAR if len(word) == 4 and word.isdigit() and word[0] in "12" else NUMBER
    if not word.isalpha():
        return MIXED if word.isalnum() else OTHER
    if word[0].isupper():
        return UPPER if len(word) > 1 and word.isupper() else CAPITALISED
    return LOWER


def characters(word: str, version: int = VERSION) -> list[int]:
    """Character ids padded with 0. Latin-1 has an id each, and other scripts share the rest."""
    if version > 1:
        word = _SENTENCE_ENDS.get(word, word)
    ids = [code if code < 256 else 256 + code % 256 for code in map(ord, word[:WORD_CHARACTERS])]
    return ids + [0] * (WORD_CHARACTERS - len(ids))
