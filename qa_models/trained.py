"""A trained model, and the folder that holds all of it: JSON and safetensors, never a pickle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from qa_models import devices
from qa_models.answering import Prediction, abstaining, answer_all
from qa_models.data.corpus import Corpus, Vocabulary, open_vocabulary
from qa_models.data.files import read_json
from qa_models.data.questions import Question, one_question
from qa_models.data.starts import start_folder
from qa_models.errors import InputError
from qa_models.pretrained import Pretrained, PretrainedConfig
from qa_models.reader import WORDS, Reader, ReaderConfig
from qa_models.registry import READERS, config_class

FORMAT = 1
_SPARE_POSITIONS = 16  # of an encoder, for its special tokens


@dataclass(frozen=True)
class TrainedModel:
    config: ReaderConfig
    reader: Reader
    vocabulary: Vocabulary
    threshold: float | None = None  # it gives no answer whose score is lower
    source: str = ""  # the name or folder of a model that transformers has trained

    def answer(self, question: str, context: str) -> Prediction:
        """The best span of `context`, or an empty one if the model finds no answer there."""
        return self.answer_all([one_question(question, context)])[0]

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
        return replace(cls._opened(config, folder, None), source=name)

    def abstaining(self) -> "TrainedModel":
        """The model, giving no answer where it scores "no answer" above the best span."""
        if self.threshold is not None:
            return self
        if self.config.tokenizer == WORDS:
            raise InputError(
                "--abstain: this reader has no threshold for giving no answer. It learns one if "
                "its training and validation data have unanswerable questions."
            )
        return replace(self, threshold=0.0)

    def with_limits(self, max_question: int | None, max_answer: int | None) -> "TrainedModel":
        """The model with other limits, in its own tokens. None keeps a limit as it is."""
        given = {"max_question": max_question, "max_answer": max_answer}
        limits = {name: value for name, value in given.items() if value is not None}
        for name, value in limits.items():
            if value < 1:
                raise InputError(f"--{name.replace('_', '-')} must be at least 1, not {value}.")
        config = self.config.model_copy(update=limits)
        if isinstance(self.reader, Pretrained) and config.max_question > self.config.max_question:
            config = _making_room(config, self.config, self.reader.network.config)
        return replace(self, config=config)

    @classmethod
    def _opened(cls, config: ReaderConfig, folder: Path, threshold: float | None) -> "TrainedModel":
        vocabulary = open_vocabulary(folder, config.tokenizer == WORDS)
        return cls(
            config, load_reader(config, folder).to(devices.best_device()), vocabulary, threshold
        )


def _making_room(config: ReaderConfig, before: ReaderConfig, encoder: Any) -> ReaderConfig:
    """Shorten the window, if the encoder cannot read it together with a longer question."""
    positions = getattr(encoder, "max_position_embeddings", 0)
    room = max(positions - _SPARE_POSITIONS, before.window + before.max_question)
    window = room - config.max_question
    if positions <= 0 or window >= config.window:
        return config
    if window < room // 4:
        raise InputError(
            f"--max-question may be at most {room - room // 4} for this model, which reads "
            f"{positions} tokens at once and needs some of them for the context."
        )
    return config.model_copy(update={"window": window, "stride": None})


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
