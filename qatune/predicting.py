"""Answering questions with a model folder."""

import json
import tempfile
from pathlib import Path

from qa_models.data.sources import read_questions
from qa_models.errors import InputError
from qa_models.trained import TrainedModel
from trainables.storage import LocalFolder, Location, open_folder


def load_model(folder: Location) -> TrainedModel:
    """Open a folder that `train` or `retrain` wrote. It needs nothing from outside itself."""
    source = open_folder(folder)
    if isinstance(source, LocalFolder):
        return TrainedModel.load(Path(folder).expanduser())
    if not source.has("model.json"):
        raise InputError(f"{folder}: is not a model folder, since it has no model.json.")
    with tempfile.TemporaryDirectory() as copy:
        source.copy_to(LocalFolder(Path(copy)))
        return TrainedModel.load(Path(copy))


def predict(model: Location, data: str | Path, out: str | Path | None = None) -> dict[str, str]:
    """Answer every question of `data`. Returns `{id: answer}`, and writes it to `out` if given."""
    target = None if out is None else Path(out).expanduser()
    if target and (target.is_dir() or target.resolve() == Path(data).expanduser().resolve()):
        raise InputError(f"{out}: is a folder or the data itself. Choose another --out.")
    loaded, questions = load_model(model), read_questions(str(data))
    answers = zip(questions, loaded.answer_all(questions), strict=True)
    predictions = {question.id: prediction.answer for question, prediction in answers}
    if target:
        try:
            LocalFolder(target.parent).write(
                target.name, json.dumps(predictions, indent=0).encode()
            )
        except OSError as error:
            raise InputError(f"{out}: cannot be written ({error.strerror}).") from None
    return predictions
