"""Whether the GPU computes what the CPU does, and keeps to its memory.

Each returns what it found, and raises if that is wrong.
"""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.gpu.workload import NotRun, Workload
from qa_models import devices
from qa_models.data.batching.batches import TokenBatch, make_batch
from qa_models.loss import span_loss
from qa_models.reader import Reader
from trainables.system.process import CONTEXT_MB, limit_gpu_memory, release_gpu_memory
from trainables.training import data_parallel
from trainables.training.trainer import Trainer

_PLAIN = {"train.optimizer": "adadelta", "train.lr": 1.0}  # Adam would magnify rounding errors
_MB = 2**20


def _require(holds: bool, finding: str) -> str:
    if not holds:
        raise AssertionError(finding)
    return finding


def _needs_gpu(workload: Workload) -> None:
    if workload.device.type != "cuda":
        raise NotRun("it needs a GPU")


def _error(found: Tensor, right: Tensor) -> float:
    return float((found - right).norm() / right.norm())


def _finished(trainer: Trainer) -> Trainer:
    while trainer.progress.state == "running":
        trainer.advance()
    return trainer


def _outputs(reader: Reader, batch: TokenBatch, precision: AbstractContextManager) -> list[Tensor]:
    """The real tokens' logits, and all gradients."""
    batch = batch.to(next(reader.parameters()).device)
    torch.manual_seed(0)  # for stochastic depth
    with precision:
        logits = reader.train()(batch)
    weights, loss = list(reader.parameters()), span_loss(logits, batch).objective
    gradients = torch.autograd.grad(loss, weights, allow_unused=True, materialize_grads=True)
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    return [logits[batch.context_mask].detach().float().cpu(), flat.cpu()]


def against_the_cpu(workload: Workload, name: str) -> str:
    """Compare logits and gradients with the CPU's, in full and half precision.

    Batches are padded to 64, a length at which cuDNN's attention gives NaN.
    """
    trainer = workload.trainer(name, {"model.dropout": 0}, gpu=False)
    rows, corpus, device = np.arange(4), trainer.data.train, workload.device
    usual, padded = (make_batch(corpus, rows, 0 * rows, 64, 64, few) for few in (False, True))
    right = _outputs(trainer.reader, usual, nullcontext())
    reader = copy.deepcopy(trainer.reader).to(device)
    half = devices.autocast(device) if device.type == "cuda" else torch.autocast("cpu")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        full = list(map(_error, _outputs(reader, padded, nullcontext()), right))
    with torch.backends.mkldnn.flags(False, allow_tf32=None):  # many CPUs lack its bfloat16
        halved = list(map(_error, _outputs(reader, padded, half), right))
    return _require(
        all(error < 0.01 for error in full) and halved[0] < 0.1 and halved[1] < 0.35,
        "logits and gradients are off by {:.1e} and {:.1e} of their size, and in half precision "
        "by {:.1e} and {:.1e}".format(*full, *halved),
    )


def float16(workload: Workload) -> str:
    """Check that training works in float16, as on a GPU without bfloat16."""
    _needs_gpu(workload)
    with patch.object(devices, "half_type", lambda *_: torch.float16):
        trainer = _finished(workload.trainer("transformer", {"train.steps": 100}))
    last = trainer.history[-1]
    finding = f"{trainer.progress.state}, at a loss of {last.loss:.2f} (chance {last.chance:.2f})"
    return _require(
        trainer.progress.state == "completed" and last.loss < last.chance - 0.5, finding
    )


def fused_attention(workload: Workload) -> str:
    on_gpu = workload.device.type == "cuda"
    for width, heads in ((96, 8), (100, 10), (128, 1)):
        changes = {"model.hidden_size": width, "model.heads": heads, "model.join": "multihead"}
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION if on_gpu else SDPBackend.FLASH_ATTENTION):
            workload.trainer("transformer", changes).advance(0)
    return "heads of size 12, 10 and 128 train with all other kernels forbidden"


