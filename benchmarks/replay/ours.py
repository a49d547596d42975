"""qatune's real driver on the simulated back end, with trainings looked up in a table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.replay.clock import Outcome
from benchmarks.replay.table import Curve, Task
from cluster.backends.simulated import Simulated
from cluster.run.create import add_plan, new_record
from cluster.run.transfer_history import TransferHistory, save_history
from cluster.run.trial import Trial
from cluster.search.driver import Driver
from cluster.spec.plan import Plan, make_plan, plan_rungs
from cluster.spec.settings import SearchSettings
from cluster.spec.spec import load_spec
from qa_models.dataset.config import DataConfig
from trainables.state.causes import Diverged
from trainables.state.progress import Evaluation, Progress
from trainables.storage.memory import MemoryFolder
from trainables.worker.jobs import Report

# Only its size matters: as on SQuAD, a table's trials must be shorter than an epoch.
_DATA = DataConfig(train="synthetic:train:10000")
_MANY_QUESTIONS = 10_000  # assumed of a task whose spec has no `validation_limit`


@cache
def _default_search() -> SearchSettings:
    spec = {"data": {"train": _DATA.train}, "model": {"name": "bidaf"}, "search": {"time": 1}}
    return load_spec(spec).search


@cache
def _plan(table: Task) -> Plan:
    return make_plan(replace(table.spec, data=_DATA))


def search(
    table: Task,
    seed: int,
    workers: int,
    seconds: float | None,
    histories: Sequence[TransferHistory] = (),
    prior: Path | None = None,
    **changes: Any,
) -> tuple[Driver, dict[int, Curve]]:
    """Simulate a search of `seconds`, with the default search settings except for `changes`."""
    given = {"seed": seed, "time": seconds} | changes
    spec = replace(table.spec, search=_default_search().model_copy(update=given))
    plan = replace(
        _plan(table), spec=spec, rungs=plan_rungs(spec, len(_plan(table).data.train)), prior=prior
    )
    record = new_record(spec, MemoryFolder())
    add_plan(record, plan)
    record.info.data["validation_questions"] = table.spec.data.validation_limit or _MANY_QUESTIONS
    save_history(record.folder, list(histories))
    curves, trainer = dict[int, Curve](), table.trainer()

    def advance(trial: Trial) -> tuple[float, Report]:
        if trial.number not in curves:
            curves[trial.number] = trainer(trial.config)
            trial.config |= curves[trial.number].config
        curve, examples = curves[trial.number], plan.rungs[len(trial.evaluations)]
        at = table.rungs.index(examples)
        needed = curve.train_seconds[at] - trial.train_seconds + curve.validation_seconds
        spent, checkpoints = needed, record.checkpoints(trial)
        if not checkpoints.has("last"):  # the driver has deleted it, so the trial starts over
            spent += trial.seconds
        checkpoints.write("last", b"")
        progress = Progress(
            examples=examples,
            seconds=trial.seconds + needed,
            train_seconds=curve.train_seconds[at],
            evaluations=trial.evaluations,
        )
        if at >= len(curve.f1):
            progress.mark_broken(Diverged(what="The loss", step=0, lr=0))
            return spent, Report(progress=progress)
        scores = {"loss": curve.loss[at], "f1": curve.f1[at], "em": 0}
        progress.evaluations.append(
            Evaluation(examples=examples, step=0, seconds=progress.seconds, **scores)
        )
        if examples == plan.rungs[-1]:
            progress.complete()
        return spent, Report(progress=progress)

    return Simulated(advance, workers, until=seconds or math.inf).search(plan, record), curves


def final_pick(driver: Driver) -> Trial:
    """The trial that a search which was cut off at its deadline would have ended with."""
    leader, winner = driver.dispatcher.best_candidate(), driver.record.winner()
    if leader and (leader.state == "interrupted" or not winner):
        return leader
    return winner or driver.record.trials[0]


def play(table: Task, seed: int, workers: int, budgets: list[float], **changes: Any) -> Outcome:
    """Replay qatune. It plans for its budget, so each budget is a separate search."""
    unit, regrets = table.training_seconds / workers, []
    for budget in budgets:
        driver, curves = search(table, seed, workers, budget * unit, **changes)
        record, pick = driver.record, final_pick(driver)
        regrets.append(table.regret(curves[pick.number]))
    completed = [trial for trial in record.trials if trial.state == "completed"]
    ends = [t.spells[-1].ended for t in completed if curves[t.number].final_f1 >= table.top]
    return Outcome(regrets, min(ends, default=math.inf) / unit)
