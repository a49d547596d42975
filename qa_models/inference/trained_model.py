"""A trained torch model, saved and loaded as a folder of JSON and safetensors (no pickle)."""

import copy
import json
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from qa_models import devices, size_limits
from qa_models.data.batching.corpus import Vocabulary, open_vocabulary
from qa_models.data.files.base_models import base_model_folder
from qa_models.errors import InputError
from qa_models.inference.abstention import was_trained_to_abstain
from qa_models.inference.model import Model
from qa_models.inference.model_json import FORMAT, read_description
from qa_models.lengths import fitted_lengths
from qa_models.reader import WORDS, Reader, ReaderConfig
from qa_models.readers import encoders, hf_checkpoints
from qa_models.readers.pretrained import PretrainedConfig
from qa_models.readers.registry import READERS, config_class


@dataclass(frozen=True)
class TrainedModel(Model):
    config: ReaderConfig
    reader: Reader
    vocabulary: Vocabulary

    @property
    def positions(self) -> int:
        return self.reader.position_limit

    def files(self) -> dict[str, bytes]:
        """The folder's files. `model.json` comes last, since it marks the folder as complete."""
        settings = self.config.model_dump()
        description = {"format": FORMAT, "model": settings, "threshold": self.threshold}
        last = {"model.json": json.dumps(description, indent=1).encode()}
        files = self.reader.files() | self.vocabulary.files()
        if isinstance(self.config, PretrainedConfig):
            files["config.json"] = _with_threshold(files["config.json"], self.threshold)
        return files | last

    @classmethod
    def load(cls, folder: Path, trust_code: bool = False, device: str = "auto") -> "TrainedModel":
        description = read_description(folder)
        name, threshold = description["model"]["name"], description.get("threshold")
        if name not in READERS and not trust_code:
            raise InputError(
                f"{folder}: its reader, {name}, is not qatune's own, and loading it runs that "
                "code. If you trust it, pass --trust-code (in Python, trust_code=True)."
            )
        model_class = config_class(name)
        try:
            config = model_class.model_validate(description["model"])
            threshold = None if threshold is None else float(threshold)
        except ValidationError as error:
            first = error.errors()[0]
            cause = " ".join([*map(str, first["loc"]), first["msg"].removeprefix("Input ")])
            raise InputError(f"{folder / 'model.json'}: is damaged ({cause}).") from error
        except (TypeError, ValueError) as error:
            raise InputError(f"{folder / 'model.json'}: is damaged ({error}).") from error
        return cls._from_folder(config, folder, threshold, device)

    @classmethod
    def from_transformers(cls, name: str, device: str = "auto") -> "TrainedModel":
        """A model that transformers has trained to answer, in a folder or on the Hub."""
        config, folder = PretrainedConfig(encoder=name), base_model_folder(name)
        _, positions = encoders.sizes(folder, name)
        if positions:
            window, max_question = fitted_lengths(config.window, positions)
            config = config.model_copy(update={"window": window, "max_question": max_question})
        hf_checkpoints.require_head(encoders.missing_head(folder, name), name)
        model = replace(cls._from_folder(config, folder, None, device), source=name)
        return model.with_abstention() if was_trained_to_abstain(model) else model

    @classmethod
    def _from_folder(
        cls, config: ReaderConfig, folder: Path, threshold: float | None, device: str
    ) -> "TrainedModel":
        vocabulary = open_vocabulary(folder, config.tokenizer == WORDS)
        target = devices.checked_device(device)
        return cls(config, load_reader(config, folder).to(target), vocabulary, threshold)

    def on_device(self, device: str) -> "TrainedModel":
        """This model if it is there already, and otherwise a copy."""
        target = devices.checked_device(device)
        if next(self.reader.parameters()).device == torch.empty(0, device=target).device:
            return self
        return replace(self, reader=copy.deepcopy(self.reader).to(target))


def _with_threshold(config_json: bytes, threshold: float | None) -> bytes:
    """Add it as transformers' scripts name it: the most that "no answer" may lead the span by."""
    settings = json.loads(config_json)
    settings.pop("null_score_diff_threshold", None)  # that of the model that it started from
    own = {} if threshold is None else {"null_score_diff_threshold": -threshold}
    return json.dumps(settings | own, indent=2).encode()


def _check_size(config: ReaderConfig, folder: Path) -> None:
    """Refuse a config that is over the size limit, or far larger than its stored weights."""
    with safe_open(folder / "vectors.safetensors", "numpy") as vectors:
        width = vectors.get_slice("vectors").get_shape()[1]
    count = size_limits.count_parameters(size_limits.build_skeleton(lambda: config.build(width)))
    weights = [folder / "weights.safetensors"]
    size_limits.check_parameters(folder / "model.json", count, size_limits.MAX_PARAMETERS, weights)


def load_reader(config: ReaderConfig, folder: Path) -> Reader:
    """Load a reader's weights from `folder`. Missing or damaged files raise `InputError`."""
    try:
        if config.tokenizer == WORDS and config.name in READERS:
            _check_size(config, folder)
        return config.load(folder)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        if isinstance(error, InputError) or devices.is_out_of_memory(error):
            raise
        if isinstance(error, ValueError):  # the files were read, and transformers refuses them
            raise InputError(f"{folder}: cannot be loaded ({error}).") from error
        weights = "weights" if config.tokenizer == WORDS else "model"
        raise InputError(
            f"{folder / weights}.safetensors: is missing or damaged ({error})."
        ) from error
