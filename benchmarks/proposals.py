"""The processor time of a proposal, and of all that the driver does for one trial.

The search is of `squad-gpu`'s space, on 64 simulated slots, with a formula in place of training.
"""

import math
import time
from dataclasses import replace
from statistics import fmean
from unittest.mock import patch

from cluster.backends.budget_simulation import synthetic_training
from cluster.backends.simulated import Simulated
from cluster.run.trial import Trial
from cluster.search.proposer import Proposer
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec

_TIMED = 30  # the last proposals


def milliseconds(sampler: str, trials: int) -> tuple[float, float]:
    """The mean time of a proposal, and from one proposal to the next."""
    plan = make_plan(load_spec("squad-gpu", {"data": {"train": "synthetic:train:10000"}}))
    search = plan.spec.search.model_copy(
        update={"sampler": sampler, "trials": trials, "time": None}
    )
    plan = replace(plan, spec=replace(plan.spec, search=search))
    plan.data.summary["validation_questions"] = 2000
    spans, propose = [], Proposer.propose

    def timed(proposer: Proposer) -> Trial | None:
        began, trial = time.process_time(), propose(proposer)
        spans.append((began, time.process_time()))
        return trial

    def quality(trial: Trial) -> float:
        return -10 * abs(math.log10(trial.config["train.lr"]) + 3)

    with patch.object(Proposer, "propose", timed):
        Simulated(synthetic_training(plan, 100, quality), 64).search(plan)
    whole = (spans[-1][1] - spans[-1 - _TIMED][1]) / _TIMED
    return 1000 * fmean(ended - began for began, ended in spans[-_TIMED:]), 1000 * whole


def main() -> None:
    print("| Sampler | Trials so far | A proposal | With scheduling |\n|---|---|---|---|")
    for sampler, trials in (("guided", 100), ("guided", 2000), ("gp", 100)):
        proposal, whole = milliseconds(sampler, trials)
        print(f"| `{sampler}` | {trials:,} | {proposal:.0f} ms | {whole:.0f} ms |", flush=True)


if __name__ == "__main__":
    main()
