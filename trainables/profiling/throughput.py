"""Measuring how many examples a second some trainings take when they run side by side."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from pkgutil import resolve_name
from subprocess import Popen
from typing import Any, NamedTuple

import torch

from qa_models.readers import plugins
from trainables.profiling.smoke import warmed_up
from trainables.state.config import LENGTHS
from trainables.system import subprocesses
from trainables.system.process import peak_gpu_mb, release_gpu_memory
from trainables.system.secrets import redacted
from trainables.worker.jobs import Job

# Trains for about so many seconds, waits for the device, and returns the number of examples.
Train = Callable[[float], int]
# A training that neither ends nor breaks, and whose steps cost what the config's do.
ENDLESS = {f"train.{key}": None for key in LENGTHS} | {
    "train.steps": 10**7,
    "train.lr": 1e-6,
    "train.stop_on_collapse": False,
}


class MeasurementFailed(RuntimeError):
    pass


class Memory(NamedTuple):
    """In MB of the GPU's; all 0 without one."""

    tensors: float = 0.0  # at the training's peak
    beside: float = 0.0  # the rest of what is in use: CUDA's context, and other programs
    total: float = 0.0


def endless(job: Job) -> Train:
    compiles = job.config.get("train.compile") is True
    config = job.config | ENDLESS | {"train.compile": compiles}
    training = warmed_up(job.model_copy(update={"config": config}))

    def train(seconds: float) -> int:
        before = training.progress.examples
        training.advance(seconds)
        if training.progress.state != "running":
            raise MeasurementFailed(training.progress.reason)
        return training.progress.examples - before

    return train


class ThroughputWorkers(ExitStack):
    """Processes that each hold one training, as the slots of a search do. Use it with `with`."""

    def __init__(self, patience: float) -> None:
        """A process that is silent for `patience` seconds fails the measurement."""
        super().__init__()
        self._patience = patience
        self._children: list[tuple[Popen[bytes], Connection]] = []
        self._holding: dict[int, tuple[str, Job]] = {}
        self._memory: dict[int, Memory] = {}
        self.callback(self._end)

    def start(self, count: int) -> None:
        """Have at least so many processes, without waiting for them."""
        while len(self._children) < count:
            variables = plugins.worker_variables()
            self._children.append(subprocesses.start(f"{__name__}:serve", variables, stdout=2))

    def hold(self, job: Job, count: int, builder: str = f"{__name__}:endless") -> Memory:
        """Have exactly `count` processes hold `builder(job)`. Returns the memory of the first."""
        self.start(count)
        wanted = dict.fromkeys(range(count), (builder, job))
        self._ask({n: None for n in self._holding if self._holding[n] != wanted.get(n)})
        self._memory |= self._ask(
            {n: wanted[n] for n in wanted if self._holding.get(n) != wanted[n]}
        )
        self._holding = wanted
        return self._memory[0]

    def pace(self, seconds: float) -> float:
        """The examples a second of all that hold a training, together."""
        return sum(self._ask(dict.fromkeys(self._holding, float(seconds))).values())

    def _ask(self, requests: dict[int, Any]) -> dict[int, Any]:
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
        self._children, self._holding = [], {}


def serve(connection: Connection) -> None:
    """Is sent a builder and its job, seconds to train for, or None to let go of the training."""
    train: Train | None = None
    with suppress(EOFError):
        while True:
            request = connection.recv()
            answer: float | Memory | MeasurementFailed
            try:
                if train and isinstance(request, float):
                    began = time.perf_counter()
                    answer = train(request) / (time.perf_counter() - began)
                else:
                    train = None
                    release_gpu_memory()
                    train = request and resolve_name(request[0])(request[1])
                    answer = _memory()
            except Exception as error:
                said = redacted(str(error)).strip().partition("\n")[0]
                answer = MeasurementFailed(f"{type(error).__name__}: {said:.300}")
            connection.send(answer)


def _memory() -> Memory:
    if not torch.cuda.is_initialized():
        return Memory()
    free, total = (amount / 2**20 for amount in torch.cuda.mem_get_info())
    beside = total - free - torch.cuda.memory_reserved() / 2**20
    return Memory(peak_gpu_mb(torch.device("cuda")), beside, total)
