"""What a second search gains, as long as the first, by what the audit of the first has found."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.calibration.searches import Task, continued
from cluster.run.record import RunRecord
from qatune.analysis.audit.next_spec import next_spec, widened_ranges
from qatune.analysis.audit.recommendation import is_searched_out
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
    spec, kind = next_spec(evidence, "earlier"), NO_MORE_SEARCH
    if not is_searched_out(evidence):
        kind = "wider range" if widened_ranges(evidence) else "more trials"
    f1 = task.f1(continued(spec, record, task).winner().config)
    yield Outcome(kind, f1 - task.f1(winner.config))
    if kind == "wider range":
        old = spec | {section: record.info.spec[section] for section in ("model", "train")}
        old["search"] = spec["search"] | {"first": []}
        gain = f1 - task.f1(continued(old, record, task).winner().config)
        yield Outcome("wider range, against searching the old one on", gain)
