"""qatune's real driver on the simulated back end, with trainings looked up in a table."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

from benchmarks.replay.clock import Outcome
from benchmarks.replay.table import Curve, Table
from cluster.backends.simulated import Simulated
from cluster.run.trial import Trial
from cluster.search.driver import Driver
from cluster.spec.plan import Plan, make_plan, plan_rungs
from cluster.spec.settings import SearchSettings
from qa_models.data.prepared import DataConfig
from trainables.causes import Diverged
from trainables.jobs import Report
from trainables.progress import Evaluation, Progress

# Only its size matters: as on SQuAD, a table's trials must be shorter than an epoch.
_DATA = DataConfig(train="synthetic:train:10000")


@cache
def _plan(table: Table) -> Plan:
    return make_plan(replace(table.spec, data=_DATA))


def search(table: Table, seed: int, workers: int, seconds: float, **changes: Any) -> Driver:
    """With the default settings under `search`, but for `changes`. It is cut off at `seconds`."""
    spec = replace(table.spec, search=SearchSettings(seed=seed, time=seconds, **changes))
    plan = replace(_plan(table), spec=spec, rungs=plan_rungs(spec, len(_plan(table).data.train)))
    curves: dict[int, Curve] = {}

    def advance(trial: Trial) -> tuple[float, Report]:
        if trial.number not in curves:
            curves[trial.number] = table.curve(trial.config)
        curve, examples = curves[trial.number], plan.rungs[len(trial.evaluations)]
        at = table.rungs.index(examples)
        needed = curve.train_seconds[at] - trial.train_seconds + curve.validation_seconds
        progress = Progress(
            examples=examples,
            seconds=trial.seconds + needed,
            train_seconds=curve.train_seconds[at],
            evaluations=trial.evaluations,
        )
        if at >= len(curve.f1):
            progress.break_down(Diverged(what="The loss", step=0, lr=0))
            return needed, Report(progress=progress)
        scores = {"loss": curve.loss[at], "f1": curve.f1[at], "em": 0}
        progress.evaluations.append(
            Evaluation(examples=examples, step=0, seconds=progress.seconds, **scores)
        )
        if examples == plan.rungs[-1]:
            progress.complete()
        return needed, Report(progress=progress)

    return Simulated(advance, workers, until=seconds).search(plan)


def play(table: Table, seed: int, workers: int, budgets: list[float], **changes: Any) -> Outcome:
    """It plans for its budget, so each budget is a search of its own."""
    unit, regrets = table.training_seconds / workers, []
    for budget in budgets:
        driver = search(table, seed, workers, budget * unit, **changes)
        pick = driver.dispatcher.favourite() or driver.record.trials[0]
        regrets.append(table.best - table.curve(pick.config).final_f1)
    completed = [trial for trial in driver.record.trials if trial.state == "completed"]
    ends = [t.spells[-1].ended for t in completed if t.evaluations[-1].f1 >= table.top]
    return Outcome(regrets, min(ends, default=math.inf) / unit)
