"""Scoring predictions as the official scripts do."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cluster.logs import notes_to
from qa_models.data.examples.questions import Question
from qa_models.data.formats import in_memory
from qa_models.data.formats.predictions import checked_predictions, predictions_in, read_predictions
from qa_models.dataset.sources import scorable
from qa_models.errors import InputError
from qa_models.inference.model import Model
from qa_models.scoring.metrics import no_answer_scores, score
from qa_models.scoring.scoring_set import left_out_sentences, scoring_set
from qa_models.scoring.seen import Seen
from qatune.api.comparison import compared
from qatune.api.load_model import is_on_hub, load_model
from qatune.io.batch.runner import new_job
from qatune.io.data_source import Data, data_name, read_data
from qatune.io.outputs.inputs import data_folder_of, local_paths

_MAX_UNMATCHED_SHARE = 0.01  # of ids; above it, the two files may not belong together
# How SQL, R, pandas, Python and Excel write a missing value as text.
_NULL = re.compile(r"null|NULL|\\N|NA|<NA>|nan|NaN|None|#N/A")


Predictions = str | Path | Mapping[str, Any] | in_memory.Rows | Model


def evaluate(
    data: Data,
    predictions: Predictions,
    first_answer_only: bool = False,
    *,
    against: Predictions | None = None,
    columns: Mapping[str, str] | None = None,
    language: str | None = None,
    trust_code: bool = False,
    device: str = "auto",
) -> Any:
    """EM and F1 from 0 to 100, by the rules of `language`, or else of the text's script.

    `predictions` is `{id: answer}`, a file that `predict` or transformers wrote, such a table in
    memory, or a model, which then answers. `data` is whatever `predict` takes. With `against`,
    which is another of those, the two are compared question by question, and the result is a
    `Comparison` in place of `Scores`.

    Questions whose answers are withheld are left out, and so are those that trained or chose a
    model. It is an error if none remain.
    """
    parsed, place = read_data(data, "test", columns, language), data_name(data)
    if first_answer_only:
        cut = [replace(question, answers=question.answers[:1]) for question in parsed.questions]
        parsed = replace(parsed, questions=cut)
    labelled, notes = scorable(parsed, place, {})
    given = [predictions] if against is None else [predictions, against]
    names = [str(each) if isinstance(each, str | os.PathLike) else "predictions" for each in given]
    load = partial(load_model, trust_code=trust_code, device=device)
    sides = [_opened(each, name, data, load) for each, name in zip(given, names, strict=True)]
    seen, written = Seen(), dict[str, str]()
    for side in sides:
        if isinstance(side, Model):
            seen |= side.provenance.seen([place])
        else:
            written = written or side
    kept = scoring_set(labelled, seen, parsed.marks_impossible, written)
    reasons = [f"{place}: {line}" for line in left_out_sentences(kept.counts(), "test")]
    if not (questions := kept.questions):
        raise InputError(reasons[0])
    notes += [*seen.notes, *reasons]
    unscored, found = {q.id for q in parsed.questions} - {q.id for q in questions}, []
    for side, name in zip(sides, names, strict=True):
        answers = _answers_of(side, questions, place, notes) if isinstance(side, Model) else side
        answers = {key: answer for key, answer in answers.items() if key not in unscored}
        answers |= {q.id: "" for q in questions if _is_null(answers.get(q.id, ""), q)}
        notes += [f"{name}: {note}" for note in _mismatches(questions, answers)]
        scores, parts = score(questions, answers), no_answer_scores(questions, answers)
        scores = replace(scores, notes=notes, left_out=kept.left_out, no_answer=parts)
        found.append((scores, answers))
    return found[0][0] if against is None else compared(questions, *found)


def _opened(
    given: Predictions, name: str, data: Data, load: Callable[..., Model]
) -> Model | dict[str, str]:
    """A model, or the answers by id."""
    if isinstance(given, Model):
        return load(given)
    if isinstance(given, Mapping):
        return checked_predictions(given, name)
    if hasattr(given, "to_dict") and hasattr(given, "dtype"):  # a Series, by id
        return checked_predictions(given.to_dict(), name)
    if not isinstance(given, str | os.PathLike):
        return predictions_in(list(in_memory.records(given, name)), name)
    path = Path(given).expanduser()
    if path.is_dir() or "://" in name or is_on_hub(given):
        return load(given)
    answers = read_predictions(path)
    if folder := data_folder_of(path, local_paths([data])):
        raise InputError(
            f"{name}: is part of the data in {folder}, so its answers would count as right. "
            "Move it out of that folder."
        )
    return answers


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
