"""Answering questions with a model folder."""

import json
import tempfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from qa_models.answering import Prediction, abstaining, answer_all
from qa_models.data import languages, writing
from qa_models.data.corpus import Corpus
from qa_models.data.cuts import cut_notes
from qa_models.data.questions import Question
from qa_models.data.spreadsheets import PREDICTIONS_HEADER
from qa_models.errors import InputError
from qa_models.reader import WORDS
from qa_models.trained import TrainedModel
from qatune.meters import Meter
from qatune.outputs import output_file, write_output
from qatune.reading import read_data
from trainables.storage import LocalFolder, Location, open_folder

_OPTIONS = {"max_question": "--max-question", "max_answer": "--max-answer"}


def load_model(
    folder: Location,
    *,
    trust_code: bool = False,
    abstain: bool = False,
    max_question: int | None = None,
    max_answer: int | None = None,
) -> TrainedModel:
    """Open a folder that `train` or `retrain` wrote. It needs nothing from outside itself.

    A model of transformers' that is trained to answer may be named too: its folder, or
    `hf://OWNER/NAME`. It always answers, unless `abstain` lets it give no answer, as one trained on
    SQuAD v2.0 can. A reader that is not qatune's own is imported only with `trust_code`.
    `max_question` and `max_answer` replace the model's own limits.
    """
    model = _open(folder, trust_code).with_limits(max_question, max_answer)
    return model.abstaining() if abstain else model


def _open(folder: Location, trust_code: bool) -> TrainedModel:
    if str(folder).startswith("hf://"):
        return TrainedModel.from_transformers(str(folder).removeprefix("hf://"))
    source = open_folder(folder)
    if isinstance(source, LocalFolder):
        if source.has("config.json") and not source.has("model.json"):
            return TrainedModel.from_transformers(str(source.path))
        if not source.path.exists():
            raise InputError(f"{folder}: no such model folder. One on the Hub is hf://OWNER/NAME.")
        return TrainedModel.load(Path(folder).expanduser(), trust_code)
    if not source.has("model.json"):
        raise InputError(f"{folder}: is not a model folder, since it has no model.json.")
    with tempfile.TemporaryDirectory() as copy:
        source.copy_to(LocalFolder(Path(copy)))
        return TrainedModel.load(Path(copy), trust_code)


def predict(
    model: Location,
    data: str | Path,
    out: str | Path | None = None,
    *,
    trust_code: bool = False,
    columns: Mapping[str, str] | None = None,
    abstain: bool = False,
    max_question: int | None = None,
    max_answer: int | None = None,
    warn: Callable[[str], None] = warnings.warn,
) -> dict[str, str]:
    """Answer every question of `data`. Returns `{id: answer}`, and writes it to `out` if given.

    An `out` that ends in `.csv` or `.parquet` is a table, with each answer beside its question.
    `warn` is called with each warning. The other options are those of `load_model`.
    """
    target = output_file(out, data)
    loaded = load_model(
        model,
        trust_code=trust_code,
        abstain=abstain,
        max_question=max_question,
        max_answer=max_answer,
    )
    reading = read_data(data, "test", columns)
    found, notes = answer_with_notes(loaded, reading.questions, str(data))
    for note in [f"{data}: {note}" for note in reading.notes] + notes:
        warn(note)
    answers = list(zip(reading.questions, found, strict=True))
    if target:
        write_output(target, _file(answers, target.suffix.lower()))
    return {question.id: prediction.answer for question, prediction in answers}


def answer_with_notes(
    model: TrainedModel, questions: list[Question], place: str
) -> tuple[list[Prediction], list[str]]:
    """The answers, and warnings about whatever held the model back. Each begins with `place`."""
    corpus, config = Corpus.of(questions, model.vocabulary), model.config
    with Meter() as meter:

        def show(share: float, answered: int) -> None:
            meter.update(share, f"{answered:,} of {len(questions):,} questions answered")

        found = answer_all(model.reader, config, corpus, questions, show)
    unit = "words" if config.tokenizer == WORDS else "tokens"
    notes = cut_notes(corpus.tokens, config, place, unit, _OPTIONS)
    notes += [f"{place}: {note}" for note in languages.model_notes(questions, [model.source])]
    doubted = sum(prediction.score < 0 for prediction in found)
    if doubted and model.source and model.threshold is None:
        notes.append(
            f"{place}: the model would rather give no answer to {doubted:,} of {len(found):,} "
            "questions. If it was trained on unanswerable ones, as in SQuAD v2.0, allow that with "
            "--abstain (in Python, abstain=True)."
        )
    return abstaining(found, model.threshold), notes


def _file(answers: list[tuple[Question, Prediction]], ending: str) -> bytes:
    if ending not in (".csv", ".parquet"):
        return json.dumps({q.id: p.answer for q, p in answers}, indent=0).encode()
    rows: list[dict[str, Any]] = [
        {"id": q.id, "question": q.question, "context": q.context, "answer": p.answer}
        | {"probability": round(p.probability, 4) if p.answer else None}
        | {"answer_start": p.start if p.answer else None}
        for q, p in answers
    ]
    if ending == ".csv":
        return writing.csv_file(PREDICTIONS_HEADER, rows)
    return writing.parquet_file(rows)
