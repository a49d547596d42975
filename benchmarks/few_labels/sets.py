"""Read the public data sets, and split each into labels and test questions on other documents."""

import csv
import random
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from qa_models.data.examples.questions import Answer, Question
from qa_models.data.files.local import read_json
from qa_models.dataset.sources import read_questions

LABELS, TEST_QUESTIONS = 400, 600
_NO_ANSWER = "ANSWERNOTFOUND"


def policyqa(paths: list[Path]) -> list[Question]:
    return [question for path in paths for question in read_questions(str(path))]


def subjqa(paths: list[Path]) -> list[Question]:
    """The questions that a labeller could answer. A document is a product, with its reviews."""
    answers = defaultdict(list)
    for path in paths:
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                review = row["review"].removesuffix(_NO_ANSWER).rstrip()
                text, start = (
                    row["human_ans_spans"],
                    int(row["human_ans_indices"][1:].split(",")[0]),
                )
                text = text.removesuffix(_NO_ANSWER).rstrip()
                start = start if review.startswith(text, start) else review.find(text)
                if text and start >= 0:
                    answers[row["question"], review, row["item_id"]] += [Answer(text, start)]
    return [
        Question(str(number), question, review, tuple(dict.fromkeys(found)), product)
        for number, ((question, review, product), found) in enumerate(answers.items())
    ]


def sleepqa(paths: list[Path]) -> list[Question]:
    """From its `oracle` files, which give each question the passage that it was written for."""
    questions = []
    for row in (row for path in paths for row in read_json(path)):
        (passage,) = row["ctxs"]
        context = passage["text"]
        answers = tuple(Answer(text, context.index(text)) for text in row["answers"])
        questions.append(
            Question(str(len(questions)), row["question"], context, answers, passage["title"])
        )
    return questions


READERS = {"policyqa": policyqa, "subjqa": subjqa, "sleepqa": sleepqa}


def split(questions: list[Question], seed: int) -> tuple[list[Question], list[Question]]:
    """The labels and the test questions. Each has whole contexts, from documents of its own."""
    rng, sides = random.Random(seed), (list[Question](), list[Question]())
    room = len(questions) * LABELS // (LABELS + TEST_QUESTIONS)
    for document in _shuffled_groups(questions, lambda question: question.title, rng):
        sides[len(sides[0]) + len(document) > room].extend(document)
    labels, test = (
        [q for group in _shuffled_groups(side, lambda q: q.context, rng) for q in group]
        for side in sides
    )
    if len(labels) < LABELS or len(test) < TEST_QUESTIONS:
        raise ValueError(f"{len(labels)} labels and {len(test)} test questions are too few")
    return labels[:LABELS], test[:TEST_QUESTIONS]


def _shuffled_groups(
    questions: Iterable[Question], key: Callable[[Question], str], rng: random.Random
) -> list[list[Question]]:
    groups = defaultdict(list)
    for question in questions:
        groups[key(question)].append(question)
    return rng.sample(list(groups.values()), len(groups))
