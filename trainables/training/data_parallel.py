"""One training in several processes, each with a part of every batch.

Rank 0 is the training's own process. It validates, saves and decides, and tells the others, which
it has started, each step to take. They are kept for the next training, since starting takes long.
"""

import os
import socket
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from subprocess import Popen, TimeoutExpired
from typing import Any, NamedTuple
from weakref import ref

import safetensors.torch
import torch
import torch.distributed as dist

from qa_models import devices
from qa_models.dataset.prepared import PreparedData
from qa_models.readers import plugins
from trainables.optim.optimizers import optimizer_tensors, restore_optimizer
from trainables.state.config import TrialConfig
from trainables.system import heartbeat, subprocesses
from trainables.system.environment import environment
from trainables.system.process import release_gpu_memory, training_process
from trainables.training.train_step import TrainStep

_READY, _CONNECT = "ready", "connect"


class RankDied(ChildProcessError):
    """The training can go on from its checkpoint."""

    def __init__(self, rank: int, how: str) -> None:
        super().__init__(f"process {rank} of the training died ({how}).")
        self.how = f"rank {rank}, {how}"


class _Task(NamedTuple):
    """What another process needs to become one rank of a training."""

    rank: int
    ranks: int
    config: dict[str, Any]
    data: Path
    threads: int
    device: str
    memory_share: float  # of its GPU
    optimizer: bytes
    scaler: dict[str, Any]
    backend: str
    meeting: str  # a file through which the processes find each other


class _Failure(NamedTuple):
    trace: str
    out_of_memory: bool


class _Others:
    """Ranks 1 and up, as rank 0 sees them."""

    def __init__(self, ranks: int, on_gpu: bool) -> None:
        self.kind = ranks, on_gpu
        # NCCL refuses two processes on one GPU.
        self._own_gpus = on_gpu and torch.cuda.device_count() >= ranks
        self._backend = "nccl" if self._own_gpus else "gloo"
        self._variables = plugins.worker_variables()
        self._folder = tempfile.TemporaryDirectory(prefix="qatune-ranks-")
        self._meeting = f"{self._folder.name}/meeting"
        # Whatever they print stays off standard output, which may be reserved for JSON.
        self._others = [
            subprocesses.start(f"{__name__}:serve", self._variables, stdout=2)
            for _ in range(1, ranks)
        ]
        self._learner: ref[TrainStep] | None = None
        self._in_group = False

    def can_serve(self, ranks: int, on_gpu: bool) -> bool:
        alive = all(child.poll() is None for child, _ in self._others)
        return alive and (self.kind, self._variables) == (
            (ranks, on_gpu),
            plugins.worker_variables(),
        )

    def connect(self, learner: TrainStep, threads: int) -> None:
        if self._learner and self._learner() is learner:
            return
        heartbeat.beat("building")
        learner.disconnect()
        self._learner, (ranks, on_gpu) = None, self.kind
        state = {k: v.cpu().contiguous() for k, v in optimizer_tensors(learner.optimizer).items()}
        for rank, (_, connection) in enumerate(self._others, 1):
            task = _Task(
                rank,
                ranks,
                learner.config.flat(),
                learner.data.folder,
                threads,
                f"cuda:{rank if self._own_gpus else 0}" if on_gpu else "cpu",
                torch.cuda.get_per_process_memory_fraction() if on_gpu else 1.0,
                safetensors.torch.save(state),
                learner.scaler.state_dict(),
                self._backend,
                self._meeting,
            )
            connection.send(task)
        learner.try_longest()
        for rank, (_, connection) in enumerate(self._others, 1):
            if isinstance(answer := connection.recv(), _Failure):
                raise _raised(rank, answer)
        self.tell(_CONNECT)
        if not self._in_group:
            _form_group(self._backend, self._meeting, 0, ranks)
            self._in_group = True
            for child, _ in self._others if self._own_gpus else ():
                threading.Thread(target=self._abort_after, args=[child], daemon=True).start()
        learner.connect()
        self._learner = ref(learner)

    def tell(self, message: int | str) -> None:
        for _, connection in self._others:
            connection.send(message)

    def fault(self, grace: float) -> Exception | None:
        """What has become of the first process that ends within `grace` seconds."""
        found: list[Exception] = []
        for rank, (child, connection) in enumerate(self._others, 1):
            with suppress(TimeoutExpired):
                status = child.wait(grace / len(self._others))
                try:
                    failure = connection.recv()
                except (EOFError, OSError):
                    failure = None
                if not isinstance(failure, _Failure):  # its death is what made the others fail
                    return RankDied(rank, subprocesses.ending(status))
                if failure.out_of_memory and self.is_training:
                    return RankDied(rank, "out of memory")
                found.append(_raised(rank, failure))
        return next(iter(found), None)

    @property
    def is_training(self) -> bool:
        return self._learner is not None

    def end(self) -> None:
        in_group, self._in_group = self._in_group, False
        if in_group and self._own_gpus:
            _abort()
        for child, connection in self._others:
            child.kill()
            child.wait()
            connection.close()
        if self._learner and (learner := self._learner()):
            learner.disconnect()
        if in_group:
            dist.destroy_process_group()
        self._folder.cleanup()

    def _abort_after(self, child: Popen[bytes]) -> None:
        """gloo notices that a process is gone. NCCL would wait for it."""
        child.wait()
        if self._in_group:
            _abort()


