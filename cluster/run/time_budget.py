"""`budget.json`: the time of a `fit` or a `retrain --time`, and how it has been divided."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Literal

from pydantic import BaseModel, Field, PrivateAttr, ValidationError

from cluster.spec.settings import MAX_PROCESSES, parse_duration
from qa_models.errors import InputError
from search_spaces.overrides import Overrides, read_overrides
from trainables.storage import Folder

_FILE = "budget.json"
_SAVE_SECONDS = 3.0
COMMAND_BEGAN: ContextVar[float | None] = ContextVar("began", default=None)  # by `time.monotonic`


class SearchSize(BaseModel):
    """A search, sized to the budget. These are numbers, so that a run cannot name code by them."""

    examples: int | None  # a trial's length, if it is not the spec's
    grace: float
    seconds: float
    max_epochs: float  # of the final training, by the spec as it was written
    full_depth: bool = False  # whether pretrained encoders are neither truncated nor frozen

    def overrides(self) -> dict[str, Any]:
        length = {"train.examples": self.examples} if self.examples else {}
        return length | {"search.grace": self.grace, "search.time": self.seconds}


class FinalTraining(BaseModel):
    """What the final training changes in a trial's config. None leaves a setting as it is."""

    trial: int
    examples: int | None = None  # at most; the deadline shortens it
    warmup_steps: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    dropout: float | None = None
    cpus: float | None = None
    processes: int | None = Field(None, le=MAX_PROCESSES)
    auto_gpus: bool = False
    validates: bool = False  # whether the new length is validated, or goes straight to the refit
    max_averaged: int = 1  # trials, the winner included
    closing_seconds: float  # for scoring and saving, after the last step

    def as_searched(self) -> "FinalTraining":
        return FinalTraining(trial=self.trial, closing_seconds=self.closing_seconds)

    def cores(self) -> dict[str, Any]:
        return (
            {"resources.cpus": self.cpus, "resources.processes": self.processes}
            if self.cpus
            else {}
        )

    def overrides(self) -> dict[str, Any]:
        keys = ("examples", "warmup_steps", "batch_size", "lr")
        given = {f"train.{key}": getattr(self, key) for key in keys}
        given |= {"model.dropout": self.dropout} | self.cores()
        given |= {"resources.gpus": "auto"} if self.auto_gpus else {}
        return {key: value for key, value in given.items() if value is not None}


class TimeBudget(BaseModel):
    """Only time in which a command works on it counts, so an interrupted one keeps what is left."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    command: Literal["fit", "retrain"]
    flags: list[str] = []  # of `retrain`, by which the same command is recognised
    seconds: float = Field(gt=0, allow_inf_nan=False)
    spent: float = Field(0.0, allow_inf_nan=False)  # as of the last save
    search: SearchSize | None = None
    final: FinalTraining | None = None
    decisions: list[str] = []  # as sentences
    is_refitting: bool = False
    is_done: bool = False
    _origin: float = PrivateAttr()

    def model_post_init(self, _context: Any) -> None:
        self._origin = time.monotonic() - self.spent

    @property
    def used(self) -> float:
        return time.monotonic() - self._origin

    @property
    def left(self) -> float:
        return self.seconds - self.used

    def with_startup(self) -> "TimeBudget":
        """Count from the start of the command, if this is one: importing torch takes seconds."""
        if (began := COMMAND_BEGAN.get()) is not None:
            self._origin = began - self.spent
        return self

    @classmethod
    def read(cls, run: Folder) -> "TimeBudget | None":
        try:
            return cls.model_validate_json(run.read(_FILE))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError as error:
            cause = " ".join([*map(str, error.errors()[0]["loc"]), error.errors()[0]["msg"]])
            raise InputError(f"{run / _FILE}: is damaged ({cause}). Delete it.") from None

    def save(self, run: Folder) -> None:
        run.write_json(_FILE, self.model_dump() | {"spent": self.used})

    @contextmanager
    def kept_in(self, run: Folder) -> Iterator[None]:
        """Save it every few seconds during the block, so that a kill loses little of the count."""
        done = threading.Event()

        def keep() -> None:
            while not done.wait(_SAVE_SECONDS):
                with suppress(OSError):
                    self.save(run)

        self.save(run)
        thread = threading.Thread(target=keep, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            with suppress(OSError):
                self.save(run)


def unfinished_fit(run: Folder, more_time: str | float | None = None) -> TimeBudget | None:
    """The budget of a `fit` that has no model yet, with `more_time` added."""
    budget = TimeBudget.read(run)
    if not budget or budget.is_done or budget.command != "fit":
        return None
    if more_time is not None:
        budget.seconds = max(budget.seconds, budget.spent) + seconds_of(more_time)
    return budget


def with_time(overrides: Overrides, time: str | float | None) -> Overrides:
    """With a fit's time as the search's, so that the spec gets no default number of trials."""
    budget = {} if time is None else {"search.time": seconds_of(time)}
    return [*read_overrides(overrides), *read_overrides(budget)]


def forget_budget(run: Folder) -> None:
    (run / _FILE).delete()


def seconds_of(given: str | float) -> float:
    """The value of a `--time`."""
    try:
        return parse_duration(given)
    except ValueError as error:
        raise InputError(f"--time {error}.") from None
