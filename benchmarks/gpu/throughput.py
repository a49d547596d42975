"""Throughput with several trials on one GPU, and the F1 after three minutes of training."""

import math
import time
from importlib.util import find_spec

from benchmarks.gpu.workload import NotRun, Workload
from qa_models.dataset.sources import read_scorable
from qa_models.inference.answers import summarise
from trainables.profiling.gpu_packing import PackingLimits, choose
from trainables.profiling.throughput import MeasurementFailed, ThroughputWorkers, timed_trainer
from trainables.state.config import TrialConfig
from trainables.system.process import training_process
from trainables.training.trainer import Trainer

_OURS = "trainables.profiling.throughput:timed_trainer"
# `squad-cpu-best`, grown for a GPU by judgement. It has not been tuned on one.
_RECIPE = {
    "model.name": "bidaf",
    "model.hidden_size": 96,
    "model.narrow_flow": True,
    "model.self_attention": True,
    "model.vector_match": True,
    "model.trained_words": 4000,
    "model.highway_layers": 1,
    "model.dropout": 0.15,
    "train.batch_size": 128,
    "train.optimizer": "muon",
    "train.lr": 0.008,
    "train.warmup_share": 0.03,
    "train.beta1": 0.8,
    "train.weight_decay": 0.1,
    "train.weight_average": 0.99,
    "train.compile": False,
}


def side_by_side(
    workload: Workload, workers: ThroughputWorkers, name: str, counts: list[int]
) -> str:
    """Compare a reader's throughput with its peer's, at each number of trials on the GPU.

    The ratio is given against the peer both alone and packed, since users seldom pack it.
    """
    peer = "trainer" if name == "pretrained" else "textbook"
    if peer == "trainer" and not find_spec("accelerate"):
        raise NotRun("transformers' Trainer needs accelerate")
    job, seconds = workload.job(workload.config(name)), 0.2 if workload.small else 2.0

    def paces(builder: str) -> list[float]:
        found = []
        try:
            for count in counts:
                workers.load(job, count, builder)
                found.append(workers.throughput(seconds))
        except MeasurementFailed as error:
            if not (found and "out of memory" in str(error)):
                raise
        return found

    ours, theirs = paces(_OURS), paces(f"benchmarks.gpu.peers:{peer}")
    listed = [", ".join(f"{pace:,.0f}" for pace in side) for side in (ours, theirs)]
    return (
        f"with {', '.join(map(str, counts))} trials, {listed[0]} examples a second against the "
        f"{peer}'s {listed[1]}: {ours[0] / theirs[0]:.2f} times alone, {max(ours) / theirs[0]:.2f} "
        f"times packed, and {max(ours) / max(theirs):.2f} times with both packed"
    )


def packing(workload: Workload, workers: ThroughputWorkers, max_trials: int) -> str:
    """What `gpus: auto` would choose."""
    job = workload.job(workload.config("transformer"))

    def pace(trials: int, _gpus: int) -> float:
        workers.load(job, trials)
        return workers.throughput(0.2 if workload.small else 2.0)

    return str(choose(pace, workers.load(job, 1), PackingLimits(max_trials, 99)))


def compiling(workload: Workload, patience: float) -> str:
    """Measure the speed-up from `train.compile`, and when it repays its start-up."""
    if workload.device.type != "cuda":
        raise NotRun("it needs a GPU")
    config = workload.config("transformer")
    with ThroughputWorkers(patience) as workers:
        workers.load(workload.job(config), 1)
        eager, began = workers.throughput(3.0), time.perf_counter()
        try:
            workers.load(workload.job(config | {"train.compile": True}), 1)
        except MeasurementFailed as error:
            if "silent" in str(error):
                raise NotRun(f"it had not compiled after {patience:.0f} s") from None
            raise
        workers.throughput(5.0)  # each shape's CUDA graph is recorded when it is first met
        start_up, compiled = time.perf_counter() - began, workers.throughput(3.0)
    saved = config["train.batch_size"] * (1 / eager - 1 / compiled)
    repaid = f"after {start_up / saved:,.0f} steps" if saved > 0 else "never"
    return (
        f"{compiled:,.0f} examples a second against {eager:,.0f}; its start-up of "
        f"{start_up:.0f} s is repaid {repaid}"
    )


def recipe(workload: Workload, test: str, seconds: float) -> str:
    """Train the recipe for about `seconds`, and score it on the test data.

    A schedule needs its length beforehand, so a few seconds' pace sets the number of steps.
    """
    config = _RECIPE | ({"model.hidden_size": 16, "train.batch_size": 8} if workload.small else {})
    train, began = timed_trainer(workload.job(config)), time.perf_counter()
    pace = train(seconds / 30) / (time.perf_counter() - began)
    del train
    steps = math.ceil(0.97 * pace * seconds / config["train.batch_size"])
    trainer = Trainer(TrialConfig.from_flat(config | {"train.steps": steps}), workload.data)
    while trainer.progress.state == "running":
        trainer.advance()
    progress = trainer.progress
    if progress.state != "completed":
        raise AssertionError(f"it ended as {progress.state}. {progress.reason}")
    questions, _ = read_scorable(test)
    with training_process(1, trainer.device):
        scores = summarise(questions, trainer.model().answer_all(questions))
    return (
        f"{scores['f1']:.1f} F1 and {scores['em']:.1f} EM on the test data, and "
        f"{progress.evaluations[-1].f1:.1f} F1 on validation, after {progress.examples:,} "
        f"examples in {progress.train_seconds:.0f} s"
    )
