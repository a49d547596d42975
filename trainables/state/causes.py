"""Why a training ended early or is waiting. Each cause holds its facts, and prints as a sentence.

Causes are stored in runs under their `kind`, so a kind and its fields can never be renamed.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

RATE_TOO_HIGH = "rate too high"
Suspect = Literal["rate too high", "rate too low", "no signal"]
Stage = Literal["building", "training", "validating"]


class _Cause(BaseModel):
    model_config = ConfigDict(frozen=True)

    @property
    def label(self) -> str:
        """A short label, by which tables group trials that failed in the same way."""
        return str(self)


class Diverged(_Cause):
    """The loss, a gradient or the weights became NaN or infinite."""

    kind: Literal["diverged"] = "diverged"
    what: str  # the quantity that was not finite, as the subject of a sentence
    step: int
    lr: float

    @property
    def label(self) -> str:
        return RATE_TOO_HIGH

    def __str__(self) -> str:
        return (
            f"{self.what} was not finite at step {self.step}, where the learning rate was "
            f"{self.lr:.2g}. The usual cause is a rate that is too high."
        )


class AtChance(BaseModel):
    """The evidence that a training is no better than a uniform guess."""

    step: int
    loss: float
    chance: float  # the loss of that guess
    peak_lr: float
    first_gradient_norm: float
    gradient_norm: float
    parameter_growth: float  # the parameter norm, as a multiple of the first

    def level(self) -> str:
        return f"{self.loss:.2f} (chance is {self.chance:.2f})"

    def norms(self) -> str:
        return (
            f"the gradient norm went from {self.first_gradient_norm:.2g} to "
            f"{self.gradient_norm:.2g} and the parameter norm ×{self.parameter_growth:.1f}"
        )


class FellBack(_Cause):
    """A collapse: the loss improved, then returned to chance level."""

    kind: Literal["fell_back"] = "fell_back"
    best_step: int
    best_loss: float
    now: AtChance

    @property
    def label(self) -> str:
        return RATE_TOO_HIGH

    def __str__(self) -> str:
        return (
            f"The loss fell to {self.best_loss:.2f} by step {self.best_step} and was back at "
            f"{self.now.level()} by step {self.now.step}, while {self.now.norms()}: the learning "
            f"rate, which reached {self.now.peak_lr:.2g}, is likely too high."
        )


class NeverLearned(_Cause):
    """A collapse: the loss never left chance level."""

    kind: Literal["never_learned"] = "never_learned"
    suspect: Suspect
    warmup_steps: int
    now: AtChance

    @property
    def label(self) -> str:
        return self.suspect

    def __str__(self) -> str:
        rate = f"the learning rate of {self.now.peak_lr:.2g}"
        suspicion = {
            "rate too high": f"{rate} is likely too high, or its warm-up too short",
            "rate too low": f"the weights barely moved, so {rate} is likely too low",
            "no signal": "the reader likely gets no signal, so check that the answers fit their "
            "questions",
        }[self.suspect]
        return (
            f"The loss was still {self.now.level()} at step {self.now.step}, "
            f"{self.now.step - self.warmup_steps} steps after the rate was up, while "
            f"{self.now.norms()}: {suspicion}."
        )


class TooLarge(_Cause):
    """The model, or a single example, does not fit in memory."""

    kind: Literal["too_large"] = "too_large"
    what: Literal["model", "example"]
    message: str  # torch's

    @property
    def label(self) -> str:
        return "too large"

    def __str__(self) -> str:
        if self.what == "model":
            return f"The model does not fit: {self.message}"
        return f"Not even one example at a time fits: {self.message}"


class Raised(_Cause):
    """The trial raised an exception."""

    kind: Literal["raised"] = "raised"
    exception: str  # the name of its class
    message: str

    @property
    def label(self) -> str:
        return self.exception

    def __str__(self) -> str:
        return f"{self.exception}: {self.message}"


class Hung(_Cause):
    """The trial's heartbeat stopped. `worker/supervisor.py` detects this."""

    kind: Literal["hung"] = "hung"
    stage: Stage
    seconds: float

    @property
    def label(self) -> str:
        return "hung"

    def __str__(self) -> str:
        doing = "building its model" if self.stage == "building" else self.stage
        return (
            f"It made no progress for {self.seconds:.0f} seconds while {doing}. Its log shows "
            "where. If it was only slow, raise resources.patience."
        )


