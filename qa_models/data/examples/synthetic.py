"""Synthetic questions about invented towns, for the demo and tests. Scores on them mean little."""

import random
import re
from itertools import product

from qa_models.data.examples.questions import Answer, Question
from qa_models.errors import InputError

PREFIX = "synthetic:"
_DEFAULT_QUESTIONS = 3000
_SYLLABLES = ["ba", "del", "fen", "gor", "hal", "ka", "lin", "mar", "no", "os", "ri", "tor", "vik"]
_PLACES = ["bridge", "mill", "library", "harbour", "tower", "school", "market", "theatre"]
_MATERIALS = ["red brick", "oak", "granite", "cast iron", "white limestone", "glass"]
# The kind of answer, the ways to state the fact, and the ways to ask for it.
_FACTS = [
    (
        "year",
        ["The {place} opened in {}.", "In {} the {place} opened its doors."],
        ["When did the {place} open?", "In what year did the {place} open?"],
    ),
    (
        "person",
        ["The {place} was designed by {}.", "{} designed the {place}."],
        ["Who designed the {place}?", "Who was the designer of the {place}?"],
    ),
    (
        "person",
        ["The {place} is run by {}.", "Today {} runs the {place}."],
        ["Who runs the {place}?", "Who is in charge of the {place}?"],
    ),
    (
        "material",
        ["The {place} is built of {}.", "Masons chose {} for the {place}."],
        ["What is the {place} built of?", "What material went into the {place}?"],
    ),
    (
        "count",
        ["The {place} employs {} people.", "Some {} people work at the {place}."],
        ["How many people work at the {place}?", "How many does the {place} employ?"],
    ),
]
# Two invented words for each of many places, the commonest first.
_WORDS = ["".join(pair) for pair in product(_SYLLABLES[:8], repeat=2)]
_SYNONYMS = [(f"{a}house", f"{b}hall") for a, b in zip(_WORDS, reversed(_WORDS), strict=True)]


def read(source: str) -> list[Question]:
    """Generate `synthetic:NAME`, or with `:COUNT` after it. Each name gives its own questions.

    With `:COUNT:hard`, they take more than matching the question's words.
    """
    match = re.fullmatch(rf"{PREFIX}(\w+)(?::([1-9]\d{{0,5}})(:hard)?)?", source)
    if not match:
        raise InputError(f"{source}: expected synthetic:NAME or synthetic:NAME:COUNT[:hard].")
    article = _hard_article if match[3] else _article
    count = int(match[2] or _DEFAULT_QUESTIONS)
    rng = random.Random(match[1])
    questions: list[Question] = []
    while len(questions) < count:
        questions += article(rng, f"synthetic-{match[1]}-{len(questions)}")
    return questions[:count]


def _article(rng: random.Random, name: str) -> list[Question]:
    town = _word(rng)
    facts = [(place, fact) for place in rng.sample(_PLACES, 3) for fact in _FACTS]
    context, asked = f"{town} is a small town.", []
    for place, (kind, statements, wordings) in rng.sample(facts, rng.randint(4, 8)):
        value = _value(rng, kind)
        before, after = rng.choice(statements).replace("{place}", place).split("{}")
        context += f" {before}"
        asked.append((rng.choice(wordings).format(place=place), Answer(value, len(context))))
        context += value + after
    return _questions(asked, context, town, name)


def _questions(
    asked: list[tuple[str, Answer]], context: str, town: str, name: str
) -> list[Question]:
    return [
        Question(f"{name}-{number}", text, context, (answer,), f"{town} ({name})")
        for number, (text, answer) in enumerate(asked)
    ]


def _hard_article(rng: random.Random, name: str) -> list[Question]:
    """Half the questions call a place by a synonym, which a model must learn. Some are rare."""
    town, places = _word(rng), dict[str, str]()
    while len(places) < 3:
        places.update(rng.choices(_SYNONYMS, [1 / rank for rank in range(1, len(_SYNONYMS) + 1)]))
    facts = []
    for fact in rng.sample(_FACTS, 2):
        values = _distinct_values(rng, fact[0], len(places))
        facts += [(place, value, fact) for place, value in zip(places, values, strict=True)]
    context, asked = f"{town} is a small town.", []
    for place, value, (_, statements, wordings) in rng.sample(facts, len(facts)):
        before, after = rng.choice(statements).replace("{place}", place).split("{}")
        context += f" {before}"
        text = rng.choice(wordings).format(place=rng.choice([place, places[place]]))
        asked.append((text, Answer(value, len(context))))
        context += value + after
    return _questions(rng.sample(asked, 3), context, town, name)


def _distinct_values(rng: random.Random, kind: str, count: int) -> list[str]:
    found: dict[str, None] = {}
    while len(found) < count:
        found[_value(rng, kind)] = None
    return list(found)


def _value(rng: random.Random, kind: str) -> str:
    if kind == "person":
        return f"{_word(rng)} {_word(rng)}"
    if kind == "material":
        return rng.choice(_MATERIALS)
    return str(rng.randint(1700, 2020) if kind == "year" else rng.randint(3, 400))


def _word(rng: random.Random) -> str:
    return "".join(rng.choices(_SYLLABLES, k=rng.randint(2, 3))).capitalize()
