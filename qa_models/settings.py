"""The base of every typed config, and the error for settings that do not go together."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator


class Conflict(ValueError):
    """Settings that are each fine alone do not go together. A search steps around these.

    `keys` names them, the one to blame first. `never` words the failure of a whole space, with
    `{0}`, `{1}` standing for what each key may be. Unless `tolerated`, a listed value or the end
    of a range that conflicts in every config is a mistake in the spec.
    """

    def __init__(
        self, message: str, keys: tuple[str, ...], never: str = "", tolerated: bool = False
    ) -> None:
        super().__init__(message)
        self.keys = keys
        self.never = never
        self.tolerated = tolerated


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any, info: ValidationInfo) -> Any:
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError(f"takes no true or false, but is {str(value).lower()}")
        return value
