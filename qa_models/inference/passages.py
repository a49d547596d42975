"""Answer one question from several passages, and rank the answers across them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qa_models.data.examples.questions import Question, one_question
from qa_models.errors import InputError
from qa_models.inference.answers import Prediction, distinct


@dataclass(frozen=True)
class PassageAnswer(Prediction):
    """A prediction from one of several passages. `probability` is normalised over all of them."""

    passage: int  # which of them, counted from 0
    context: str  # that passage


def passage_questions(question: str, passages: Any) -> dict[int, Question]:
    """A `Question` for each passage, by its index. Blank passages are left out."""
    is_table = isinstance(passages, Mapping) or hasattr(passages, "columns")
    if is_table or isinstance(passages, bytes) or not isinstance(passages, Iterable):
        raise InputError(f"the context must be text or a list of texts, not {passages!r:.40}.")
    one_question(question, "A passage.")  # so that no passage is blamed for the question
    questions = {}
    for number, passage in enumerate(passages):
        if isinstance(passage, str) and not passage.strip():
            continue
        try:
            questions[number] = one_question(question, passage)
        except InputError as error:
            raise InputError(f"passage {number}: {error}") from None
    if not questions:
        raise InputError("the list of passages is empty, or all are blank.")
    return questions


def ranked_across(
    questions: Mapping[int, Question], found: Sequence[list[Prediction]], top_k: int | None
) -> list[PassageAnswer]:
    """Rank by raw score. Within one passage, even the best of its bad spans is probable."""
    # The log of what each passage's probabilities were divided by, and then of their sum.
    log_normaliser = np.logaddexp.reduce(
        [best.score - np.log(best.probability) for best, *_ in found]
    )
    answers = [
        PassageAnswer(
            **vars(replace(each, probability=float(np.exp(each.score - log_normaliser)))),
            passage=number,
            context=questions[number].context,
        )
        for number, ranked in zip(questions, found, strict=True)
        for each in ranked
    ]
    answers.sort(key=lambda each: -each.score)
    return distinct(answers, top_k) if top_k else answers
