"""Choose each question's scoring language, and warn when an English-only model gets other text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import regex

from qa_models.data.examples.questions import Question
from qa_models.data.tokenization.scripts import SPACED, UNSPACED, has_unspaced, script_shares
from qa_models.scoring.rules import RULES

LANGUAGES = [code for code in RULES if code]
# Other names for each language: in English, in the language itself, and other codes.
_ALIASES = {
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
    "th": "thai tha mkqa ไทย lo lao km khmer my burmese myanmar bo tibetan",
    "squad": "",
}
MULTILINGUAL_MODEL = "deepset/xlm-roberta-base-squad2"
_ENGLISH_MODEL = re.compile(
    r"(distilbert|google-bert)/(distil)?bert-(base|large)-(un)?cased.*"
    r"|(FacebookAI|deepset)/((tiny)?roberta|minilm)-.*"
)
# Words that are frequent in English and are not words in related languages.
_ENGLISH_WORDS = re.compile(
    r"the|and|of|that|with|from|this|are|which|what|who|when|where|why|how|does|did|has|have|it"
)
_MIN_ENGLISH_SHARE = 0.04
# Mixed data is not English if more of its questions are foreign, judged one by one.
_MAX_FOREIGN_SHARE, _MIN_WORDS_TO_JUDGE = 0.2, 30
_MIN_SCRIPT_SHARE = 0.25  # of a text's letters. Less than this is a quoted name or term
_SAMPLED_QUESTIONS = 200  # questions


def language_code(language: str) -> str:
    """The key in RULES for a name such as `zh-CN` or `Chinese`. Raises ValueError if unknown."""
    code = language.strip().lower().replace("_", "-")
    for name in (code, re.split(r"[-. ]", code)[0]):
        for key in LANGUAGES:
            if name == key or name in _ALIASES[key].split():
                return key
    raise ValueError(
        f"has no published rules for {language!r}, only for {', '.join(LANGUAGES)}. Leave it out "
        "to let the text's script choose: SQuAD's rules suit any language with spaces between its "
        "words. Reading and training need no language"
    )


def with_languages(questions: list[Question], language: str | None = None) -> list[Question]:
    """Set the language of one source's questions: `language`, or else detected by script.

    The answers play no part, so a year in a Korean text is scored as Korean.
    """
    if language:
        return [replace(question, language=language) for question in questions]
    texts = {text for question in questions for text in (question.question, question.context)}
    if not any(map(has_unspaced, texts)):
        return questions
    shares = cache(script_shares)

    def main_script(text: str) -> str | None:
        return max(shares(text), key=shares(text).__getitem__, default=None)

    def has(text: str, script: str | None) -> bool:
        return script is not None and shares(text).get(script, 0) >= _MIN_SCRIPT_SHARE

    def own_script(question: Question) -> str | None:
        """The context's script, as the answer is in it. In a mixed context, the question's."""
        if not has_unspaced(question.context) and any(map(str.isalpha, question.context)):
            return SPACED
        question_script, context_script = (
            main_script(question.question),
            main_script(question.context),
        )
        return (
            question_script
            if context_script is None or has(question.context, question_script)
            else context_script
        )

    def fits_source(question: Question, usual: str) -> bool:
        """Whether it has enough of the source's usual script, even if foreign terms dominate."""
        if usual == SPACED:
            return has(question.question, usual) and main_script(question.context) == SPACED
        return has(question.question, usual) or has(question.context, usual)

    own = [own_script(question) for question in questions]
    usual = _most_common([script for script in own if script is not None])
    chosen = (
        usual if script in (None, usual) or fits_source(question, usual) else script
        for question, script in zip(questions, own, strict=True)
    )
    return [replace(q, language=s) if s else q for q, s in zip(questions, chosen, strict=True)]


def _most_common(languages: list[str]) -> str:
    counts = Counter(languages)
    return max(sorted(counts), key=counts.__getitem__, default=SPACED)


def model_notes(questions: Sequence[Question], models: Sequence[str]) -> list[str]:
    """A note for each model that is known to read only English, if the questions are not."""
    english = [name for name in models if _ENGLISH_MODEL.fullmatch(name)]
    if not english or MULTILINGUAL_MODEL in models or is_english(questions):
        return []
    return [
        f"the text does not seem to be English, and {name} knows only English. "
        f"{MULTILINGUAL_MODEL} answers in about 100 languages: name it as model.encoder, or as "
        f"hf://{MULTILINGUAL_MODEL} for `predict`."
        for name in english
    ]


def known_language(questions: Sequence[Question]) -> str | None:
    """The ISO 639-1 code of the usual language, if it was named or can be told from the text."""
    if is_english(questions):
        return "en"
    code = _most_common([question.language for question in questions]).partition("-")[0]
    return code if len(code) == 2 and code != "th" else None  # Thai's rules serve other scripts too


def is_english(questions: Sequence[Question]) -> bool:
    sample = questions[:: max(1, len(questions) // _SAMPLED_QUESTIONS)]
    if (language := _most_common([q.language for q in sample])) not in (SPACED, "squad"):
        return language == "en"
    texts = [f"{q.question:.500} {q.context:.500}".lower() for q in sample]
    words = [regex.findall(rf"[{UNSPACED}]|\p{{L}}+", text) for text in texts]
    foreign = sum(not _seems_english(each) for each in words if len(each) >= _MIN_WORDS_TO_JUDGE)
    return foreign <= _MAX_FOREIGN_SHARE * len(sample) and _seems_english([*chain(*words)])


def _seems_english(words: list[str]) -> bool:
    common = sum(bool(_ENGLISH_WORDS.fullmatch(word)) for word in words)
    return common >= _MIN_ENGLISH_SHARE * len(words)
