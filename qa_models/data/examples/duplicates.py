"""Duplicate and near-duplicate detection for contexts, by word shingles."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np
import regex

SHINGLE_WORDS = 3
# A text is a near-copy of a longer one if this share of its words lies in shingles that both have.
MIN_COVERAGE = 0.6
MAX_CANDIDATES = 4  # comparisons for each text, which keeps the time near-linear

# Spaces, punctuation, loose accents such as ` and invisible characters.
_IGNORED = regex.compile(r"[\s\p{P}\p{Sk}\p{Cf}]+")
_IGNORED_ASCII = bytes(code for code in range(128) if _IGNORED.match(chr(code)))
_IDEOGRAPH = r"\p{Han}\p{Hiragana}\p{Katakana}"
_UNSPACED_LETTER = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED = regex.compile(rf"[{_IDEOGRAPH}{_UNSPACED_LETTER}]")
# Without spaces, a word is one ideograph, or the letters up to the next vowel or tone mark.
_WORD = regex.compile(
    rf"[{_IDEOGRAPH}]|[[{_UNSPACED_LETTER}]--\p{{M}}]+\p{{M}}*"
    rf"|[\w--[_{_IDEOGRAPH}{_UNSPACED_LETTER}]]+",
    regex.VERSION1,
)
_SPACED_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_INVISIBLE = regex.compile(r"\p{Cf}+")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def canonical(text: str) -> str:
    """Normalise a text by dropping case, white space, punctuation and Unicode form.

    Model folders store digests of this, so it must never change.
    """
    if text.isascii():
        return text.lower().encode().translate(None, _IGNORED_ASCII).decode()
    return _IGNORED.sub("", _casefold(text))


def plain_words(text: str) -> list[str]:
    """The words in lower case and one Unicode form, without punctuation."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    text = _INVISIBLE.sub("", _casefold(text))
    return (_WORD if _UNSPACED.search(text) else _SPACED_WORD).findall(text)


def near_copy_pairs(texts: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Pairs of indices, enough of them to connect each text with its near-copies."""
    # Longest first: a text is only looked for in those before it.
    order = sorted(range(len(texts)), key=lambda n: (-len(texts[n]), texts[n]))
    word_ids: defaultdict[str, int] = defaultdict(count(1).__next__)
    shingles = [_shingles([word_ids[word] for word in plain_words(texts[n])]) for n in order]
    distinct = [np.unique(each) for each in shingles]
    for shorter, longer in _candidates(distinct):
        if _coverage(shingles[shorter], distinct[longer]) >= MIN_COVERAGE:
            yield order[shorter], order[longer]


def components(size: int, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """For each of `size` items, the lowest index that `pairs` connect it with (union-find)."""
    parents = list(range(size))

    def root(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    for pair in pairs:
        low, high = sorted(map(root, pair))
        parents[high] = low
    return [root(item) for item in range(size)]


def _casefold(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())


def _shingles(word_ids: list[int]) -> np.ndarray:
    """A hash of every run of SHINGLE_WORDS words."""
    ids = np.array(word_ids, np.uint64)
    hashes = np.zeros(max(0, len(ids) - SHINGLE_WORDS + 1), np.uint64)
    for offset in range(SHINGLE_WORDS):
        hashes = (hashes ^ (hashes >> 32) ^ ids[offset : offset + len(hashes)]) * _MULTIPLIER
    return hashes


def _candidates(distinct: list[np.ndarray]) -> Iterable[tuple[int, int]]:
    """For each text, the earlier ones with which it shares the most, and the rarest, shingles.

    A shingle votes for the first text that has it and for the latest so far, and not for all of
    them, so that a phrase which thousands of texts share costs no more than any other.
    """
    sizes = np.array([len(each) for each in distinct])
    hashes = np.concatenate(distinct)
    order = np.argsort(hashes, kind="stable")
    hashes, owners = hashes[order], np.repeat(np.arange(len(sizes)), sizes)[order]
    repeats = np.flatnonzero(hashes[1:] == hashes[:-1]) + 1
    firsts = hashes.searchsorted(hashes[repeats])
    rarity = 1 / (hashes.searchsorted(hashes[repeats], "right") - firsts)
    keys = np.tile(owners[repeats], 2) * len(sizes) + owners[np.concatenate([firsts, repeats - 1])]
    keys, which, votes = np.unique(keys, return_inverse=True, return_counts=True)
    weights = np.bincount(which, np.tile(rarity, 2))
    texts, others = np.divmod(keys, len(sizes))
    # A near-copy shares at least MIN_COVERAGE / SHINGLE_WORDS of its shingles. Require only half of
    # that, since a third text may have taken some of the votes.
    likely = np.flatnonzero(2 * SHINGLE_WORDS * votes >= MIN_COVERAGE * sizes[texts])
    likely = likely[np.lexsort((-weights[likely], texts[likely]))]
    texts, others = texts[likely], others[likely]
    best = np.arange(len(texts)) - texts.searchsorted(texts) < MAX_CANDIDATES
    return zip(texts[best].tolist(), others[best].tolist(), strict=True)


def _coverage(shingles: np.ndarray, other: np.ndarray) -> float:
    """The share of a text's words that lie in a shingle of `other`, which is sorted."""
    shared = other.take(other.searchsorted(shingles), mode="clip") == shingles
    covered = np.convolve(shared, np.ones(SHINGLE_WORDS))
    return np.count_nonzero(covered) / len(covered)
