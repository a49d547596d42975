"""Answering questions with a model folder."""

import json
import tempfile
from pathlib import Path

from qa_models.answering import Prediction
from qa_models.data.questions import Question
from qa_models.data.sources import read_questions
from qa_models.errors import InputError
from qa_models.trained import TrainedModel
from qatune.analysis.table import Table
from qatune.outputs import output_file, write_output
from trainables.storage import LocalFolder, Location, open_folder


def load_model(folder: Location, *, trust_code: bool = False) -> TrainedModel:
    """Open a folder that `train` or `retrain` wrote. It needs nothing from outside itself.

    A model of transformers' that is trained to answer may be named too: its folder, or
    `hf://OWNER/NAME`. A reader that is not qatune's own is imported only with `trust_code`.
    """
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
    model: Location, data: str | Path, out: str | Path | None = None, *, trust_code: bool = False
) -> dict[str, str]:
    """Answer every question of `data`. Returns `{id: answer}`, and writes it to `out` if given.

    An `out` that ends in `.csv` is a spreadsheet, with each answer beside its question.
    """
    target = output_file(out, data)
    loaded, questions = load_model(model, trust_code=trust_code), read_questions(str(data))
    answers = list(zip(questions, loaded.answer_all(questions), strict=True))
    predictions = {question.id: prediction.answer for question, prediction in answers}
    if target:
        is_sheet = target.suffix.lower() == ".csv"
        write_output(target, _sheet(answers) if is_sheet else json.dumps(predictions, indent=0))
    return predictions


def _sheet(answers: list[tuple[Question, Prediction]]) -> str:
    rows = [
        {"id": q.id, "question": q.question, "context": q.context, "answer": p.answer}
        | {"probability": round(p.probability, 4) if p.answer else None}
        for q, p in answers
    ]
    return "\N{BYTE ORDER MARK}" + Table("", rows, []).csv()  # Excel needs the mark to read UTF-8
