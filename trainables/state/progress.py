"""What a training has done so far, as plain data. Reading it needs no torch."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from trainables.state.causes import (
    RATE_TOO_HIGH,
    Cause,
    Diverged,
    FellBack,
    NeverLearned,
    TooLarge,
)

State = Literal[
    "running",
    "interrupted",
    "completed",
    "stopped",
    "diverged",
    "collapsed",
    "out_of_memory",
    "failed",
]
# Final states in which the config trained badly. `failed` is different: an error ended the trial.
UNHEALTHY: tuple[State, ...] = ("diverged", "collapsed", "out_of_memory")


class Point(BaseModel):
    """One point of the training curve. Losses and gradient norm are means since the last point."""

    step: int
    loss: float
    chance: float  # the loss of a uniform guess on the same batches
    lr: float
    gradient_norm: float
    parameter_norm: float


class Evaluation(BaseModel):
    """Validation scores at a rung, which is a number of examples."""

    examples: int
    step: int
    seconds: float
    em: float
    f1: float
    loss: float
    threshold: float | None = None  # of a span's score, below which no answer is given
    # Under `search.seeds`, each seed's em, f1 and loss. The fields above are then their means.
    by_seed: list[dict[str, float]] = []

    def scores(self) -> dict[str, float]:
        return {"em": self.em, "f1": self.f1, "loss": self.loss}


class Progress(BaseModel):
    """A training's state, counters, resource use and validation results."""

    state: State = "running"
    cause: Cause | None = None  # why it is in this state, unless it is running or completed
    reason: str = ""  # the cause as a sentence
    step: int = 0
    examples: int = 0
    total_steps: int | None = None  # under a deadline: the steps that it is expected to have in all
    seconds: float = 0.0  # training and validating
    train_seconds: float = 0.0
    cpu_seconds: float = 0.0  # the processor time of `train_seconds`, over all threads
    parameters: int = 0
    latency_ms: float | None = None  # of one typical question; measured with the first validation
    peak_memory_mb: float = 0.0  # of the process, which may have run earlier trials
    peak_gpu_mb: float = 0.0
    device: str = ""
    batch_parts: int = 1  # above 1 once a batch has had to be split to fit
    evaluations: list[Evaluation] = []
    # Once it is complete: the F1 on each validation question, as `question_scores` packs it.
    question_f1: str = Field("", pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$")

    def complete(self) -> None:
        self._set_state("completed", None)

    def mark_broken(self, cause: Diverged | FellBack | NeverLearned | TooLarge) -> None:
        """End the training in the unhealthy state that matches `cause`."""
        if isinstance(cause, Diverged):
            self._set_state("diverged", cause)
        elif isinstance(cause, TooLarge):
            self._set_state("out_of_memory", cause)
        else:
            self._set_state("collapsed", cause)

    def mark_part_broken(self, part: "Progress", name: str) -> None:
        """End a trial of several trainings, because the one on `name`, a seed or a fold, broke."""
        self._set_state(part.state, part.cause)
        self.reason = f"On {name}: {part.reason}"

    def _set_state(self, state: State, cause: Cause | None) -> None:
        self.state, self.cause, self.reason = state, cause, str(cause or "")

    def summary(self) -> dict[str, Any]:
        throughput = {"examples_per_second": self.examples / max(self.train_seconds, 1e-9)}
        return (
            self.model_dump(include=Progress.model_fields.keys() - {"question_f1", "total_steps"})
            | throughput
        )

    @property
    def unstable(self) -> bool:
        """Whether it broke in a way that points to too high a learning rate."""
        return self.cause is not None and self.cause.label == RATE_TOO_HIGH

    @property
    def broken(self) -> bool:
        """Whether it ended in a way that it cannot be continued from."""
        return self.state == "failed" or self.state in UNHEALTHY
