"""A trained model, and the folder that holds all of it: JSON and safetensors, never a pickle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from qa_models import devices
from qa_models.answering import Prediction, abstaining, answer_all
from qa_models.data.corpus import Corpus, Vocabulary, open_vocabulary
from qa_models.data.files import read_json
from qa_models.data.questions import Question, check_lengths
from qa_models.data.starts import start_folder
from qa_models.errors import InputError
from qa_models.pretrained import PretrainedConfig
from qa_models.reader import WORDS, Reader, ReaderConfig
from qa_models.registry import READERS, config_class

FORMAT = 1


@dataclass(frozen=True)
class TrainedModel:
    config: ReaderConfig
    reader: Reader
    vocabulary: Vocabulary
    threshold: float | None = None  # it gives no answer whose score is lower

    def answer(self, question: str, context: str) -> Prediction:
        """The best span of `context`, or an empty one if the model finds no answer there."""
        for name, text in (("question", question), ("context", context)):
            if not text.strip():
                raise InputError(f"the {name} is empty.")
        check_lengths(question, context)
        return self.answer_all([Question("", question, context)])[0]

    def answer_all(self, questions: Sequence[Question]) -> list[Prediction]:
        corpus = Corpus.of(list(questions), self.vocabulary)
        return abstaining(answer_all(self.reader, self.config, corpus, questions), self.threshold)

    def files(self) -> dict[str, bytes]:
        """The folder's files. `model.json` comes last, since it marks the folder as whole."""
        settings = self.config.model_dump()
        description = {"format": FORMAT, "model": settings, "threshold": self.threshold}
        last = {"model.json": json.dumps(description, indent=1).encode()}
        return self.reader.files() | self.vocabulary.files() | last

    @classmethod
    def load(cls, folder: Path, trust_code: bool = False) -> "TrainedModel":
        description = read_description(folder)
        name, threshold = description["model"]["name"], description.get("threshold")
        if name not in READERS and not trust_code:
            raise InputError(
                f"{folder}: its reader, {name}, is not qatune's own, and loading it runs that "
                "code. If you trust it, pass --trust-code (in Python, trust_code=True)."
            )
        kind = config_class(name)
        try:
            config = kind.model_validate(description["model"])
            threshold = None if threshold is None else float(threshold)
        except (TypeError, ValueError) as error:
            raise InputError(f"{folder / 'model.json'}: is damaged ({error}).") from error
        return cls._opened(config, folder, threshold)

    @classmethod
    def from_transformers(cls, name: str) -> "TrainedModel":
        """A model that transformers has trained to answer, in a folder or on the Hub."""
        config, folder = PretrainedConfig(encoder=name), start_folder(name)
        config.check_against(name)
        if "QuestionAnswering" not in str(read_json(folder / "config.json").get("architectures")):
            raise InputError(f"{name}: is not trained to answer. Train it, as a model.encoder.")
        return cls._opened(config, folder, None)

    @classmethod
    def _opened(cls, config: ReaderConfig, folder: Path, threshold: float | None) -> "TrainedModel":
        vocabulary = open_vocabulary(folder, config.tokenizer == WORDS)
        return cls(
            config, load_reader(config, folder).to(devices.best_device()), vocabulary, threshold
        )


def load_reader(config: ReaderConfig, folder: Path) -> Reader:
    try:
        return config.load(folder)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        if isinstance(error, InputError) or devices.is_out_of_memory(error):
            raise
        weights = "weights" if config.tokenizer == WORDS else "model"
        raise InputError(
            f"{folder / weights}.safetensors: is missing or damaged ({error})."
        ) from error


def read_description(folder: Path) -> dict[str, Any]:
    """A model's `model.json`. Reading it imports none of the model's code."""
    if not (folder / "model.json").is_file():
        is_run = (folder / "run.json").exists()
        hint = f" It is a run: retrain it, and use {folder / 'best'}." if is_run else ""
        raise InputError(f"{folder}: is not a model folder, since it has no model.json.{hint}")
    description = read_json(folder / "model.json")
    if isinstance(description, dict) and description.get("format") != FORMAT:
        raise InputError(
            f"{folder}: has model format {description.get('format')}, and this qatune reads "
            f"format {FORMAT}. Upgrade qatune."
        )
    settings = description.get("model") if isinstance(description, dict) else None
    if not isinstance(settings, dict) or not isinstance(settings.get("name"), str):
        raise InputError(f"{folder / 'model.json'}: is damaged (it names no model).")
    return description
