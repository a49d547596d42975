"""Measure the total throughput, in examples a second, of one training or of concurrent ones."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from pkgutil import resolve_name
from statistics import median
from subprocess import Popen
from typing import Any, NamedTuple

import torch

from qa_models.readers import plugins
from trainables.profiling.smoke import warmed_up
from trainables.state.config import LENGTHS
from trainables.system import subprocesses
from trainables.system.process import peak_gpu_mb, release_gpu_memory, release_memory
from trainables.system.secrets import redacted
from trainables.training import data_parallel
from trainables.worker.jobs import Fetch, Job

# Trains for about so many seconds, waits for the device, and returns the number of examples.
Train = Callable[[float], int]
# Overrides that keep a training from ending or diverging, without changing the cost of a step.
ENDLESS = {f"train.{key}": None for key in LENGTHS} | {
    "train.steps": 10**7,
    "train.lr": 1e-6,
    "train.stop_on_collapse": False,
}


class MeasurementFailed(RuntimeError):
    """A worker raised, died or timed out."""

    pass


class Memory(NamedTuple):
    """GPU memory in MB; all 0 without a GPU."""

    tensors: float = 0.0  # at the training's peak
    overhead: float = 0.0  # the rest of what is in use: CUDA's context, and other programs
    total: float = 0.0


def timed_trainer(job: Job, fetch: Fetch | None = None) -> Train:
    """Build and warm up a job's trainer, and return a function that trains it for a time."""
    compiles = job.config.get("train.compile") is True
    config = job.config | ENDLESS | {"train.compile": compiles}
    trainer = warmed_up(job.model_copy(update={"config": config}), fetch)

    def train(seconds: float) -> int:
        before = trainer.progress.examples
        trainer.advance(seconds)
        if trainer.progress.state != "running":
            raise MeasurementFailed(trainer.progress.reason)
        return trainer.progress.examples - before

    return train


def steady_throughput(job: Job, fetch: Fetch | None, intervals: int, seconds: float) -> float:
    """The median over `intervals` of about `seconds` each.

    The first dozens of steps are slow, and so is a moment of other load. A mean would count both.
    """
    try:
        train = timed_trainer(job, fetch)
        paces = [_examples_per_second(train, seconds) for _ in range(intervals)]
    finally:
        data_parallel.stop_workers()
    del train
    release_memory()  # this may be a driver, which goes on
    return median(paces)


def _examples_per_second(train: Train, seconds: float) -> float:
    began = time.perf_counter()
    return train(seconds) / (time.perf_counter() - began)


class ThroughputWorkers(ExitStack):
    """A pool of processes with one training each. Use it as a context manager."""

    def __init__(self, patience: float) -> None:
        """A process that is silent for `patience` seconds fails the measurement."""
        super().__init__()
        self._patience = patience
        self._children: list[tuple[Popen[bytes], Connection]] = []
        self._loaded: dict[int, tuple[str, Job]] = {}
        self._memory: dict[int, Memory] = {}
        self.callback(self._end)

    def start(self, count: int) -> None:
        """Start processes until there are at least `count`, without waiting for them."""
        while len(self._children) < count:
            variables = plugins.worker_variables()
            self._children.append(subprocesses.start(f"{__name__}:serve", variables, stdout=2))

    def load(self, job: Job, count: int, builder: str = f"{__name__}:timed_trainer") -> Memory:
        """Have exactly `count` processes hold `builder(job)`. Returns the memory of the first."""
        self.start(count)
        wanted = dict.fromkeys(range(count), (builder, job))
        self._ask({n: None for n in self._loaded if self._loaded[n] != wanted.get(n)})
        self._memory |= self._ask(
            {n: wanted[n] for n in wanted if self._loaded.get(n) != wanted[n]}
        )
        self._loaded = wanted
        return self._memory[0]

    def throughput(self, seconds: float) -> float:
        """Train in all loaded processes at once, and return their total examples a second."""
        return sum(self._ask(dict.fromkeys(self._loaded, float(seconds))).values())

    def _ask(self, requests: dict[int, Any]) -> dict[int, Any]:
        """Send each process its request, and collect the answers."""
        answers = {}
        try:
            for number, request in requests.items():
                self._children[number][1].send(request)
            for number in requests:
                connection = self._children[number][1]
                if not wait([connection], self._patience):
                    raise MeasurementFailed(
                        f"a training was silent for {self._patience:.0f} seconds"
                    )
                answers[number] = connection.recv()
                if isinstance(answers[number], MeasurementFailed):
                    raise answers[number]
        except (EOFError, OSError, MeasurementFailed) as error:
            self._end()
            raise MeasurementFailed(str(error) or "a training's process died") from None
        return answers

    def _end(self) -> None:
        for child, connection in self._children:
            child.kill()
            child.wait()
            connection.close()
        self._children, self._loaded = [], {}


def serve(connection: Connection) -> None:
    """A worker's loop. A request is `(builder, job)`, seconds to train, or None to unload."""
    train: Train | None = None
    with suppress(EOFError):
        while True:
            request = connection.recv()
            answer: float | Memory | MeasurementFailed
            try:
                if train and isinstance(request, float):
                    answer = _examples_per_second(train, request)
                else:
                    train = None
                    release_gpu_memory()
                    train = request and resolve_name(request[0])(request[1])
                    answer = _memory()
            except Exception as error:
                message = redacted(str(error)).strip().partition("\n")[0]
                answer = MeasurementFailed(f"{type(error).__name__}: {message:.300}")
            connection.send(answer)


def _memory() -> Memory:
    if not torch.cuda.is_initialized():
        return Memory()
    free, total = (amount / 2**20 for amount in torch.cuda.mem_get_info())
    overhead = total - free - torch.cuda.memory_reserved() / 2**20
    return Memory(peak_gpu_mb(torch.device("cuda")), overhead, total)
