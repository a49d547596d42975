"""A run, opened for reading."""

from typing import Any

from cluster.record import RunRecord, Trial
from cluster.status import open_as_it_stands
from trainables.progress import Point
from trainables.storage import Location

Row = dict[str, Any]


class Run:
    def __init__(self, record: RunRecord) -> None:
        self.record = record

    @property
    def folder(self) -> Location:
        """A `Path`, or an s3:// address."""
        return self.record.folder.location

    @property
    def trials(self) -> list[Trial]:
        """Best first: by the rung reached, then by the score at that rung."""
        return self.record.info.ranked(self.record.trials)

    @property
    def winner(self) -> Trial | None:
        """The best fully trained trial."""
        return self.record.winner()

    def history(self, trial: Trial) -> list[Point]:
        return self.record.history(trial)

    def rows(self) -> list[Row]:
        """A row for each trial, best first. Scores are from its last rung, at `rung` examples."""
        return [_row(trial) for trial in self.trials]


def load_run(folder: Location) -> Run:
    """Open a run, whether it is finished, interrupted or still going."""
    return Run(open_as_it_stands(folder))


def _row(trial: Trial) -> Row:
    last = trial.evaluations[-1] if trial.evaluations else None
    return {
        "trial": trial.number,
        "state": trial.state,
        "step": trial.step,
        "examples": trial.examples,
        "rung": last and last.examples,
        **{name: getattr(last, name, None) for name in ("f1", "em", "loss")},
        "seconds": trial.seconds,
        "parameters": trial.parameters,
        "reason": trial.reason,
        **trial.config,
    }