_kept: _Others | None = None


def gather(ranks: int, device: torch.device) -> _Others:
    """Start the other processes unless they are there. It does not wait for them."""
    global _kept
    if not (_kept and _kept.can_serve(ranks, device.type == "cuda")):
        dismiss()
        _kept = _Others(ranks, device.type == "cuda")
    return _kept


def dismiss() -> None:
    """End the other processes, if there are any."""
    global _kept
    others, _kept = _kept, None
    if others:
        others.end()


@contextmanager
def together(learner: TrainStep, threads: int) -> Iterator[_Others]:
    """Steps may be taken within the block. A fault in any process ends all the others."""
    others = gather(learner.split.ranks, learner.device)
    try:
        others.connect(learner, threads)
        yield others
        if fault := others.fault(grace=0):
            raise fault
    except BaseException as error:
        fault = others.fault(grace=1) if isinstance(error, Exception) else None
        if not fault and others.is_training and devices.is_out_of_memory(error):
            fault = RankDied(0, "out of memory")
        dismiss()
        if fault and not isinstance(error, RankDied | _RankRaised):
            raise fault from error
        raise


class _RankRaised(RuntimeError):
    pass


def _raised(rank: int, failure: _Failure) -> _RankRaised:
    kind = "ran out of memory" if failure.out_of_memory else "failed"
    last = failure.trace.strip().splitlines()[-1]
    error = _RankRaised(f"process {rank} of the training {kind}: {last}")
    error.add_note(failure.trace)
    return error


def serve(connection: Connection) -> None:
    """All that a process other than rank 0 does."""
    try:
        message = connection.recv()
        while True:
            message = _follow(connection, message)
            release_gpu_memory()
    except EOFError:
        pass
    except Exception as error:
        with suppress(OSError):
            connection.send(_Failure(traceback.format_exc(), devices.is_out_of_memory(error)))
    os._exit(1)  # at once: an orderly end would wait for the other processes


def _follow(connection: Connection, task: _Task) -> _Task:
    """Take the steps of one training, until the task of the next arrives."""
    device = torch.device(task.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.cuda.set_per_process_memory_fraction(task.memory_share)
    with training_process(task.threads, device):
        config = TrialConfig.from_flat(task.config)
        learner = TrainStep(config, PreparedData(task.data), device, task.rank, task.ranks)
        restore_optimizer(learner.optimizer, safetensors.torch.load(task.optimizer))
        if task.scaler:
            learner.scaler.load_state_dict(task.scaler)
        learner.try_longest()
    connection.send(_READY)
    while not isinstance(message := connection.recv(), _Task):
        with training_process(task.threads, device):
            if message != _CONNECT:
                learner.learn(message)
                continue
            if not dist.is_initialized():
                _form_group(task.backend, task.meeting, task.rank, task.ranks)
            learner.connect()
    return message


def _form_group(backend: str, meeting: str, rank: int, ranks: int) -> None:
    """All are on one machine, so they listen on its loopback interface alone."""
    loopback = socket.if_indextoname(1)
    interfaces = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    with environment(interfaces):
        own_gpu = torch.device("cuda", rank) if backend == "nccl" else None  # so it connects now
        dist.init_process_group(
            backend, f"file://{meeting}", rank=rank, world_size=ranks, device_id=own_gpu
        )


def _abort() -> None:
    if group := dist.group.WORLD:
        group.abort()
