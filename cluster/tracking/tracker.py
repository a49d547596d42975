"""The interface of experiment trackers. Their settings come from the environment, never a run."""

from typing import Any, NamedTuple, Protocol

from cluster.run.trial import Trial

# The training examples so far, and metrics by name.
Row = tuple[int, dict[str, float]]


class TrackedRun(NamedTuple):
    """A trial, as one run of a tracker."""

    search: str  # its name
    group: str  # distinguishes this search from others of the same name
    id: str  # the same for this trial at every resume
    trial: Trial
    earlier_rows: int  # the number of rows already sent, also by earlier drivers
    rule: str  # the name of the scoring rule

    @property
    def name(self) -> str:
        return f"trial-{self.trial.number:04d}"

    def outcome(self) -> dict[str, Any]:
        return {"state": self.trial.state, "reason": self.trial.reason, "rule": self.rule}


class Tracker(Protocol):
    def update(self, run: TrackedRun, rows: list[Row]) -> None:
        """Add rows to the trial's run, which may not exist yet, and note its state."""

    def close(self) -> None:
        """The search has ended or is interrupted."""
