"""Data-parallel training: several processes, each with a part of every batch.

Rank 0 is the trainer's own process. It starts the worker processes (ranks 1 and up), tells them
each step to take, and alone validates and saves. Workers are reused by the next training, since
they are slow to start.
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
    """A process of the training died. The training can resume from its checkpoint."""

    def __init__(self, rank: int, how: str) -> None:
        super().__init__(f"process {rank} of the training died ({how}).")
        self.how = f"rank {rank}, {how}"


class _Task(NamedTuple):
    """What a worker needs to become one rank of a training."""

    rank: int
    ranks: int
    config: dict[str, Any]
    data: Path
    fold: int
    threads: int
    device: str
    memory_share: float  # of its GPU
    optimizer: bytes
    scaler: dict[str, Any]
    backend: str
    rendezvous_file: str  # a file through which the processes find each other


class _Failure(NamedTuple):
    """An exception in a worker, as it is sent to rank 0."""

    trace: str
    out_of_memory: bool


class _Workers:
    """Rank 0's handle on the worker processes."""

    def __init__(self, ranks: int, on_gpu: bool) -> None:
        self.kind = ranks, on_gpu
        # NCCL refuses two processes on one GPU.
        self._own_gpus = on_gpu and torch.cuda.device_count() >= ranks
        self._backend = "nccl" if self._own_gpus else "gloo"
        self._variables = plugins.worker_variables()
        self._folder = tempfile.TemporaryDirectory(prefix="qatune-ranks-")
        self._rendezvous_file = f"{self._folder.name}/rendezvous"
        # Whatever they print stays off standard output, which may be reserved for JSON.
        self._others = [
            subprocesses.start(f"{__name__}:serve", self._variables, stdout=2)
            for _ in range(1, ranks)
        ]
        self._train_step: ref[TrainStep] | None = None
        self._in_group = False

    def is_reusable(self, ranks: int, on_gpu: bool) -> bool:
        alive = all(child.poll() is None for child, _ in self._others)
        return alive and (self.kind, self._variables) == (
            (ranks, on_gpu),
            plugins.worker_variables(),
        )

    def connect(self, train_step: TrainStep, threads: int) -> None:
        """Load `train_step`'s training in every worker, and join them in a process group."""
        if self._train_step and self._train_step() is train_step:
            return
        heartbeat.beat("building")
        train_step.disconnect()
        self._train_step, (ranks, on_gpu) = None, self.kind
        state = {
            k: v.cpu().contiguous() for k, v in optimizer_tensors(train_step.optimizer).items()
        }
        for rank, (_, connection) in enumerate(self._others, 1):
            task = _Task(
                rank,
                ranks,
                train_step.config.flat(),
                train_step.data.folder,
                train_step.data.fold,
                threads,
                f"cuda:{rank if self._own_gpus else 0}" if on_gpu else "cpu",
                torch.cuda.get_per_process_memory_fraction() if on_gpu else 1.0,
                safetensors.torch.save(state),
                train_step.scaler.state_dict(),
                self._backend,
                self._rendezvous_file,
            )
            connection.send(task)
        train_step.try_longest()
        for rank, (_, connection) in enumerate(self._others, 1):
            if isinstance(answer := connection.recv(), _Failure):
                raise _rank_error(rank, answer)
        self.broadcast(_CONNECT)
        if not self._in_group:
            _form_group(self._backend, self._rendezvous_file, 0, ranks)
            self._in_group = True
            if self._own_gpus:
                for child, _ in self._others:
                    threading.Thread(target=self._abort_after, args=[child], daemon=True).start()
        train_step.connect()
        self._train_step = ref(train_step)

    def broadcast(self, message: tuple[int, int] | str) -> None:
        """A pair is the step to take, and the schedule's number of steps."""
        for _, connection in self._others:
            connection.send(message)

    def fault(self, grace: float) -> Exception | None:
        """The error of a worker that exits within `grace` seconds, if any does."""
        found: list[Exception] = []
        for rank, (child, connection) in enumerate(self._others, 1):
            with suppress(TimeoutExpired):
                status = child.wait(grace / len(self._others))
                try:
                    failure = connection.recv()
                except (EOFError, OSError):
                    failure = None
                if not isinstance(failure, _Failure):  # its death is what made the others fail
                    return RankDied(rank, subprocesses.describe_exit(status))
                if failure.out_of_memory and self.is_training:
                    return RankDied(rank, "out of memory")
                found.append(_rank_error(rank, failure))
        return next(iter(found), None)

    @property
    def is_training(self) -> bool:
        return self._train_step is not None

    def end(self) -> None:
        in_group, self._in_group = self._in_group, False
        if in_group and self._own_gpus:
            _abort()
        for child, connection in self._others:
            child.kill()
            child.wait()
            connection.close()
        if self._train_step and (train_step := self._train_step()):
            train_step.disconnect()
        if in_group:
            dist.destroy_process_group()
        self._folder.cleanup()

    def _abort_after(self, child: Popen[bytes]) -> None:
        """Abort the group when `child` exits. gloo notices that itself, but NCCL would hang."""
        child.wait()
        if self._in_group:
            _abort()


