"""Examples a second, with several trials on the device, and the F1 that three minutes give."""

import math
import time
from importlib.util import find_spec

from benchmarks.gpu.setting import NotRun, Setting
from qa_models.dataset.sources import read_scorable
from qa_models.inference.answers import summarise
from trainables.profiling.gpu_packing import Room, choose
from trainables.profiling.throughput import MeasurementFailed, ThroughputWorkers, endless
from trainables.state.config import TrialConfig
from trainables.system.process import training_process
from trainables.training.trainer import Trainer

_OURS = "trainables.profiling.throughput:endless"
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


def side_by_side(setting: Setting, pacers: ThroughputWorkers, name: str, counts: list[int]) -> str:
    """The peer is packed too, and both ratios are given: users would seldom pack it."""
    peer = "trainer" if name == "pretrained" else "textbook"
    if peer == "trainer" and not find_spec("accelerate"):
        raise NotRun("transformers' Trainer needs accelerate")
    job, seconds = setting.job(setting.config(name)), 0.2 if setting.small else 2.0

    def paces(builder: str) -> list[float]:
        found = []
        try:
            for count in counts:
                pacers.hold(job, count, builder)
                found.append(pacers.pace(seconds))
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


def packing(setting: Setting, pacers: ThroughputWorkers, most: int) -> str:
    """What `gpus: auto` would choose."""
    job = setting.job(setting.config("transformer"))

    def pace(trials: int, _gpus: int) -> float:
        pacers.hold(job, trials)
        return pacers.pace(0.2 if setting.small else 2.0)

    return str(choose(pace, pacers.hold(job, 1), Room(most, 99)))


def compiling(setting: Setting, patience: float) -> str:
    if setting.device.type != "cuda":
        raise NotRun("it needs a GPU")
    config = setting.config("transformer")
    with ThroughputWorkers(patience) as pacers:
        pacers.hold(setting.job(config), 1)
        eager, began = pacers.pace(3.0), time.perf_counter()
        try:
            pacers.hold(setting.job(config | {"train.compile": True}), 1)
        except MeasurementFailed as error:
            if "silent" in str(error):
                raise NotRun(f"it had not compiled after {patience:.0f} s") from None
            raise
        pacers.pace(5.0)  # each shape's CUDA graph is recorded when it is first met
        start_up, compiled = time.perf_counter() - began, pacers.pace(3.0)
    saved = config["train.batch_size"] * (1 / eager - 1 / compiled)
    repaid = f"after {start_up / saved:,.0f} steps" if saved > 0 else "never"
    return (
        f"{compiled:,.0f} examples a second against {eager:,.0f}; its start-up of "
        f"{start_up:.0f} s is repaid {repaid}"
    )


def recipe(setting: Setting, test: str, seconds: float) -> str:
    """A schedule needs its length beforehand, so a few seconds' pace sets the number of steps."""
    config = _RECIPE | ({"model.hidden_size": 16, "train.batch_size": 8} if setting.small else {})
    train, began = endless(setting.job(config)), time.perf_counter()
    pace = train(seconds / 30) / (time.perf_counter() - began)
    del train
    steps = math.ceil(0.97 * pace * seconds / config["train.batch_size"])
    training = Trainer(TrialConfig.from_flat(config | {"train.steps": steps}), setting.data)
    while training.progress.state == "running":
        training.advance()
    progress = training.progress
    if progress.state != "completed":
        raise AssertionError(f"it ended as {progress.state}. {progress.reason}")
    questions, _ = read_scorable(test)
    with training_process(1, training.device):
        scores = summarise(questions, training.model().answer_all(questions))
    return (
        f"{scores['f1']:.1f} F1 and {scores['em']:.1f} EM on the test data, and "
        f"{progress.evaluations[-1].f1:.1f} F1 on validation, after {progress.examples:,} "
        f"examples in {progress.train_seconds:.0f} s"
    )