def no_step_waits(workload: Workload) -> str:
    """Check that no training step synchronises the CPU with the GPU."""
    _needs_gpu(workload)
    for name, optimizer in zip(workload.readers, ["adadelta", "muon", "adam"] * 2, strict=False):
        trainer = workload.trainer(name, {"train.optimizer": optimizer})
        trainer.advance(0)
        torch.cuda.set_sync_debug_mode("error")
        try:
            # The feeder's thread waits for its own copies, which torch would report too.
            with patch.object(torch.cuda.Stream, "synchronize", _through_an_event):
                for step in range(2, 12):
                    trainer._step(step)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return "torch reports no wait in 10 steps of each reader"


def _through_an_event(stream: torch.cuda.Stream) -> None:
    done = stream.record_event()
    while not done.query():
        pass


def _weights(trainer: Trainer) -> Tensor:
    return torch.cat([weight.detach().flatten().cpu() for weight in trainer.parameters])


def resuming(workload: Workload) -> str:
    """Check that a resumed training matches an uninterrupted one.

    A GPU adds some gradients in any order, so two trainings differ by rounding.
    """
    changes = _PLAIN | {"train.steps": 10, "train.weight_average": 0.9}
    whole, second = (workload.trainer("qanet", changes) for _ in range(2))
    initial = _weights(whole)
    for _ in range(5):
        whole.advance(0)
    second.restore(*whole.snapshot())
    error = _error(_weights(_finished(second)) - initial, _weights(_finished(whole)) - initial)
    return _require(error < 0.05, f"what a resumed training has learned differs by {error:.1e}")


def two_processes(workload: Workload) -> str:
    changes = _PLAIN | {"train.steps": 10, "model.dropout": 0}
    try:
        one, two = (_finished(workload.trainer("bidaf", changes, processes=n)) for n in (1, 2))
    finally:
        data_parallel.stop_workers()
    losses = one.history[-1].loss, two.history[-1].loss
    finding = "a loss of {:.4f} in one process, and {:.4f} in two".format(*losses)
    return _require(abs(losses[1] / losses[0] - 1) < 0.01, finding)


@contextmanager
def _memory_limited_to(share: float, trainer: Trainer) -> Iterator[None]:
    """Allow this share of a step's peak memory. On a CPU, a hook refuses larger batches."""
    if trainer.device.type != "cuda":

        def refuse(_reader: Reader, batches: tuple[TokenBatch]) -> None:
            if len(batches[0].context) > share * trainer.config.train.batch_size:
                raise torch.OutOfMemoryError("out of memory")

        with trainer.reader.register_forward_pre_hook(refuse):
            yield
        return
    release_gpu_memory()
    held, total = torch.cuda.memory_reserved(), torch.cuda.get_device_properties().total_memory
    room = share * (torch.cuda.max_memory_allocated() - held)
    torch.cuda.set_per_process_memory_fraction((held + room) / total if share else 0.0)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def out_of_memory(workload: Workload) -> str:
    trainer = workload.trainer("transformer", {"train.batch_size": 8 if workload.small else 256})
    release_gpu_memory()
    limit_gpu_memory(1)  # which forgets the peak so far
    trainer.advance(0)
    with _memory_limited_to(0.25, trainer):
        for _ in range(5):
            trainer.advance(0)
    parts, state = trainer.progress.batch_parts, trainer.progress.state
    with _memory_limited_to(0, trainer):
        trainer.advance(0)
    return _require(
        parts > 1 and (state, trainer.progress.state) == ("running", "out_of_memory"),
        f"with a quarter of its memory a batch takes {parts} parts ({state}), and with none the "
        f"training is {trainer.progress.state}",
    )


def memory_fraction(workload: Workload) -> str:
    _needs_gpu(workload)
    release_gpu_memory()
    free, total = torch.cuda.mem_get_info()
    context = (total - free - torch.cuda.memory_reserved()) / _MB
    allowed = total // 4 - CONTEXT_MB * _MB - torch.cuda.memory_reserved()
    limit_gpu_memory(0.25)
    fits = []
    for size in (allowed - 100 * _MB, allowed + 100 * _MB):
        try:
            fits.append(torch.empty(size, dtype=torch.uint8, device="cuda") is not None)
        except torch.OutOfMemoryError:
            fits.append(False)
        release_gpu_memory()
    limit_gpu_memory(1)
    return _require(
        fits == [True, False] and context <= CONTEXT_MB,
        f"100 MB below and above a quarter's limit fit: {fits}; the context takes {context:,.0f} "
        f"MB of the {CONTEXT_MB:,} that are left for it",
    )
