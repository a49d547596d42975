"""What a second search gains from `next.yaml`, against the old spec in the same time."""

import copy
from typing import NamedTuple

from benchmarks.calibration.searches import continued
from benchmarks.calibration.truth import Truth
from cluster.run.record import RunRecord
from qatune.analysis.audit.next_spec import next_spec
from qatune.analysis.stats.evidence import Evidence


class Outcome(NamedTuple):
    gain: float  # in the true F1 of the winner
    compute: float  # what `next.yaml` used, over what the old spec used
    change: str


def follow(record: RunRecord, truth: Truth) -> Outcome | None:
    """Run a second search with `next.yaml` and one with the old spec, and compare the winners.

    Both inherit the first search's trials and have the same seed. None if all those trials broke,
    since they then took almost no time.
    """
    suggested = next_spec(Evidence(record.info, record.info.ranked(record.trials)), "earlier")
    old = copy.deepcopy(record.info.spec)
    old["search"]["seed"] = suggested["search"]["seed"]
    changes = {
        "the grace raised": suggested["search"]["grace"] != old["search"]["grace"],
        "a range changed": any(suggested[key] != old[key] for key in ("model", "train")),
        "only configs listed": bool(suggested["search"]["first"]),
    }
    if not record.winner():
        return None
    if not any(changes.values()):
        return Outcome(0.0, 1.0, "nothing changed")  # the two searches would be the same
    runs = [continued(spec, record, truth) for spec in (suggested, old)]
    ours, theirs = (truth.f1(run.winner().config) for run in runs)
    spent = [sum(s.ended - s.began for trial in run.trials for s in trial.spells) for run in runs]
    return Outcome(ours - theirs, spent[0] / spent[1], max(changes, key=changes.get))
