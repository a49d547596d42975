"""Scoring predictions as SQuAD's official script does."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from qa_models.data.files import read_json
from qa_models.data.sources import read_scorable
from qa_models.errors import InputError
from qa_models.metrics import Scores, score


def evaluate(
    data: str | Path, predictions: str | Path | Mapping[str, str], first_answer_only: bool = False
) -> Scores:
    """EM and F1 from 0 to 100. `predictions` is `{id: answer}`, or a JSON file that holds it."""
    questions, _ = read_scorable(str(data))
    name, answers = "predictions", predictions
    if not isinstance(predictions, Mapping):
        name, answers = str(predictions), read_json(Path(predictions).expanduser())
    if not isinstance(answers, Mapping):
        raise InputError(f'{name}: expected an object of the form {{"id": "answer"}}.')
    for key, answer in answers.items():
        if not isinstance(answer, str):
            raise InputError(f"{name}: the answer for {key!r} must be text, not {answer!r:.40}.")
    if first_answer_only:
        questions = [replace(question, answers=question.answers[:1]) for question in questions]
    return score(questions, answers)
