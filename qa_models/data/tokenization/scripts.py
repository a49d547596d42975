"""Detect scripts that have no spaces between words, such as Chinese, Japanese and Thai."""

from collections import Counter

import regex

# Each is the inside of a character class.
HAN = r"\p{Han}\p{Bopomofo}〆"
HIRAGANA = r"\p{Hiragana}"
KATAKANA = r"\p{Katakana}ーｰﾞﾟ"  # Unicode files the length and voicing marks under no script
# Korean has spaces, but particles are attached to the word before them.
HANGUL = r"\p{Hangul}"
THAI_LIKE = (
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Tai_Tham}\p{Tai_Le}\p{New_Tai_Lue}"
    r"\p{Tai_Viet}\p{Ahom}\p{Javanese}\p{Balinese}\p{Buginese}\p{Yi}"
)
UNSPACED = HAN + HIRAGANA + KATAKANA + HANGUL + THAI_LIKE

SPACED = ""  # stands for every other script

# Names are borrowed across scripts, so a capitalised word counts as this many letters at most.
_MAX_NAME_LETTERS = 2
# Chinese text quotes Japanese and Korean names, but has nearly none of their grammar.
_MIN_GRAMMAR_SHARE = 0.1

_RUN = regex.compile(
    rf"(?P<han>[{HAN}]+)|(?P<hiragana>[{HIRAGANA}]+)|(?P<katakana>[{KATAKANA}]+)"
    rf"|(?P<hangul>[{HANGUL}]+)|(?P<thai>[{THAI_LIKE}]+)|(?P<word>[\p{{L}}--[{UNSPACED}]]+)",
    regex.VERSION1,
)
_UNSPACED = regex.compile(f"[{UNSPACED}]")


def has_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_UNSPACED.search(text))


def script_shares(text: str) -> dict[str, float]:
    """The share of a text's letters that is `SPACED`, "zh", "ja", "ko" or "th".

    "th" stands for all of `THAI_LIKE`. A tie for the largest share goes to the first key, which is
    `SPACED`. A text without letters has no shares.
    """
    letters = Counter[str | None]()
    for run in _RUN.finditer(text):
        if run.lastgroup == "word" and has_unspaced(text[max(0, run.start() - 1) : run.end() + 1]):
            continue  # a borrowed term, such as "Python은"
        size = len(run[0])
        letters[run.lastgroup] += min(size, _MAX_NAME_LETTERS) if run[0][0].isupper() else size
    han, kana, hangul = letters["han"], letters["hiragana"] + letters["katakana"], letters["hangul"]
    counts = {SPACED: letters["word"], "zh": 0, "ja": kana, "ko": hangul, "th": letters["thai"]}
    # Japanese and Korean use Han characters too.
    if hangul > max(kana, _MIN_GRAMMAR_SHARE * han):
        counts["ko"] += han
    elif letters["hiragana"] > _MIN_GRAMMAR_SHARE * han or kana > han:
        counts["ja"] += han
    else:
        counts["zh"] += han
    return {script: count / letters.total() for script, count in counts.items() if count}
