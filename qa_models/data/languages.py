"""Naming the data's language, and warning where the scores or a model do not suit it."""

import re
from collections.abc import Sequence

import regex

from qa_models.data.questions import Question
from qa_models.data.words import UNSPACED
from qa_models.score_rules import RULES

LANGUAGES = [code for code in RULES if code]
# What else people call them: in English, in the language itself, and by other codes.
_NAMES = {
    "en": "english eng",
    "ar": "arabic ara العربية",
    "de": "german deutsch deu ger",
    "es": "spanish español espanol spa",
    "hi": "hindi hin हिन्दी हिंदी",
    "vi": "vietnamese vie",
    "zh": "chinese mandarin zho chi cmn cn 中文",
    "zh-cmrc": "cmrc cmrc2018",
    "ja": "japanese jpn jp jsquad 日本語",
    "ko": "korean kor korquad 한국어",
}
MULTILINGUAL_MODEL = "deepset/xlm-roberta-base-squad2"
_ENGLISH_MODEL = re.compile(
    r"(distilbert|google-bert)/(distil)?bert-(base|large)-(un)?cased.*"
    r"|(FacebookAI|deepset)/(tiny)?roberta-.*"
)
# Frequent in any English text, and not words of its neighbours.
_ENGLISH_WORDS = re.compile(
    r"the|and|of|that|with|from|this|are|which|what|who|when|where|why|how|does|did|has|have|it"
)
_LEAST_ENGLISH_SHARE = 0.04
_LEAST_UNSPACED_SHARE = 0.1
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_LOOKED_AT = 200  # questions


def checked(language: str) -> str:
    """The key of a language's rules, also for `zh-CN` or `Chinese`. Else raises ValueError."""
    code = language.strip().lower().replace("_", "-")
    for name in (code, re.split(r"[-. ]", code)[0]):
        for key in LANGUAGES:
            if name == key or name in _NAMES[key].split():
                return key
    raise ValueError(
        f"has no published rules for {language!r}, only for {', '.join(LANGUAGES)}. Leave it out "
        "to score by SQuAD's rules, which suit any language with spaces between its words. For one "
        "without, such as Thai, ja counts characters. Reading and training need no language"
    )


def spacing_notes(questions: Sequence[Question]) -> list[str]:
    """A note if F1 would count the words of answers that are written without spaces."""
    texts = [q.answers[0].text for q in questions if q.answers and not q.language]
    count = sum(bool(_UNSPACED.search(text)) for text in texts)
    if count <= _LEAST_UNSPACED_SHARE * len(texts):
        return []
    return [
        f"{count:,} of {len(texts):,} answers are in a script without spaces, and SQuAD's F1 "
        "counts words between spaces, so it reads low. Name the language, with --language or "
        "data.language: zh or ja. The rules for ja count characters in any script."
    ]


def model_notes(questions: Sequence[Question], models: Sequence[str]) -> list[str]:
    """A note for each model that is known to read only English, if the questions are not."""
    english = [name for name in models if _ENGLISH_MODEL.fullmatch(name)]
    if not english or _is_english(questions):
        return []
    return [
        f"the text does not seem to be English, and {name} knows only English. "
        f"{MULTILINGUAL_MODEL} answers in about 100 languages: name it as model.encoder, or as "
        f"hf://{MULTILINGUAL_MODEL} for `predict`."
        for name in english
    ]


def _is_english(questions: Sequence[Question]) -> bool:
    if questions[0].language:
        return questions[0].language == "en"
    sample = questions[:: max(1, len(questions) // _LOOKED_AT)]
    text = " ".join(f"{q.question:.500} {q.context:.500}" for q in sample)
    words = regex.findall(rf"[{UNSPACED}]|\p{{L}}+", text.lower())
    common = sum(bool(_ENGLISH_WORDS.fullmatch(word)) for word in words)
    return common >= _LEAST_ENGLISH_SHARE * len(words)
