"""No early stopping: the baseline of Bergstra and Bengio (2012), "Random Search for
Hyper-Parameter Optimization", in which every trial is trained to the end.
"""

from collections.abc import Iterator

from cluster.run.trial import Trial
from cluster.search.schedulers import Scheduler
from cluster.search.state import SearchState
from trainables.state.causes import Cause


class FinishAll:
    def __init__(self, search: SearchState) -> None:
        self._search = search

    def judge(self, trial: Trial, rung: int) -> Cause | None:
        return None

    def promotions(self) -> Iterator[Trial]:
        """The trials that the time budget, or the run's previous scheduler, has stopped."""
        return (t for t in self._search.rung_results.ranked() if t.state == "stopped")

    def checkpoints_to_keep(self) -> Iterator[Trial]:
        return iter(())


SCHEDULER: type[Scheduler] = FinishAll