class ProcessDied(_Cause):
    kind: Literal["process_died"] = "process_died"
    times: int = 1
    how: str = ""  # the signal or the exit status, where it is known

    def __str__(self) -> str:
        how = f" ({self.how})" if self.how else ""
        if self.times == 1:
            return f"Its process died{how}."
        guess = ", perhaps for lack of memory" if self.how in ("", "SIGKILL") else ""
        return f"Its process died {self.times} times{how}{guess}."


class NodeLost(_Cause):
    kind: Literal["node_lost"] = "node_lost"

    def __str__(self) -> str:
        return "Its node was lost."


class WorkerDidNotStart(_Cause):
    kind: Literal["worker_did_not_start"] = "worker_did_not_start"

    def __str__(self) -> str:
        return "Ray could not start a worker for it, as on a full disk. Its log has Ray's error."


class CrowdedOut(_Cause):
    """The node ran out of memory, most of which another trial or program held."""

    kind: Literal["crowded_out"] = "crowded_out"
    by: int | None = None  # the number of a trial

    def __str__(self) -> str:
        if self.by is None:
            return "Its node was out of memory before it could start."
        return f"Its node ran out of memory, of which trial {self.by} held the most."


class OutgrewShare(_Cause):
    """The trial ran out of its fraction of a GPU, and is retried with a larger one."""

    kind: Literal["outgrew_share"] = "outgrew_share"
    share: float  # of a GPU
    next_share: float

    def __str__(self) -> str:
        return f"It ran out of memory in {self.share:.0%} of a GPU, and gets {self.next_share:.0%}."


class OutOfTime(_Cause):
    """The search's time budget ended the trial."""

    kind: Literal["out_of_time"] = "out_of_time"
    foreseen: bool = False  # time was left, but not enough to reach the next rung

    def __str__(self) -> str:
        if self.foreseen:
            return "Too little of the search's time was left for its next rung."
        return "The search's time ran out."


class AwaitsRivals(_Cause):
    """Paused until its rung has enough results for a promotion."""

    kind: Literal["awaits_rivals"] = "awaits_rivals"

    def __str__(self) -> str:
        return "It waits for more trials to be compared with."


class HeldBack(_Cause):
    """Paused at a rung while more configs were started. Only runs of 0.1.0 have it."""

    kind: Literal["held_back"] = "held_back"
    place: int  # counted from 1
    rivals: int  # the trials at that rung, itself included
    examples: int  # the rung

    def __str__(self) -> str:
        return (
            f"It was number {self.place} of {self.rivals} after {self.examples:,} examples, and "
            "was held back while more configs were tried."
        )


class Outranked(_Cause):
    """Stopped early, since other trials did better at its rung."""

    kind: Literal["outranked"] = "outranked"
    place: int  # counted from 1
    rivals: int  # the trials at that rung, itself included
    metric: str
    examples: int  # the rung
    reduction: int | None = None  # if a fixed share of each rung goes on

    def __str__(self) -> str:
        metric = "score and loss" if self.metric == "both" else self.metric
        rule = f", and the best 1 in {self.reduction} go on" if self.reduction else ""
        return (
            f"It was number {self.place} of {self.rivals} by {metric} after "
            f"{self.examples:,} examples{rule}."
        )


class PredictedWorse(_Cause):
    """Stopped early, since the model of the scores expects other trials to end better."""

    kind: Literal["predicted_worse"] = "predicted_worse"
    examples: int  # the rung
    chance: float  # of ending above the leader
    leader: int  # the trial with the best prediction

    def __str__(self) -> str:
        chance = f"a {self.chance:.0%}" if self.chance >= 0.01 else "under a 1%"
        return (
            f"After {self.examples:,} examples, it was given {chance} chance of ending above "
            f"trial {self.leader}, which was expected to end best."
        )


class Sentence(_Cause):
    """A cause from an old run, which stored only its text."""

    kind: Literal["sentence"] = "sentence"
    text: str
    group: str

    @property
    def label(self) -> str:
        return self.group

    def __str__(self) -> str:
        return self.text


Cause = Annotated[
    Diverged
    | FellBack
    | NeverLearned
    | TooLarge
    | Raised
    | Hung
    | ProcessDied
    | NodeLost
    | WorkerDidNotStart
    | CrowdedOut
    | OutgrewShare
    | OutOfTime
    | AwaitsRivals
    | HeldBack
    | Outranked
    | PredictedWorse
    | Sentence,
    Field(discriminator="kind"),
]
