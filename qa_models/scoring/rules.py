"""Answer normalisation, exact match and F1, as each benchmark's official script defines them."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial

_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_CHINESE_CHARACTER = re.compile(r"([\u4e00-\u9fa5])")  # the range that MLQA and CMRC use
_ARTICLES = {
    "en": re.compile(r"\b(?:a|an|the)\b"),
    "de": re.compile(r"\b(?:ein(?:e[nmsr]?)?|der|die|das|den|dem|des)\b"),
    "es": re.compile(r"\b(?:un|una|unos|unas|el|la|los|las)\b"),
    "vi": re.compile(r"\b(?:của|là|cái|chiếc|những)\b"),
    "ar": re.compile("ال"),  # the script drops these letters inside a word too
}
_KORQUAD_BRACKETS = re.compile("['\"《》<>〈〉()‘’]")
_CMRC_PUNCTUATION = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")


def _bag_overlap(first: Sequence[str], second: Sequence[str]) -> int:
    return (Counter(first) & Counter(second)).total()


def _longest_common_run(first: Sequence[str], second: Sequence[str]) -> int:
    return SequenceMatcher(None, first, second, autojunk=False).find_longest_match().size


@dataclass(frozen=True)
class Rules:
    """One benchmark's scoring rules."""

    name: str  # shown with every score
    normalised: Callable[[str], str]  # exact match compares these
    units: Callable[[str], Sequence[str]] = str.split  # F1 counts these, in a normalised text
    overlap: Callable[[Sequence[str], Sequence[str]], int] = _bag_overlap

    def compare(self, prediction: str, gold: str) -> tuple[float, float]:
        """Exact match and F1, from 0 to 1."""
        texts = self.normalised(prediction), self.normalised(gold)
        first, second = map(self.units, texts)
        overlap = self.overlap(first, second)
        f1 = 2 * overlap / (len(first) + len(second)) if overlap else 0.0
        return float(texts[0] == texts[1]), f1


def _squad(text: str) -> str:
    return " ".join(_ARTICLES["en"].sub(" ", text.lower().translate(_ASCII_PUNCTUATION)).split())


def _mlqa(language: str, text: str) -> str:
    text = text.lower().translate(_ASCII_PUNCTUATION)
    text = "".join(c for c in text if not unicodedata.category(c).startswith("P"))
    if language in _ARTICLES:
        text = _ARTICLES[language].sub(" ", text)
    if language == "zh":
        text = _CHINESE_CHARACTER.sub(r" \1 ", text)
    return " ".join(text.split())


def _jsquad(text: str) -> str:
    return " ".join(text.lower().rstrip("。").split())


def _korquad(text: str) -> str:
    return " ".join(_KORQUAD_BRACKETS.sub(" ", text).lower().translate(_ASCII_PUNCTUATION).split())


def _without_spaces(text: str) -> str:
    return text.replace(" ", "")


def _mkqa(text: str) -> str:
    return "".join(text.lower().translate(_ASCII_PUNCTUATION).split())


def _cmrc(text: str) -> str:
    return text.lower().strip().translate(_CMRC_PUNCTUATION)


def _cmrc_units(text: str) -> list[str]:
    """Chinese characters, and NLTK's words between them."""
    from nltk.tokenize import word_tokenize

    units = []
    for number, piece in enumerate(_CHINESE_CHARACTER.split(text)):
        if number % 2:
            units.append(piece)
        elif piece:
            # The script first splits sentences, with a model that NLTK would have to download.
            units += word_tokenize(piece, preserve_line=True)
    return units


_SQUAD = Rules("SQuAD", _squad)
# By language. "" is for text with spaces whose language is not named.
RULES = {
    "": _SQUAD,
    **{
        code: Rules(f"MLQA ({code})", partial(_mlqa, code))
        for code in ("en", "ar", "de", "es", "hi", "vi", "zh")
    },
    "zh-cmrc": Rules("CMRC 2018 (zh-cmrc)", _cmrc, _cmrc_units, _longest_common_run),
    "ja": Rules("JSQuAD (ja)", _jsquad, list),
    "ko": Rules("KorQuAD (ko)", _korquad, _without_spaces),
    "th": Rules("MKQA (th)", _mkqa, list),
    "squad": _SQUAD,
}


def rule_name(languages: Iterable[str]) -> str:
    """The name of the rules that score questions in these languages: "SQuAD and KorQuAD (ko)"."""
    used = set(languages)
    *others, last = dict.fromkeys(rules.name for code, rules in RULES.items() if code in used)
    return f"{', '.join(others)} and {last}" if others else last
