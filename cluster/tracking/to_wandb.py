"""The W&B tracker: a group of runs per search, in WANDB_PROJECT or else the project `qatune`."""

import os
from typing import Any

import wandb

from cluster.tracking.tracker import Row, TrackedRun
from qa_models.errors import InputError

# A stopped trial's run stays open for its promotion, since an offline run cannot be reopened.
_MAX_PAUSED_RUNS = 64


class Tracker:
    def __init__(self) -> None:
        # Left to itself, wandb would ask for a key at the terminal, and wait for ever.
        is_online = wandb.setup().settings.mode in ("online", "shared")
        if is_online and not (wandb.run or wandb.login(prompt=False, verify=False)):
            raise InputError("no one is logged in. Run `wandb login`, or set WANDB_API_KEY")
        self._open: dict[str, Any] = {}  # least recently used first
        self._paused: set[str] = set()

    def update(self, run: TrackedRun, rows: list[Row]) -> None:
        wandb_run = self._open[run.id] = self._open.pop(run.id, None) or _open_run(run)
        for number, (examples, row) in enumerate(rows, run.earlier_rows):
            # Offline, a resumed run would count its rows from 0 again.
            wandb_run.log(row | {"examples": examples}, step=number, commit=True)
        wandb_run.summary.update(run.outcome())
        self._paused.discard(run.id)
        if run.trial.state == "completed" or run.trial.broken:
            self._open.pop(run.id).finish(exit_code=int(run.trial.broken))
        elif run.trial.state != "running":
            self._paused.add(run.id)
        if len(self._paused) > _MAX_PAUSED_RUNS:
            oldest = next(each for each in self._open if each in self._paused)
            self._paused.remove(oldest)
            self._open.pop(oldest).finish()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].finish()


def _open_run(run: TrackedRun) -> Any:
    # The driver's console and machine say nothing about a trial.
    settings = wandb.Settings(silent=True, console="off", x_disable_stats=True, x_disable_meta=True)
    wandb_run = wandb.init(
        project=os.environ.get("WANDB_PROJECT", "qatune"),
        group=run.group,
        id=run.id,
        name=run.name,
        config=run.trial.config,
        resume="allow",
        reinit="create_new",
        settings=settings,
    )
    wandb_run.define_metric("*", step_metric="examples")
    return wandb_run
