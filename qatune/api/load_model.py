"""`load_model`: open a trained model, an ONNX export or a transformers model."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from qa_models.data.files.hub import HUB_PREFIX
from qa_models.dataset.provenance import Provenance
from qa_models.dataset.sources import is_hub_name
from qa_models.errors import InputError
from qa_models.inference.model import Model
from qa_models.inference.model_json import EXPORT_JSON
from qa_models.onnx.runtime import ExportedModel
from trainables.storage import LocalFolder, Location, open_folder


def load_model(
    folder: Location | Model,
    *,
    trust_code: bool = False,
    abstain: bool = False,
    always_answer: bool = False,
    max_question: int | None = None,
    max_answer: int | None = None,
    stride: int | None = None,
    device: str = "auto",
) -> Model:
    """Open a folder that `train`, `retrain` or `export` wrote. It needs nothing outside itself.

    A model of transformers' that is trained to answer may be named too: its folder, or
    `[hf://]OWNER/NAME`. If it was trained to abstain, as on SQuAD v2.0, that is detected, and it
    may give no answer. `abstain` allows that even if it was not detected, and `always_answer`
    forbids it for any model. A reader that is not qatune's own is imported only with `trust_code`.
    `max_question`, `max_answer` and `stride` replace the model's own. A loaded model is copied with
    those changes. `device` is `cpu`, `cuda` or `cuda:NUMBER`; `auto` takes a GPU if there is one,
    and leaves a loaded model where it is.
    """
    if abstain and always_answer:
        raise InputError("give either --abstain or --always-answer.")
    model = folder if isinstance(folder, Model) else _open(folder, trust_code, device)
    model = model if device == "auto" else model.on_device(device)
    model = model.with_limits(max_question, max_answer, stride)
    if always_answer:
        return replace(model, threshold=None)
    return model.with_abstention() if abstain else model


def is_on_hub(model: Location) -> bool:
    """Whether it names a model of the Hub. `runs/best` does not, if there is a folder `runs`."""
    name = str(model)
    is_bare = isinstance(model, str) and is_hub_name(name) and not Path(name).parent.exists()
    return is_bare or name.startswith(HUB_PREFIX)


def _open(folder: Location, trust_code: bool, device: str) -> Model:
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"the model must be a folder or a loaded model, not {folder!r:.40}.")
    if is_on_hub(folder):
        return _from_transformers(str(folder).removeprefix(HUB_PREFIX), device)
    source = open_folder(folder)
    if isinstance(source, LocalFolder):
        if source.has("config.json") and not source.has("model.json"):
            return _from_transformers(str(source.path), device)
        if not source.path.exists():
            raise InputError(f"{folder}: no such model folder. One on the Hub is hf://OWNER/NAME.")
        return _open_local(Path(folder).expanduser(), trust_code, device)
    if not (source.has("model.json") or source.has(EXPORT_JSON)):
        raise InputError(f"{folder}: is not a model folder, since it has no model.json.")
    with tempfile.TemporaryDirectory() as copy:
        source.copy_to(LocalFolder(Path(copy)))
        return _open_local(Path(copy), trust_code, device)


def _open_local(folder: Path, trust_code: bool, device: str) -> Model:
    provenance = Provenance.read(folder.absolute())
    if (folder / EXPORT_JSON).exists():
        return replace(ExportedModel.load(folder), provenance=provenance)
    from qa_models.inference.trained_model import TrainedModel  # which imports torch

    return replace(TrainedModel.load(folder, trust_code, device), provenance=provenance)


def _from_transformers(name: str, device: str) -> Model:
    from qa_models.inference.trained_model import TrainedModel

    return TrainedModel.from_transformers(name, device)
