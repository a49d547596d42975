"""Scoring predictions as the official scripts do."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cluster.logs import notes_to
from qa_models.data.examples.questions import Question
from qa_models.data.formats import in_memory
from qa_models.data.formats.predictions import checked_predictions, predictions_in, read_predictions
from qa_models.dataset.sources import scorable
from qa_models.errors import InputError
from qa_models.inference.model import Model
from qa_models.scoring.metrics import Scores, score
from qa_models.scoring.scoring_set import left_out_sentences, scoring_set
from qa_models.scoring.seen import Seen
from qatune.io.batch.runner import new_job
from qatune.io.data_source import Data, data_name, read_data
from qatune.io.outputs.inputs import data_folder_of, local_paths

_MAX_UNMATCHED_SHARE = 0.01  # of ids; above it, the two files may not belong together
# How SQL, R, pandas, Python and Excel write a missing value as text.
_NULL = re.compile(r"null|NULL|\\N|NA|<NA>|nan|NaN|None|#N/A")


def evaluate(
    data: Data,
    predictions: str | Path | Mapping[str, Any] | in_memory.Rows | Model,
    first_answer_only: bool = False,
    *,
    columns: Mapping[str, str] | None = None,
    language: str | None = None,
) -> Scores:
    """EM and F1 from 0 to 100, by the rules of `language`, or else of the text's script.

    `predictions` is `{id: answer}`, a file that `predict` or transformers wrote, such a table in
    memory, or a loaded model, which then answers. `data` is whatever `predict` takes.

    Questions whose answers are withheld are left out, and so are those that trained or chose a
    loaded model. It is an error if none remain.
    """
    parsed = read_data(data, "test", columns, language)
    if first_answer_only:
        cut = [replace(question, answers=question.answers[:1]) for question in parsed.questions]
        parsed = replace(parsed, questions=cut)
    questions, notes = scorable(parsed, data_name(data), {})
    name = str(predictions) if isinstance(predictions, str | os.PathLike) else "predictions"
    seen, answers = Seen(), dict[str, str]()
    if isinstance(predictions, Model):
        seen = predictions.provenance.seen([data_name(data)])
    elif isinstance(predictions, Mapping):
        answers = checked_predictions(predictions, name)
    elif hasattr(predictions, "to_dict") and hasattr(predictions, "dtype"):  # a Series, by id
        answers = checked_predictions(predictions.to_dict(), name)
    elif isinstance(predictions, str | os.PathLike):
        path = Path(predictions).expanduser()
        answers = read_predictions(path)
        if folder := data_folder_of(path, local_paths([data])):
            raise InputError(
                f"{name}: is part of the data in {folder}, so its answers would count as right. "
                "Move it out of that folder."
            )
    else:
        answers = predictions_in(list(in_memory.records(predictions, name)), name)
    kept = scoring_set(questions, seen, parsed.marks_impossible, answers)
    reasons = [f"{data_name(data)}: {line}" for line in left_out_sentences(kept.counts(), "test")]
    if not (questions := kept.questions):
        raise InputError(reasons[0])
    notes += [*seen.notes, *reasons]
    if isinstance(predictions, Model):
        answers = _answers_of(predictions, questions, data_name(data), notes)
    unscored = {q.id for q in parsed.questions} - {q.id for q in questions}
    answers = {key: answer for key, answer in answers.items() if key not in unscored}
    answers |= {q.id: "" for q in questions if _is_null(answers.get(q.id, ""), q)}
    notes += [f"{name}: {note}" for note in _mismatches(questions, answers)]
    return replace(score(questions, answers), notes=notes, left_out=kept.left_out)


def _answers_of(
    model: Model, questions: list[Question], place: str, notes: list[str]
) -> dict[str, str]:
    with notes_to(notes.append, exclusive=True), new_job(model, None) as job:
        for question in questions:
            job.questions.add(question)
        job.answer(place)
        return {question.id: found[0].answer for question, found in job}


def _is_null(prediction: str, question: Question) -> bool:
    """Whether it is a missing value written as text, and not a word of the context or a label."""
    if not _NULL.fullmatch(prediction):
        return False
    texts = (question.context, *(answer.text for answer in question.answers))
    word = re.compile(rf"(?<![a-z]){re.escape(prediction)}(?![a-z])", re.IGNORECASE)
    return not any(map(word.search, texts))


def _mismatches(questions: list[Question], answers: dict[str, str]) -> list[str]:
    """Warnings about questions without a prediction, and predictions without a question."""
    ids = dict.fromkeys(question.id for question in questions)
    missing = [key for key in ids if key not in answers]
    unknown = [key for key in answers if key not in ids]
    notes = []
    if len(missing) > _MAX_UNMATCHED_SHARE * len(ids):
        notes.append(
            f"{len(missing):,} of {len(ids):,} questions have no prediction and score 0, such as "
            f"id {missing[0]!r}. The scores read low."
        )
    if len(unknown) > _MAX_UNMATCHED_SHARE * len(answers):
        notes.append(
            f"{len(unknown):,} of {len(answers):,} predictions have no question, such as id "
            f"{unknown[0]!r}. Were they made for this data?"
        )
    return notes
