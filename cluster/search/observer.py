"""Callbacks for following a search's progress."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from cluster.logs import notes_to
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.search.budget import Budget

if TYPE_CHECKING:
    from cluster.spec.plan import Plan


class Observer:
    """Receives a search's events. Override the methods that you need."""

    def planned(self, plan: "Plan") -> None:
        """The spec and the data are checked."""

    def started(self, record: RunRecord, budget: Budget) -> None:
        """The search begins or goes on. Both objects stay up to date."""

    def retraining(self, record: RunRecord) -> None:
        """The search of a `fit` has ended. Later events are those of the final training."""

    def noted(self, note: str) -> None:
        """Something that the user should know, and that does not end the search."""

    def progressed(self, trial: Trial) -> None:
        """A trial has reported, as it does every few seconds."""

    def changed(self, trial: Trial) -> None:
        """A trial has started, reached a rung or ended."""


def notifying(observer: Observer) -> AbstractContextManager[None]:
    """Pass the block's notes and warnings to `observer.noted`, if it overrides that method."""
    is_overridden = getattr(observer.noted, "__func__", None) is not Observer.noted
    return notes_to(observer.noted) if is_overridden else nullcontext()
