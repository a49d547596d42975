"""What following the advice on ranges and trials gains: a second search, as long as the first."""

from typing import NamedTuple

from benchmarks.calibration.searches import Task, continued
from cluster.run.record import RunRecord
from qatune.analysis.audit.next_spec import next_spec
from qatune.analysis.audit.recommendation import Situation, more_trials, wider_range
from qatune.analysis.stats.evidence import Evidence

NO_MORE_SEARCH = "no more search"
MAX_FORGONE_F1 = 1.0  # stopping was right if as much search again gains less


class Outcome(NamedTuple):
    kind: str  # of the advice
    gain: float  # in F1 on new questions, of the further work over none

    @property
    def is_hit(self) -> bool:
        return self.gain < MAX_FORGONE_F1 if self.kind == NO_MORE_SEARCH else self.gain > 0


def follow(record: RunRecord, task: Task) -> Outcome | None:
    """The second search is that of `next.yaml`. None if the first supports no advice."""
    evidence = Evidence(record.info, record.info.ranked(record.trials))
    if not ((winner := record.winner()) and evidence.surface(evidence.rung)):
        return None
    situation = Situation(evidence, "earlier", "next.yaml", None, None)
    advice = wider_range(situation) or more_trials(situation)
    second = continued(next_spec(evidence, "earlier"), record, task)
    gain = task.f1(second.winner().config) - task.f1(winner.config)
    return Outcome(advice.kind if advice else NO_MORE_SEARCH, gain)
