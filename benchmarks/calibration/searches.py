"""Searches of a synthetic task, run by the real driver, samplers and schedulers."""

import copy
import math
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

from pydantic import TypeAdapter

from benchmarks.calibration.truth import MODEL, TRAIN, Truth
from cluster.backends.simulated import Simulated
from cluster.run.create import add_plan, new_record
from cluster.run.record import RunInfo, RunRecord
from cluster.run.resume.overrides import stored_spec
from cluster.run.trial import Trial
from cluster.run.warm_start import inherit
from cluster.search.limits import LimitFilter
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from search_spaces.space import Config
from tests.support.commands import tiny
from trainables.state.causes import Diverged
from trainables.state.progress import Evaluation, Progress
from trainables.storage.memory import MemoryFolder
from trainables.worker.jobs import Report

_SLOTS = 2
_QUESTIONS = 1000  # in a validation set whose noise is about that of `Truth`
_STORED = TypeAdapter(tuple[RunInfo, list[Trial]])
_GRID = {
    "model": MODEL | {"dropout": 0.2, "blocks": {"int": [1, 4]}},
    "train": TRAIN | {"lr": 3e-3, "warmup_share": 0.05},
}
KINDS = {
    "default, 40": {"search": {"trials": 40}},
    "default, 20": {"search": {"trials": 20}},
    "random, 40": {"search": {"trials": 40, "sampler": "random"}},
    "unstopped, 40": {"search": {"trials": 40, "sampler": "random", "scheduler": "none"}},
    "grid, 36": _GRID | {"search": {"trials": 36, "sampler": "grid", "scheduler": "none"}},
    "ablation, 6 × 3 seeds": {
        "model": _GRID["model"] | {"blocks": {"int": [1, 2]}},
        "train": _GRID["train"] | {"warmup": "linear"},
        "search": {"trials": 6, "seeds": 3, "sampler": "grid", "scheduler": "none"},
    },
}


class Task(Protocol):
    """What stands in for training."""

    def f1(self, config: Config, share: float = 1.0) -> float: ...

    def breaks(self, config: Config) -> bool: ...

    def scores(self, config: Config, share: float, seed: int) -> dict[str, float]: ...


def searched(kind: str, number: int, cache: Path | None = None) -> RunRecord:
    """The record of one search of task `number`. It is kept in the folder `cache`, if given."""
    path = cache and cache / f"{'-'.join(kind.replace(',', '').split()[:2])}-{number}.json"
    if path and path.exists():
        return RunRecord(MemoryFolder(), *_STORED.validate_json(path.read_bytes()))
    sections = {"model": MODEL, "train": TRAIN} | KINDS[kind]
    sections["search"] = sections["search"] | {"seed": number}
    record = play(tiny(**sections), Truth(number))
    if path:
        cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_STORED.dump_json((record.info, record.trials)))
    return record


def continued(spec: dict[str, Any], earlier: RunRecord, truth: Task) -> RunRecord:
    """A search of `spec` that takes over the earlier trials, and has as much time as they had."""
    spec = copy.deepcopy(spec)
    spec["search"] |= {"trials": None, "time": earlier.info.seconds, "start_from": None}
    return play(spec, truth, earlier)


def play(spec: dict[str, Any], truth: Task, earlier: RunRecord | None = None) -> RunRecord:
    """Run a simulated search, with `truth` in place of training."""
    plan = make_plan(load_spec(spec))
    record = new_record(plan.spec, MemoryFolder())
    add_plan(record, plan)
    record.info.data["validation_questions"] = _QUESTIONS
    if earlier:
        inherit(plan, record, earlier, LimitFilter(plan, record.info.costs).allows)
        plan = replace(plan, spec=stored_spec(record))

    seeds = plan.spec.search.seeds

    def advance(trial: Trial) -> tuple[float, Report]:
        examples = plan.rungs[len(trial.evaluations)]
        share, step = examples / plan.rungs[-1], math.ceil(examples / 8)
        seconds = share * (70 + 10 * trial.config.get("model.blocks", 1))
        progress = Progress(
            step=step, examples=examples, seconds=seconds, evaluations=trial.evaluations
        )
        if truth.breaks(trial.config):
            progress.mark_broken(Diverged(what="The loss", step=step, lr=trial.config["train.lr"]))
            return seconds - trial.seconds, Report(progress=progress)
        by_seed = [truth.scores(trial.config, share, seed) for seed in range(seeds)]
        scores = {name: fmean(each[name] for each in by_seed) for name in by_seed[0]}
        scores |= {"by_seed": by_seed} if seeds > 1 else {}
        progress.evaluations.append(
            Evaluation(examples=examples, step=step, seconds=seconds, **scores)
        )
        if share == 1:
            progress.complete()
        return seconds - trial.seconds, Report(progress=progress)

    Simulated(advance, _SLOTS).search(plan, record)
    return record
