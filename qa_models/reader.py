"""The base classes of readers: a typed config, and a module that gives start and end logits."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated, Any, ClassVar

import safetensors.torch
from pydantic import Field
from safetensors import safe_open
from torch import Tensor, nn

from qa_models.settings import Equivalent, WindowConfig, size_limit
from qa_models.size_limits import MAX_REPEATS, MAX_TRAINED_WORDS, MAX_WIDTH

WORDS = "words"


class Reader(nn.Module, ABC):
    """A model that maps a batch of questions and contexts to start and end logits."""

    position_limit = 0  # how many tokens it can read at once; 0 if there is no limit

    @abstractmethod
    def forward(self, batch: Any) -> Tensor:
        """Start and end logits, `[B, T, 2]`. Those of padding are never read.

        A reader of words is given a `Batch`, and one of subwords a `TokenBatch`.
        """

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Optimiser groups. A group's `lr_scale` multiplies the scheduled rate."""
        return decay_groups(list(self.parameters()))

    def frozen_names(self) -> set[str]:
        """The weights that stay as they were loaded, which a checkpoint therefore leaves out."""
        return set()

    def files(self) -> dict[str, bytes]:
        """The weights, as the config's `load` reads them."""
        weights = {k: value.cpu().contiguous().clone() for k, value in self.state_dict().items()}
        return {"weights.safetensors": safetensors.torch.save(weights)}


def decay_groups(parameters: list[nn.Parameter]) -> list[dict[str, Any]]:
    """Two optimiser groups, so that biases and norm gains get no weight decay."""
    return [
        {"params": [p for p in parameters if p.ndim > 1]},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]


class ReaderConfig(WindowConfig, ABC):
    """The settings under `model`, which can build and load their reader."""

    # What may differ from a saved model's settings when training goes on from its weights.
    ADJUSTABLE: ClassVar[set[str]] = {"dropout", "window", "stride", "max_answer", "max_question"}

    @property
    @abstractmethod
    def tokenizer(self) -> str:
        """`WORDS`, or the pretrained encoder whose subwords it reads."""

    @abstractmethod
    def build(self, vector_width: int) -> Reader:
        """A reader that has not been trained on questions."""

    @abstractmethod
    def load(self, folder: Path) -> Reader:
        """A reader with the weights in `folder`."""

    @abstractmethod
    def width(self, reader: Reader) -> int:
        """The model width, which scales the Noam schedule."""

    def check_against(self, start: str) -> None:
        """Raise any `Conflict` with the saved model or the encoder that training starts from."""

    def unused(self) -> dict[str, str]:
        """The settings of parts that are switched off, each with the reason.

        Runs store hashes of the remaining settings. To keep them valid, add a new case of a
        built-in reader to `equivalents`, and not here.
        """
        return {}

    def equivalents(self, start: str) -> dict[str, Equivalent]:
        """Canonical values for further settings, where several values give the same training.

        `start` is the saved model or encoder that training starts from. Only qatune's own readers
        are asked, since a subclass may read any setting.
        """
        return {}


class WordReaderConfig(ReaderConfig):
    """The settings of a reader that starts from word vectors."""

    hidden_size: Annotated[int, size_limit(MAX_WIDTH)] = Field(64, ge=1)
    dropout: float = Field(0.0, ge=0, lt=1)

    word_match: bool = True
    vector_match: bool = False
    word_shape: bool = True
    trained_words: Annotated[int, size_limit(MAX_TRAINED_WORDS)] = Field(1000, ge=0)
    char_filters: Annotated[int, size_limit(MAX_WIDTH)] = Field(0, ge=0)
    char_size: Annotated[int, size_limit(MAX_WIDTH)] = Field(8, ge=1)
    char_kernel: int = Field(5, ge=1, le=16)
    highway_layers: Annotated[int, size_limit(MAX_REPEATS)] = Field(0, ge=0)

    @property
    def tokenizer(self) -> str:
        return WORDS

    def load(self, folder: Path) -> Reader:
        with safe_open(folder / "vectors.safetensors", "numpy") as vectors:
            reader = self.build(vectors.get_slice("vectors").get_shape()[1])
        reader.load_state_dict(safetensors.torch.load_file(folder / "weights.safetensors"))
        return reader

    def width(self, reader: Reader) -> int:
        return self.hidden_size

    def unused(self) -> dict[str, str]:
        keys = () if self.char_filters else ("char_size", "char_kernel")
        return dict.fromkeys(keys, "char_filters is 0")
