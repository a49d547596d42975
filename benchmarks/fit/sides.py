"""The ways to spend a time budget. Each returns its model's test F1 and the seconds that it took.

All train with qatune's own loop, and may end a training at a deadline as `fit` does.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import qatune
from benchmarks.race.stock import stock_search
from cluster.backends.preflight import this_machine
from cluster.run.time_budget import TimeBudget
from cluster.search.scaling import max_epochs
from cluster.spec.plan import Plan, make_plan
from cluster.spec.spec import load_spec
from cluster.workflows.retraining.baselines import default_spec
from cluster.workflows.retraining.refit import held_out_share_matters
from qa_models.dataset.prepared import PreparedData
from qa_models.inference.answers import summarise
from trainables.profiling.smoke import profile_config
from trainables.state.config import LENGTHS, TrialConfig
from trainables.system.process import training_process
from trainables.training.deadline import Deadline
from trainables.training.trainer import Trainer

Outcome = tuple[float, float]
Changes = dict[str, Any]


def fit(spec: str, overrides: Changes, seconds: float) -> Outcome:
    began = time.time()
    with tempfile.TemporaryDirectory() as scratch:
        result = qatune.fit(spec, seconds, Path(scratch, "run"), overrides)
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
    """Train with a thread for each core, and on all labels where `fit` would. Returns test F1."""
    epochs = max_epochs(plan.spec, TimeBudget(command="fit", seconds=1))
    if held_out_share_matters(plan):
        data = plan.spec.data.model_copy(update={"train_on_validation": True})
        plan = make_plan(replace(plan.spec, data=data))
    threads = this_machine()["cpus"]
    config = config | {f"train.{key}": None for key in LENGTHS} | {"train.epochs": epochs}
    job = plan.job(config, str(plan.data.folder)).model_copy(update={"threads": threads})
    measured, validation = profile_config(job), len(plan.data.validation)
    deadline -= measured["validation_seconds"] * (1 + plan.test_questions / validation)
    train = TrialConfig.from_flat(config).train
    examples = measured["examples_per_second"] * (deadline - time.time())
    steps = train.steps_for(min(examples, train.total_examples(len(plan.data.train))))
    warmup = {"train.warmup_share": None, "train.warmup_steps": train.warmup_length(steps)}
    trainer = job.model_copy(update={"config": config | warmup, "rungs": []}).build_trainer(None)
    trainer.deadline = Deadline(deadline)
    trainer.advance()
    if trainer.progress.broken:
        return 0.0
    questions = plan.test_set().questions
    with training_process(threads, trainer.device):
        return summarise(questions, trainer.model().answer_all(questions))["f1"]
