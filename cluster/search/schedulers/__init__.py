"""Schedulers decide which trials are trained further. `search.scheduler: NAME` loads `NAME.py`.

A scheduler only compares trials. Whatever it says, the dispatcher enforces the budget, resumes
interrupted trials, and trains a winner to the end.

To add one, write `NAME.py` here with a `SCHEDULER` class, and add the name to `SchedulerName` in
`cluster/spec/settings.py`. `none.py` is the shortest, and docs/development.md has an example.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol

from cluster.run.trial import Trial
from cluster.search.state import SearchState
from trainables.state.causes import Cause


class Scheduler(Protocol):
    """Decides from the search state alone, so that a resumed search makes the same decisions."""

    def __init__(self, search: SearchState) -> None: ...

    def judge(self, trial: Trial, rung: int) -> Cause | None:
        """Why a trial that has just been scored at a rung should stop there; None if it goes on."""

    def promotions(self) -> Iterator[Trial]:
        """The stopped trials that should go on before a new one starts, the most urgent first."""

    def checkpoints_to_keep(self) -> Iterator[Trial]:
        """Stopped trials that it may promote later, besides the best few at each rung."""


def load_scheduler(search: SearchState) -> Scheduler:
    return import_module(f"{__name__}.{search.settings.scheduler}").SCHEDULER(search)
