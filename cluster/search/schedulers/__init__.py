"""Policies decide which trials are trained further. `search.scheduler: NAME` takes `NAME.py`.

A policy only compares trials. The dispatcher keeps to the budget, takes up interrupted trials, and
sees to it that a winner is trained to the end, whatever the policy says.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol

from cluster.run.trial import Trial
from cluster.search.state import SearchState
from trainables.state.causes import Cause


class Scheduler(Protocol):
    """Decides from the situation alone, so that a resumed search goes on as it would have."""

    def __init__(self, search: SearchState) -> None: ...

    def judge(self, trial: Trial, rung: int) -> Cause | None:
        """Why a trial that has just been scored at a rung should stop there; None if it goes on."""

    def promotions(self) -> Iterator[Trial]:
        """The stopped trials that should go on before a new one starts, the most urgent first."""

    def reserves(self) -> Iterator[Trial]:
        """Stopped trials that it plans to promote later, whose checkpoints should be kept."""


def load_scheduler(search: SearchState) -> Scheduler:
    return import_module(f"{__name__}.{search.settings.scheduler}").SCHEDULER(search)
