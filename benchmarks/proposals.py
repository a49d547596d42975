"""How long the default sampler takes to propose a config, after 100 trials and after 2,000.

The search is of `squad-gpu`'s space, on 64 simulated slots, with a formula in place of training.
"""

import math
import time
from dataclasses import replace
from statistics import median

from cluster.backends.budget_simulation import synthetic_training
from cluster.backends.simulated import Simulated
from cluster.search.proposer import Proposer
from cluster.search.state import SearchState
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec

_TIMED = 50


def main() -> None:
    changes = {"data": {"train": "synthetic:train:10000"}, "search.sampler": "random"}
    plan = make_plan(load_spec("squad-gpu", changes))
    advance = synthetic_training(
        plan, 100, lambda trial: -abs(math.log10(trial.config["train.lr"]) + 3)
    )
    print("| Trials so far | A proposal by `guided` | By `tpe` |\n|---|---|---|")
    for trials in (100, 2000):
        spec = replace(plan.spec, search=plan.spec.search.model_copy(update={"trials": trials}))
        driver, cells = Simulated(advance, 64).search(replace(plan, spec=spec)), []
        for name in ("guided", "tpe"):
            search, seconds = SearchState(driver.record, driver.plan, driver.budget), []
            search.settings = spec.search.model_copy(update={"sampler": name})
            proposer = Proposer(plan, search)
            for seed in range(_TIMED):
                search.settings = search.settings.model_copy(update={"seed": seed})
                began = time.process_time()
                proposer.propose()
                seconds.append(time.process_time() - began)
            cells.append(f"{1000 * median(seconds):.0f} ms")
        print(f"| {trials:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
