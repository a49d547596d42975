"""The settings under `search` and `resources`."""

import math
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from qa_models.settings import Settings

Metric = Literal["f1", "em", "loss"]
RungMetric = Literal["f1", "em", "loss", "both"]  # both: the search's metric and the loss
# Each name is a file in cluster/search/samplers/ or cluster/search/policies/.
SamplerName = Literal["guided", "tpe", "random", "grid"]
PolicyName = Literal["planned", "asha", "none"]
DEFAULT_TRIALS = 20
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?) *([smhd]) *"


def parse_duration(value: Any) -> float:
    """Seconds, from a number of them or from text such as "90s", "30m" or "1h30m"."""
    text = f"{value:f}" if isinstance(value, float) else str(value).strip().lower()
    seconds = math.nan
    if re.fullmatch(r"\d+(\.\d+)?", text):
        seconds = float(text)
    elif re.fullmatch(f"(?:{_PART})+", text):
        seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
    if not 0 < seconds < math.inf:
        raise ValueError(f"must be a time above 0, such as 90s, 30m or 1h30m, not {value}")
    return seconds


def show_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02d}m"
    return f"{minutes}m{rest:02d}s" if minutes else f"{rest}s"


class SearchSettings(Settings):
    trials: int | None = Field(None, ge=1)
    time: float | None = None  # seconds
    metric: Metric = "f1"
    rung_metric: RungMetric = "loss"
    sampler: SamplerName = "guided"
    scheduler: PolicyName = "planned"
    promotion: bool = True
    grace: float | None = Field(None, gt=0)
    reduction: int = Field(3, ge=2)
    concurrency: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)
    first: list[dict[str, Any]] = Field(default_factory=list)
    reference: dict[str, Any] | None = None
    start_from: str | None = Field(None, min_length=1)
    learn_from: list[str] = Field(default_factory=list)
    keep_checkpoints: int = Field(5, ge=0)

    @field_validator("time", mode="before")
    @classmethod
    def _seconds(cls, value: Any) -> float | None:
        return None if value is None else parse_duration(value)

    @field_validator("learn_from", mode="before")
    @classmethod
    def _one_run_is_a_list(cls, value: Any) -> Any:
        if value is None:
            return []
        runs = value if isinstance(value, list) else [value]
        return [str(run) if isinstance(run, Path | int) else run for run in runs]

    @field_validator("scheduler", mode="before")
    @classmethod
    def _null_is_none(cls, value: Any) -> Any:
        return "none" if value is None else value


class Resources(Settings):
    """For each trial."""

    cpus: float = Field(1, gt=0)
    gpus: float = Field(0, ge=0)
    patience: float = 120.0  # seconds without progress, after which a trial may count as hung
    node_wait: float = 1800.0  # seconds without a node that can run a trial, before giving up

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    @field_validator("patience", "node_wait", mode="before")
    @classmethod
    def _seconds(cls, value: Any) -> float:
        return parse_duration(value)

    @field_validator("gpus")
    @classmethod
    def _at_most_one(cls, value: float) -> float:
        if value > 1:
            raise ValueError("must be 1 or a fraction: a trial uses one GPU, and more would idle")
        return value
