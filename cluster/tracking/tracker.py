"""What a tracker is given. Where it keeps its runs is in the user's environment, never in a run."""

from typing import Any, NamedTuple, Protocol

from cluster.run.trial import Trial

# The training examples so far, and metrics by name.
Row = tuple[int, dict[str, float]]


class Tracked(NamedTuple):
    search: str  # its name
    group: str  # tells this search from others of that name
    id: str  # the same for this trial at every resume
    trial: Trial
    earlier_rows: int  # how many it has been sent, also by earlier drivers
    rule: str  # whose rules give its scores

    @property
    def name(self) -> str:
        return f"trial-{self.trial.number:04d}"

    def outcome(self) -> dict[str, Any]:
        return {"state": self.trial.state, "reason": self.trial.reason, "rule": self.rule}


class Tracker(Protocol):
    def update(self, run: Tracked, rows: list[Row]) -> None:
        """Add rows to the trial's run, which may not exist yet, and note its state."""

    def close(self) -> None:
        """The search has ended or is interrupted."""
