"""The base of every typed config, and the error for settings that do not go together."""

from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from qa_models.lengths import DEFAULT_MAX_QUESTION, question_capacity, window_sizes

MAX_TOKENS = 1_000_000  # of a window, an answer or a question
# A validation context for settings that a run holds already. It may be older than the limits.
NO_SIZE_LIMITS = {"size_limits": False}


def size_limit(limit: int) -> AfterValidator:
    """An upper bound on a field, which holds in any validation context but `NO_SIZE_LIMITS`."""

    def check(value: float | None, info: ValidationInfo) -> float | None:
        if value is not None and value > limit and info.context != NO_SIZE_LIMITS:
            raise PydanticKnownError("less_than_equal", {"le": limit})
        return value

    return AfterValidator(check)


class Conflict(ValueError):
    """Settings that are valid alone but not together. A search skips such configs.

    `keys` names them, the one to blame first. `never` words the failure of a whole space, with
    `{0}`, `{1}` standing for what each key may be. Unless `tolerated`, a listed value or the end of
    a range that conflicts in every config is a mistake in the spec.
    """

    def __init__(
        self, message: str, keys: tuple[str, ...], never: str = "", tolerated: bool = False
    ) -> None:
        super().__init__(message)
        self.keys = keys
        self.never = never
        self.tolerated = tolerated


class Equivalent(NamedTuple):
    """A value that gives the same training as a setting's own. It is only compared, never used."""

    value: Any  # None for a setting that nothing reads
    reason: str  # for the user, to follow "makes no difference, since"


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _reject_bool_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError(f"takes no true or false, but is {str(value).lower()}")
        return value


class WindowConfig(Settings):
    """The length settings that answering needs, for a torch reader or an export."""

    name: str
    window: Annotated[int, size_limit(MAX_TOKENS)] = Field(400, ge=2)
    stride: int | None = Field(None, ge=1)  # half a window if not given
    # A plan raises these two defaults to what its answers and its questions need.
    max_answer: Annotated[int, size_limit(MAX_TOKENS)] = Field(15, ge=1)
    max_question: Annotated[int, size_limit(MAX_TOKENS)] = Field(DEFAULT_MAX_QUESTION, ge=1)

    @property
    def window_step(self) -> int:
        return self.stride or self.window // 2

    def window_sizes(self, question_lengths: np.ndarray, positions: int) -> np.ndarray:
        """The window that each question is read with, by a reader with so many positions."""
        return window_sizes(self.window, np.minimum(question_lengths, self.max_question), positions)

    def for_new_questions(self, positions: int) -> Self:
        """A copy whose `max_question` allows questions longer than any in training.

        A limit below the default is kept, since only a user can have asked for it.
        """
        if self.max_question < DEFAULT_MAX_QUESTION:
            return self
        longest = max(self.max_question, question_capacity(positions))
        return self.model_copy(update={"max_question": longest})

    @model_validator(mode="after")
    def _windows_leave_no_gap(self) -> Self:
        if self.stride and self.stride > self.window:
            raise Conflict(
                f"a stride of {self.stride} skips text between windows of {self.window}. "
                "Make it at most the window",
                ("model.stride", "model.window"),
            )
        return self
