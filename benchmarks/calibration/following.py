"""What following the advice on ranges and trials gains: a second search, as long as the first."""

from collections.abc import Iterator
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
    gain: float  # in true F1, or on test questions, of the further work over none

    @property
    def is_hit(self) -> bool:
        return self.gain < MAX_FORGONE_F1 if self.kind == NO_MORE_SEARCH else self.gain > 0


def follow(record: RunRecord, task: Task) -> Iterator[Outcome]:
    """The second search is that of `next.yaml`. A wider range is also held against the old one."""
    evidence = Evidence(record.info, record.info.ranked(record.trials))
    if not ((winner := record.winner()) and evidence.surface(evidence.rung)):
        return
    situation = Situation(evidence, "earlier", "next.yaml", None, None)
    advice, spec = wider_range(situation) or more_trials(situation), next_spec(evidence, "earlier")
    f1 = task.f1(continued(spec, record, task).winner().config)
    yield Outcome(advice.kind if advice else NO_MORE_SEARCH, f1 - task.f1(winner.config))
    if advice and advice.kind == "wider range":
        old = spec | {section: record.info.spec[section] for section in ("model", "train")}
        old["search"] = spec["search"] | {"first": []}
        gain = f1 - task.f1(continued(old, record, task).winner().config)
        yield Outcome("wider range, against searching the old one on", gain)
