"""A group of runs for each search, in WANDB_PROJECT or else in the project `qatune`."""

import os
from typing import Any

import wandb

from cluster.tracking.tracker import Row, Tracked

# A stopped trial's run stays open for its promotion, since an offline run cannot be reopened.
_MAX_OPEN = 64


class Tracker:
    def __init__(self) -> None:
        self._open: dict[str, Any] = {}  # the longest unused first
        self._resting: set[str] = set()

    def update(self, run: Tracked, rows: list[Row]) -> None:
        theirs = self._open[run.id] = self._open.pop(run.id, None) or _opened(run)
        for number, (examples, row) in enumerate(rows, run.earlier_rows):
            # Offline, a resumed run would count its rows from 0 again.
            theirs.log(row | {"examples": examples}, step=number, commit=True)
        theirs.summary.update(run.outcome())
        self._resting.discard(run.id)
        if run.trial.state == "completed" or run.trial.broken:
            self._open.pop(run.id).finish(exit_code=int(run.trial.broken))
        elif run.trial.state != "running":
            self._resting.add(run.id)
        if len(self._resting) > _MAX_OPEN:
            oldest = next(each for each in self._open if each in self._resting)
            self._resting.remove(oldest)
            self._open.pop(oldest).finish()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].finish()


def _opened(run: Tracked) -> Any:
    # The driver's console and machine say nothing about a trial.
    settings = wandb.Settings(silent=True, console="off", x_disable_stats=True, x_disable_meta=True)
    theirs = wandb.init(
        project=os.environ.get("WANDB_PROJECT", "qatune"),
        group=run.group,
        id=run.id,
        name=run.name,
        config=run.trial.config,
        resume="allow",
        reinit="create_new",
        settings=settings,
    )
    theirs.define_metric("*", step_metric="examples")
    return theirs