_workers: _Workers | None = None


def start_workers(ranks: int, device: torch.device) -> _Workers:
    """Start the workers, unless suitable ones are running. It does not wait for them."""
    global _workers
    if not (_workers and _workers.is_reusable(ranks, device.type == "cuda")):
        stop_workers()
        _workers = _Workers(ranks, device.type == "cuda")
    return _workers


def stop_workers() -> None:
    """End the workers, if there are any."""
    global _workers
    workers, _workers = _workers, None
    if workers:
        workers.end()


@contextmanager
def connected_workers(train_step: TrainStep, threads: int) -> Iterator[_Workers]:
    """Connect the workers for a block of steps. An error in any process stops all workers."""
    workers = start_workers(train_step.split.ranks, train_step.device)
    try:
        workers.connect(train_step, threads)
        yield workers
        if fault := workers.fault(grace=0):
            raise fault
    except BaseException as error:
        fault = workers.fault(grace=1) if isinstance(error, Exception) else None
        if not fault and workers.is_training and devices.is_out_of_memory(error):
            fault = RankDied(0, "out of memory")
        stop_workers()
        if fault and not isinstance(error, RankDied | _RankRaised):
            raise fault from error
        raise


class _RankRaised(RuntimeError):
    pass


def _rank_error(rank: int, failure: _Failure) -> _RankRaised:
    kind = "ran out of memory" if failure.out_of_memory else "failed"
    last = failure.trace.strip().splitlines()[-1]
    error = _RankRaised(f"process {rank} of the training {kind}: {last}")
    error.add_note(failure.trace)
    return error


def serve(connection: Connection) -> None:
    """A worker's main loop."""
    try:
        message = connection.recv()
        while True:
            message = _run_task(connection, message)
            release_gpu_memory()
    except EOFError:
        pass
    except Exception as error:
        with suppress(OSError):
            connection.send(_Failure(traceback.format_exc(), devices.is_out_of_memory(error)))
    os._exit(1)  # at once: an orderly end would wait for the other processes


def _run_task(connection: Connection, task: _Task) -> _Task:
    """Take the steps of one training, until the task of the next arrives."""
    device = torch.device(task.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.cuda.set_per_process_memory_fraction(task.memory_share)
    with training_process(task.threads, device):
        config, data = TrialConfig.from_flat(task.config), PreparedData(task.data, fold=task.fold)
        train_step = TrainStep(config, data, device, task.rank, task.ranks)
        restore_optimizer(train_step.optimizer, safetensors.torch.load(task.optimizer))
        if task.scaler:
            train_step.scaler.load_state_dict(task.scaler)
        train_step.try_longest()
    connection.send(_READY)
    while not isinstance(message := connection.recv(), _Task):
        with training_process(task.threads, device):
            if message != _CONNECT:
                step, train_step.schedule.total_steps = message
                train_step.learn(step)
                continue
            if not dist.is_initialized():
                _form_group(task.backend, task.rendezvous_file, task.rank, task.ranks)
            train_step.connect()
    return message


def _form_group(backend: str, rendezvous_file: str, rank: int, ranks: int) -> None:
    """Initialise the process group. All ranks are on one machine, so it uses only loopback."""
    loopback = socket.if_indextoname(1)
    interfaces = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    with environment(interfaces):
        own_gpu = torch.device("cuda", rank) if backend == "nccl" else None  # so it connects now
        dist.init_process_group(
            backend, f"file://{rendezvous_file}", rank=rank, world_size=ranks, device_id=own_gpu
        )


def _abort() -> None:
    if group := dist.group.WORLD:
        group.abort()
