"""A trial: its config, its progress and its state transitions.

start() -> running -- update() -> completed, diverged, collapsed or out_of_memory
             ^ |   -- fail() ---> failed
             | +----- stop() ---> stopped, or interrupt() -> interrupted
             +------- start() again, from either of those two
"""

from typing import Any

from pydantic import BaseModel, Field

from trainables.state.causes import Cause, OutgrewShare
from trainables.state.progress import Evaluation, Progress

BASELINE = "baseline"  # the proposer of the usual fine-tuning of the best untuned model


class Attempt(BaseModel):
    """One uninterrupted period of a trial's training, in seconds since the search began."""

    began: float
    ended: float
    node: str = ""


class Trial(Progress):
    number: int
    config: dict[str, Any]  # flat, with every default filled in
    listed: int | None = None  # its position among the configs that the spec lists to try first
    recipe: bool = False  # whether its config is its model's recipe
    proposer: str = ""  # the sampler that proposed its config, if recorded
    length: int | None = None  # of its whole training in examples, if that is not the last rung
    origin: str | None = None  # "RUN#NUMBER" if it was copied from another run
    least_gpus: float = Field(0.0, ge=0, le=1)  # its minimum share of a GPU, after an OOM
    spells: list[Attempt] = Field(default_factory=list)

    def at(self, rung: int) -> Evaluation | None:
        """The scores at a rung, counted from 0."""
        return self.evaluations[rung] if rung < len(self.evaluations) else None

    def start(self, now: float) -> None:
        """Begin a new attempt."""
        self._set_state("running", None)
        self.spells.append(Attempt(began=now, ended=now))

    def is_ahead_of(self, progress: Progress) -> bool:
        """Whether `progress` is from a worker that lost the checkpoint and is still catching up."""
        ours = self.step, len(self.evaluations)
        return progress.state == "running" and (progress.step, len(progress.evaluations)) < ours

    def update(self, progress: Progress) -> None:
        """Update from a worker's report. Earlier scores are kept, since the scheduler used them."""
        evaluations = self.evaluations + progress.evaluations[len(self.evaluations) :]
        latency = self.latency_ms or progress.latency_ms
        for name, value in progress:
            setattr(self, name, value)
        self.evaluations, self.latency_ms = evaluations, latency

    def stop(self, cause: Cause | None = None) -> None:
        """Pause it until the scheduler promotes it. Without `cause`, the current cause is kept."""
        self._set_state("stopped", cause or self.cause)

    def interrupt(self, cause: Cause | None = None) -> None:
        """Mark it to be resumed as soon as possible. Without `cause`, the current cause is kept."""
        self._set_state("interrupted", cause or self.cause)

    def double_gpu_share(self, share: float) -> None:
        """Handle running out of memory in `share` of a GPU: resume with twice that share."""
        self.least_gpus = 2 * share if share <= 0.25 else 1.0  # over half fills a GPU anyway
        self.interrupt(OutgrewShare(share=share, next_share=self.least_gpus))

    def fail(self, cause: Cause) -> None:
        self._set_state("failed", cause)
