"""The settings under `search` and `resources`."""

import math
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from qa_models.settings import Conflict, Settings

Metric = Literal["f1", "em", "loss"]
RungMetric = Literal["f1", "em", "loss", "both"]  # both: the search's metric and the loss
# Each name is a file in cluster/search/samplers/ or cluster/search/schedulers/.
SamplerName = Literal["guided", "tpe", "gp", "cmaes", "random", "grid"]
SchedulerName = Literal["planned", "asha", "none"]
TrackerName = Literal["mlflow", "wandb"]  # each has a file in cluster/tracking/
DEFAULT_TRIALS = 20
# While a search runs, the scheduler `planned` keeps this many more checkpoints for each slot.
EXTRA_CHECKPOINTS_PER_SLOT = 4
MAX_SEEDS = 100  # for one config, in a search or a retraining
MAX_PROCESSES = 1024  # of one trial
LATENCY_MARGIN = 1.1  # so that a winner keeps its limit when it is timed again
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


class Limits(Settings):
    """What a winner must keep within."""

    latency_ms: float | None = Field(None, gt=0)
    parameters: int | None = Field(None, ge=1)

    @property
    def given(self) -> bool:
        return bool(self.latency_ms or self.parameters)

    @property
    def bounds(self) -> tuple[float, float]:
        """The largest measured latency and number of parameters that are allowed."""
        return (self.latency_ms or math.inf) / LATENCY_MARGIN, self.parameters or math.inf

    def allow(self, latency_ms: float, parameters: int) -> bool:
        return latency_ms <= self.bounds[0] and parameters <= self.bounds[1]


class SearchSettings(Settings):
    trials: int | None = Field(None, ge=1)
    time: float | None = None  # seconds
    metric: Metric = "f1"
    rung_metric: RungMetric = "loss"
    sampler: SamplerName = "guided"
    scheduler: SchedulerName = "planned"
    promotion: bool = True
    grace: float | None = Field(None, gt=0)
    reduction: int = Field(3, ge=2)
    concurrency: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)
    seeds: int = Field(1, ge=1, le=MAX_SEEDS)  # on which each config is trained
    first: list[dict[str, Any]] = Field(default_factory=list)
    reference: dict[str, Any] | None = None
    start_from: str | None = Field(None, min_length=1)
    learn_from: list[str] = Field(default_factory=list)
    keep_checkpoints: int = Field(5, ge=0)
    limits: Limits = Limits()
    track: list[TrackerName] = Field(default_factory=list)

    @field_validator("limits", mode="before")
    @classmethod
    def _null_is_no_limit(cls, value: Any) -> Any:
        return {} if value is None else value

    @field_validator("track", mode="before")
    @classmethod
    def _one_tracker_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or []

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


class Slot(NamedTuple):
    """What one running trial holds of a node, and how many processes share that."""

    cpus: float
    gpus: float
    processes: int = 1
    memory_mb: int = 0  # of Ray's resource; asked for only where memory limits the trials

    @property
    def threads(self) -> int:
        """Of each process."""
        return max(1, int(self.cpus / self.processes))

    def count_in(self, cpus: float, gpus: float, memory_mb: float = math.inf) -> int:
        """How many a machine holds. A share of a GPU cannot span two."""
        by_gpus = gpus / self.gpus if self.gpus else math.inf
        if 0 < self.gpus < 1:
            by_gpus = gpus * math.floor(1 / self.gpus + 1e-6)
        by_memory = memory_mb / self.memory_mb if self.memory_mb else math.inf
        return math.floor(min(cpus / self.cpus, by_gpus, by_memory) + 1e-6)

    def __str__(self) -> str:
        processes = f", in {self.processes} processes" if self.processes > 1 else ""
        return f"{self.cpus:g} CPU and {self.gpus:g} GPU{processes}"


class Resources(Settings):
    """For each trial."""

    cpus: float = Field(1, gt=0)  # left at 1, it is 1 for each process
    gpus: float | Literal["auto"] = 0.0
    processes: int | None = Field(None, ge=1, le=MAX_PROCESSES)  # one for each GPU if not given
    patience: float = 120.0  # seconds without progress, after which a trial may count as hung
    node_wait: float = 1800.0  # seconds without a node that can run a trial, before giving up

    @property
    def measures_gpus(self) -> bool:
        """Whether a trial's part of the GPUs is found by measuring each kind of node."""
        return self.gpus == "auto" and (self.processes or 1) == 1

    @property
    def slot(self) -> Slot:
        """Under `gpus: auto`, until a node has been measured, each process has one GPU."""
        gpus = (self.processes or 1) if self.gpus == "auto" else self.gpus
        processes = self.processes or max(1, int(gpus))
        return Slot(processes if self.cpus == 1 else self.cpus, gpus, processes)

    @property
    def threads(self) -> int:
        return self.slot.threads

    @field_validator("patience", "node_wait", mode="before")
    @classmethod
    def _seconds(cls, value: Any) -> float:
        return parse_duration(value)

    @field_validator("gpus", mode="before")
    @classmethod
    def _a_share_or_whole(cls, value: Any) -> Any:
        if value == "auto" or isinstance(value, bool):
            return value
        try:
            count = float(value)
        except (TypeError, ValueError):
            count = math.nan
        if not (0 <= count <= 1 or (count > 1 and count.is_integer())):
            raise ValueError(f"must be auto, a share of one GPU, or a whole number, not {value}")
        if count > MAX_PROCESSES:
            raise ValueError(f"must be at most {MAX_PROCESSES:,}, not {value}")
        return count

    @model_validator(mode="after")
    def _one_process_a_gpu(self) -> Self:
        slot = self.slot
        if 1 < slot.gpus != slot.processes:
            raise Conflict(
                f"each of {slot.gpus:g} GPUs gets one process, so there cannot be "
                f"{slot.processes}. Leave it out",
                ("resources.processes", "resources.gpus"),
            )
        return self
