"""No early stopping: the baseline of Bergstra and Bengio (2012), "Random Search for
Hyper-Parameter Optimization", in which every trial is trained to the end.
"""

from collections.abc import Iterator

from cluster.run.trial import Trial
from cluster.search.schedulers import Policy
from cluster.search.state import Situation
from trainables.state.causes import Cause


class FinishAll:
    def __init__(self, search: Situation) -> None:
        self._search = search

    def judge(self, trial: Trial, rung: int) -> Cause | None:
        return None

    def promotions(self) -> Iterator[Trial]:
        """Those that the time, or an earlier policy, has stopped."""
        return (t for t in self._search.standings.ranked() if t.state == "stopped")

    def reserves(self) -> Iterator[Trial]:
        return iter(())


POLICY: type[Policy] = FinishAll
