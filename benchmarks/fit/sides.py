"""The ways to spend a time budget. Each returns its model's test F1 and the seconds that it took.

All train with qatune's own loop. Like `fit`, the peers measure how best to use the cores, and end
their training at a deadline.
"""

import math
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import qatune
from benchmarks.race.stock import stock_search
from cluster.backends.in_process import InProcess
from cluster.backends.preflight import this_machine
from cluster.run.time_budget import FinalTraining, TimeBudget
from cluster.search.scaling import max_epochs
from cluster.spec.plan import Plan, make_plan
from cluster.spec.spec import load_spec
from cluster.workflows.retraining.baselines import default_spec
from cluster.workflows.retraining.closing import text_length
from cluster.workflows.retraining.cores import with_all_cores
from cluster.workflows.retraining.refit import held_out_share_matters
from qa_models.dataset.prepared import PreparedData
from qa_models.inference.answers import summarise
from trainables.profiling.smoke import profile_config
from trainables.profiling.validation_time import time_validation
from trainables.state.config import LENGTHS, TrialConfig
from trainables.system.process import training_process
from trainables.training import data_parallel
from trainables.training.deadline import Deadline
from trainables.training.trainer import Trainer

Outcome = tuple[float, float]
Changes = dict[str, Any]


def fit(spec: str, overrides: Changes, seconds: float) -> Outcome:
    began = time.time()
    with tempfile.TemporaryDirectory() as scratch:
        result = qatune.fit(spec, seconds, Path(scratch, "run"), overrides)
        print(*result.sentences(), sep="\n", file=sys.stderr)
        return result.test["f1"], time.time() - began


def default(spec: str, overrides: Changes, seconds: float) -> Outcome:
    """One training of the spec's first model, with qatune's defaults for what the spec searches."""
    began, plan = time.time(), make_plan(load_spec(spec, overrides))
    config = load_spec(default_spec(plan.spec, plan.sample(1)[0], plan.spec.needs)).single()
    return _train_until(plan, config.flat(), began + seconds), time.time() - began


def stock(spec: str, overrides: Changes, seconds: float) -> Outcome:
    """Ray Tune, `OptunaSearch` and `ASHAScheduler` for half the time, then their best config."""
    began, plan = time.time(), make_plan(load_spec(spec, overrides))
    cores, half = this_machine()["cpus"], seconds / 2 - (time.time() - began)
    marks = stock_search(plan, plan.spec.search.seed, half, cores, _trial)
    best = max(marks, key=lambda mark: mark.f1).config
    return _train_until(plan, plan.spec.typed(best).flat(), began + seconds), time.time() - began


def _trial(given: dict[str, Any], folder: Path, rungs: list[int]) -> None:
    from ray import tune

    trainer = Trainer(TrialConfig.from_flat(given["flat"]), PreparedData(folder), rungs)
    while (progress := trainer.progress).state == "running":
        trainer.advance(5)
        last = progress.evaluations[-1:]
        scores = {"f1": last[0].f1, "rung": last[0].examples} if last else {"f1": 0.0, "rung": 0}
        tune.report(scores | {"examples": progress.examples})


def _train_until(plan: Plan, config: Changes, deadline: float) -> float:
    """Train on all cores, and on all labels where `fit` would. Returns test F1."""
    epochs = max_epochs(plan.spec, TimeBudget(command="fit", seconds=1))
    if held_out_share_matters(plan):
        data = plan.spec.data.model_copy(update={"train_on_validation": True})
        plan = make_plan(replace(plan.spec, data=data))
    config = config | {f"train.{key}": None for key in LENGTHS} | {"train.epochs": epochs}
    job, typed = plan.job(config, str(plan.data.folder)), TrialConfig.from_flat(config)
    measured, longest = profile_config(job), typed.train.total_examples(len(plan.data.train))
    cores, pace = with_all_cores(
        *(FinalTraining(trial=0, closing_seconds=0), plan, InProcess(), typed),
        *(measured["examples_per_second"], deadline - time.time(), longest),
    )
    cpus, processes = int(cores.cpus or 1), cores.processes or 1
    questions, validation = plan.test_set().questions, text_length(plan.data.validation_questions)
    validating = time_validation(job.model_copy(update={"threads": cpus}), None)
    deadline -= validating * (1 + text_length(questions) / validation)
    size = cores.batch_size or typed.train.batch_size
    steps = math.ceil(min(pace * (deadline - time.time()), longest) / size)
    config |= {"train.warmup_share": None, "train.warmup_steps": typed.train.warmup_length(steps)}
    layout = {"threads": cpus // processes, "processes": processes, "rungs": []}
    job = job.model_copy(update=layout | {"config": config | {"train.batch_size": size}})
    trainer = job.build_trainer(None)
    trainer.deadline = Deadline(deadline)
    trainer.advance()
    data_parallel.stop_workers()
    print(f"{trainer.progress.examples:,} examples, {layout}: {job.config}", file=sys.stderr)
    if trainer.progress.broken:
        return 0.0
    with training_process(cpus, trainer.device):
        return summarise(questions, trainer.model().answer_all(questions))["f1"]
