"""What every reader is: a typed config, and a module from a batch to start and end logits."""

from abc import ABC, abstractmethod
from typing import Any, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from qa_models.data.batches import Batch
from qa_models.settings import Conflict, Settings


class Reader(nn.Module, ABC):
    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Start and end logits, `[B, T, 2]`. Those of padding are never read."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Optimiser groups. A group's `lr_scale` multiplies the scheduled rate."""
        return [
            {"params": [p for p in self.parameters() if p.ndim > 1]},
            {"params": [p for p in self.parameters() if p.ndim <= 1], "weight_decay": 0.0},
        ]


class ReaderConfig(Settings, ABC):
    name: str
    hidden_size: int = Field(64, ge=1)
    dropout: float = Field(0.0, ge=0, lt=1)

    word_match: bool = True
    word_shape: bool = True
    trained_words: int = Field(1000, ge=0)
    char_filters: int = Field(0, ge=0)
    char_size: int = Field(8, ge=1)
    char_kernel: int = Field(5, ge=1, le=16)
    highway_layers: int = Field(0, ge=0)

    window: int = Field(400, ge=2)
    stride: int | None = Field(None, ge=1)  # half a window if not given
    max_answer: int = Field(15, ge=1)
    max_question: int = Field(64, ge=1)

    @property
    def tokenizer(self) -> str:
        return "words"

    @abstractmethod
    def build(self, vector_width: int) -> Reader: ...

    def unused(self) -> set[str]:
        """The settings that have no effect, given the others."""
        return set() if self.char_filters else {"char_size", "char_kernel"}

    @model_validator(mode="after")
    def _windows_leave_no_gap(self) -> Self:
        if self.stride and self.stride > self.window:
            raise Conflict(
                f"a stride of {self.stride} skips text between windows of {self.window}. "
                "Make it at most the window",
                ("model.stride", "model.window"),
            )
        return self
