"""The settings under `train`, and a trial's whole config."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from qa_models.reader import WORDS, ReaderConfig
from qa_models.readers.registry import config_class
from qa_models.settings import NO_SIZE_LIMITS, Conflict, Settings, size_limit
from trainables.state.warmup import warmup_length

LENGTHS = ("steps", "epochs", "examples")
WARMUP_LENGTHS = ("warmup_steps", "warmup_share")
MAX_LENGTH, MAX_EPOCHS = 10**12, 10**6  # the first in steps or examples
MAX_BATCH_SIZE = 65_536
MAX_WINDOWS_PER_QUESTION = 1000


class Length(Settings):
    """How long a training is, in one of three units."""

    steps: Annotated[int | None, size_limit(MAX_LENGTH)] = Field(None, ge=1)
    epochs: Annotated[float | None, size_limit(MAX_EPOCHS)] = Field(None, gt=0)
    examples: Annotated[int | None, size_limit(MAX_LENGTH)] = Field(None, ge=1)


class TrainConfig(Length):
    batch_size: Annotated[int, size_limit(MAX_BATCH_SIZE)] = Field(32, ge=1)
    # How often an epoch reads each question. A plan raises this default for long documents.
    windows_per_question: Annotated[int, size_limit(MAX_WINDOWS_PER_QUESTION)] = Field(1, ge=1)
    seed: int = Field(0, ge=0, lt=2**63)

    lr: float = Field(2e-3, gt=0)
    warmup: Literal["none", "linear", "exponential", "logarithmic"] = "linear"
    warmup_steps: int | None = Field(None, ge=0)
    warmup_share: float | None = Field(None, ge=0, le=1)
    warmup_start: float = Field(1e-3, gt=0, le=1)  # of the peak, for an exponential warm-up
    decay: Literal["constant", "linear", "cosine", "inverse_sqrt", "wsd", "noam"] = "linear"
    decay_share: float = Field(0.2, gt=0, le=1)  # of the run, for wsd

    optimizer: Literal["adamw", "adam", "adadelta", "muon"] = "adamw"
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.98, ge=0, lt=1)
    rho: float = Field(0.95, ge=0, lt=1)
    eps: float = Field(1e-8, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    clip: float | None = Field(5.0, gt=0)
    weight_average: float = Field(0.0, ge=0, lt=1)
    cpu_bfloat16: bool = False
    compile: bool | Literal["auto"] = "auto"

    stop_on_collapse: bool = True
    init_from: str | None = Field(None, min_length=1)

    def total_examples(self, train_questions: int) -> int:
        """The run's length. An example is one question, read through one window."""
        if self.steps:
            return self.steps * self.batch_size
        epoch = train_questions * self.windows_per_question
        return self.examples or max(1, round((self.epochs or 1) * epoch))

    def steps_for(self, examples: int) -> int:
        return math.ceil(examples / self.batch_size)

    def warmup_length(self, total_steps: int) -> int:
        return warmup_length(self.warmup, self.warmup_steps, self.warmup_share, total_steps)

    def check_warmup(self, train_questions: int) -> None:
        total = self.steps_for(self.total_examples(train_questions))
        if self.warmup_length(total) > total:
            raise Conflict(
                f"a warm-up of {self.warmup_steps} steps is longer than the run of {total}. "
                "Shorten it, lengthen the run, or give warmup_share",
                ("train.warmup_steps",),
            )

    def unused(self) -> dict[str, str]:
        """The settings that nothing reads, given the others, each with the reason."""
        unused = {"rho": "only the adadelta optimizer reads it"}
        if self.optimizer == "adadelta":
            unused = dict.fromkeys(("beta1", "beta2"), "the adadelta optimizer does not read it")
        if self.warmup == "none":
            unused |= dict.fromkeys(WARMUP_LENGTHS, "warmup is none")
        if self.warmup != "exponential":
            unused["warmup_start"] = "only an exponential warm-up reads it"
        if self.decay != "wsd":
            unused["decay_share"] = "only the wsd decay reads it"
        return unused

    @field_validator("compile", mode="plain")
    @classmethod
    def _a_switch_or_auto(cls, value: Any) -> Any:
        if not isinstance(value, bool) and value != "auto":
            raise ValueError(f"must be auto, true or false, not {value}")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for rivals in (LENGTHS, WARMUP_LENGTHS):
            given = [key for key in rivals if getattr(self, key) is not None]
            if len(given) > 1:
                keys = tuple(f"train.{key}" for key in reversed(given))
                raise Conflict(f"give only one of {' and '.join(given)}", keys)
        if self.decay == "noam" and self.warmup == "none":
            raise Conflict(
                "noam takes its scale from the warm-up, so warmup cannot be none",
                ("train.decay", "train.warmup"),
                tolerated=True,
            )
        if self.steps or self.examples:  # a length in epochs is checked once the data is known
            self.check_warmup(0)
        return self


@dataclass(frozen=True)
class TrialConfig:
    model: ReaderConfig
    train: TrainConfig

    @classmethod
    def from_flat(cls, flat: dict[str, Any]) -> "TrialConfig":
        def section(name: str) -> dict[str, Any]:
            parts = ((key.partition("."), value) for key, value in flat.items())
            return {key: value for (head, _, key), value in parts if head == name}

        kind = config_class(flat["model.name"])
        return cls(
            kind.model_validate(section("model"), context=NO_SIZE_LIMITS),
            TrainConfig.model_validate(section("train"), context=NO_SIZE_LIMITS),
        )

    @property
    def start(self) -> str:
        """The saved model or encoder whose weights and vocabulary it starts from, if any."""
        encoder = "" if self.model.tokenizer == WORDS else self.model.tokenizer
        return self.train.init_from or encoder

    def with_length(self, examples: int) -> "TrialConfig":
        """With this length in place of its own, whichever unit that is in."""
        length = dict.fromkeys(LENGTHS) | {"examples": examples}
        return replace(self, train=self.train.model_copy(update=length))

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted key, defaults included."""
        sections = {"model": self.model, "train": self.train}
        return {f"{name}.{key}": value for name, part in sections.items() for key, value in part}

    def identity(self) -> tuple[tuple[str, Any], ...]:
        """The settings without the unused ones. Runs store hashes of its `model` part.

        Configs that agree in it train alike on any data. `Plan.identity` finds more such pairs.
        """
        unused = {f"model.{key}" for key in self.model.unused()}
        unused |= {f"train.{key}" for key in self.train.unused()}
        return tuple(item for item in self.flat().items() if item[0] not in unused)
