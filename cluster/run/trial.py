"""One config in a search: what it has done so far, and the ways in which its state changes.

start() -> running -- take() ---> completed, diverged, collapsed or out_of_memory
             ^ |   -- fail() ---> failed
             | +----- stop() ---> stopped, or interrupt() -> interrupted
             +------- start() again, from either of those two
"""

from typing import Any

from pydantic import BaseModel, Field

from trainables.state.causes import Cause, OutgrewShare
from trainables.state.progress import Evaluation, Progress


class Attempt(BaseModel):
    """A stretch of time in which a trial ran without a break, in seconds since the search began."""

    began: float
    ended: float
    node: str = ""


class Trial(Progress):
    number: int
    config: dict[str, Any]  # flat, with every default filled in
    listed: int | None = None  # its position among the configs that the spec lists to try first
    recipe: bool = False  # whether its config is the one that is known to work for its model
    proposer: str = ""  # who chose its config, if that was recorded
    length: int | None = None  # of its whole training in examples, if that is not the last rung
    origin: str | None = None  # the earlier run and trial that it was taken over from
    least_gpus: float = Field(0.0, ge=0, le=1)  # above 0 once it has outgrown its share of a GPU
    spells: list[Attempt] = Field(default_factory=list)

    def at(self, rung: int) -> Evaluation | None:
        """The scores at a rung, counted from 0."""
        return self.evaluations[rung] if rung < len(self.evaluations) else None

    def start(self, now: float) -> None:
        """Begin a new attempt."""
        self._set_state("running", None)
        self.spells.append(Attempt(began=now, ended=now))

    def is_ahead_of(self, progress: Progress) -> bool:
        """Whether a worker has lost the checkpoint, and is training up to where the trial was."""
        ours = self.step, len(self.evaluations)
        return progress.state == "running" and (progress.step, len(progress.evaluations)) < ours

    def take(self, progress: Progress) -> None:
        """Take over what a worker reports. Earlier figures stay, since decisions rest on them."""
        evaluations = self.evaluations + progress.evaluations[len(self.evaluations) :]
        latency = self.latency_ms or progress.latency_ms
        for name, value in progress:
            setattr(self, name, value)
        self.evaluations, self.latency_ms = evaluations, latency

    def stop(self, cause: Cause | None = None) -> None:
        """The search does not want more of it for now. Without a cause, it keeps the one it has."""
        self._set_state("stopped", cause or self.cause)

    def interrupt(self, cause: Cause | None = None) -> None:
        """It should go on as soon as it can. Without a cause, it keeps the one it has."""
        self._set_state("interrupted", cause or self.cause)

    def outgrow(self, share: float) -> None:
        """It ran out of memory in this share of a GPU, and goes on with twice as much."""
        self.least_gpus = 2 * share if share <= 0.25 else 1.0  # above a half, none could join it
        self.interrupt(OutgrewShare(share=share, next_share=self.least_gpus))

    def fail(self, cause: Cause) -> None:
        self._set_state("failed", cause)
