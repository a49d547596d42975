"""A reader with its optimiser, and one training step. Each process of a training has one."""

import logging
import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from qa_models import devices
from qa_models.data.batching.batches import TokenBatch
from qa_models.data.batching.order import TrainingOrder
from qa_models.dataset.prepared import PreparedData
from qa_models.inference.trained_model import load_reader
from qa_models.layers.cpu_kernels import cpu_kernels
from qa_models.loss import span_loss
from qa_models.reader import Reader
from qa_models.readers.registry import READERS
from trainables.optim.optimizers import build_optimizer
from trainables.optim.schedules import Schedule
from trainables.state.config import TrialConfig
from trainables.system import heartbeat
from trainables.system.process import release_gpu_memory
from trainables.training.batch_loader import BatchLoader, Part, Split
from trainables.training.compilation import CompiledReader, first_compiled_step

logger = logging.getLogger(f"qatune.{__name__}")


def initial_reader(config: TrialConfig, data: PreparedData) -> Reader:
    """The reader before training: the base model's weights if there is one, else random ones."""
    if folder := PreparedData(data.folder, config.start).base_model_folder:
        return load_reader(config.model, folder)
    return config.model.build(data.summary["vector_width"])


class TrainStep:
    """The model, optimiser and batches of one process, and the step that updates them."""

    def __init__(
        self,
        config: TrialConfig,
        data: PreparedData,
        device: torch.device,
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        """This process is `rank` of `ranks`. With several, call `connect` before a step."""
        data = PreparedData(data.folder, config.start, data.fold) if config.start else data
        self.config, self.data, self.device = config, data, device
        self.split = Split(rank, ranks)
        train = config.train
        self._seed(0)
        self.reader = initial_reader(config, data).to(device)
        positions = self.reader.position_limit
        windows = config.model.window_sizes(data.train.tokens.questions[:, 1], positions)
        self.order = TrainingOrder(
            data.train, train.batch_size, windows, train.seed, train.windows_per_question
        )
        self._batch_loader = BatchLoader(config, data.train, self.order, device, positions)
        steps = train.steps_for(train.total_examples(len(data.train)))
        self.schedule = Schedule(train, steps, config.model.width(self.reader))
        self.parameters = list(self.reader.parameters())
        self.optimizer = build_optimizer(self.reader, train)
        self.scaler = torch.amp.GradScaler(enabled=devices.half_type(device) == torch.float16)
        self._ddp: DistributedDataParallel | None = None
        self._has_unused_parameters = True  # whether a step may leave some without a gradient
        self._compiled: CompiledReader | None = None
        self._compiles_from = first_compiled_step(config, device, steps)
        if ranks > 1 and train.compile == "auto":
            self._compiles_from = math.inf

    def learn(self, step: int) -> Tensor:
        """Take a step, counted from 1. Returns the loss's totals, the gradient's norm, and 1."""
        train = self.config.train
        self._seed(step)
        totals = self._retry_on_oom(partial(self._gradients, step))
        if self._ddp:
            dist.all_reduce(totals)
        self.scaler.unscale_(self.optimizer)
        norm = get_total_norm([p.grad for p in self.parameters if p.grad is not None], foreach=True)
        if train.clip:
            clip_grads_with_norm_(self.parameters, train.clip, norm, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = self.schedule.rate(step) * group.get("lr_scale", 1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        sums = torch.cat([totals, torch.stack([norm, torch.ones_like(norm)])])
        return self._without_overflow(sums) if self.scaler.is_enabled() else sums

    def _without_overflow(self, sums: Tensor) -> Tensor:
        """A step that overflowed in float16 was skipped, and so it counts for nothing.

        Each one halves the scale. Once that is below 1, overflows no longer pass: it has diverged.
        """
        has_diverged = self.scaler.scale(torch.ones_like(sums[0])) < 1
        return torch.where(sums.isfinite().all() | has_diverged, sums, 0)

    def try_longest(self) -> None:
        """Find how many micro-batches a batch of the longest contexts needs. No weight changes."""
        size, trainable = self.config.train.batch_size, self._trainable()
        longest = np.resize(np.argsort(-self.data.train.tokens.contexts[:, 1])[:size], size)
        buffers = [buffer.clone() for buffer in self.reader.buffers()]
        # Room for what is not there yet: the optimiser's moments, and gradients in transit.
        copies = (0 if self.optimizer.state else 2) + (1 if self.split.ranks > 1 else 0)
        reserved = torch.empty(copies * sum(p.numel() for p in trainable), device=self.device)
        self.reader.train()
        self._seed(0)
        self._retry_on_oom(
            lambda: self._backward(
                self._batch_loader.build(longest, 0 * longest, self.split), self.reader
            )
        )
        del reserved
        model = self.config.model
        may_skip_layers = model.name not in READERS or getattr(model, "survival", 1) < 1
        self._has_unused_parameters = may_skip_layers or any(p.grad is None for p in trainable)
        self.optimizer.zero_grad()
        for buffer, before in zip(self.reader.buffers(), buffers, strict=True):
            buffer.copy_(before)

    def connect(self) -> None:
        """Take rank 0's weights, and from now on average the gradients of all processes.

        They must have formed torch's default group, and have called `try_longest`: a process that
        runs out of memory while gradients are in transit cannot split its batch and try again.
        """
        # It compares the strides of dimensions of size 1 too, which mean nothing.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
        self._ddp = DistributedDataParallel(
            self.reader,
            find_unused_parameters=self._has_unused_parameters,
            gradient_as_bucket_view=True,
        )

    def disconnect(self) -> None:
        self._ddp = self._compiled = None

    def _trainable(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters if parameter.requires_grad]

    def _retry_on_oom(self, backward: Callable[[], Tensor]) -> Tensor:
        """Call `backward`. On running out of memory, double the micro-batches for good and retry.

        Only a single example that does not fit is an error.
        """
        rows = len(self.split.rows(self.config.train.batch_size))
        while True:
            try:
                return backward()
            except (RuntimeError, MemoryError) as error:
                may_split = self.split.parts < rows and not self._ddp
                if not (may_split and devices.is_out_of_memory(error)):
                    raise
            # Outside the handler, whose traceback holds on to the failed step's tensors.
            self.optimizer.zero_grad()
            self._compiled = None
            release_gpu_memory()
            self.split = self.split._replace(parts=min(rows, 2 * self.split.parts))

    def _gradients(self, step: int) -> Tensor:
        """Leave the step's gradients in the parameters, and return its loss totals."""
        parts, reader = self._batch_loader.parts(step, self.split), self._ddp or self.reader
        # A CUDA graph overwrites the gradients of its last run, so it cannot add up several parts.
        if step < self._compiles_from or len(parts) > 1:
            return self._backward(parts, reader)
        self._compiled = self._compiled or CompiledReader(reader, self.device)
        if self._compiled.may_compile_for(parts[0].batch):
            heartbeat.beat("training", slow=True)
        try:
            return self._backward(parts, self._compiled)
        except Exception as error:  # the compiler raises many kinds
            if self.config.train.compile != "auto" or devices.is_out_of_memory(error):
                raise
            logger.warning("Training goes on uncompiled, since compiling failed: %.500s", error)
        self._compiled, self._compiles_from = None, math.inf
        self.optimizer.zero_grad()
        release_gpu_memory()
        self._seed(step)
        return self._backward(parts, reader)

    def _backward(self, parts: Iterable[Part], reader: Callable[[TokenBatch], Tensor]) -> Tensor:
        parts, totals = list(parts), []
        for part in parts:
            ddp = self._ddp  # gradients are exchanged only with the last part
            with ddp.no_sync() if ddp and part is not parts[-1] else nullcontext():
                kernels = nullcontext() if reader is self._compiled else cpu_kernels(self.device)
                with devices.autocast(self.device, self.config.train.cpu_bfloat16), kernels:
                    logits = reader(part.batch)
                loss = span_loss(logits, part.batch)
                # DistributedDataParallel divides the gradients by the number of processes.
                self.scaler.scale(loss.objective * (part.share * self.split.ranks)).backward()
            totals.append(loss.totals if part.share else torch.zeros_like(loss.totals))
        return torch.stack(totals).sum(0)

    def _seed(self, step: int) -> None:
        """Randomness depends only on the seed and the step, so a checkpoint need not hold it.

        Each rank has its own dropout masks. Without dropout, all ranks skip the same layers under
        stochastic depth as a single process would.
        """
        shared = (self.config.train.seed * 0x9E3779B1 + step) % 2**63
        own = (shared + self.split.rank * 0x9E3779B97F4A7C15) % 2**63
        has_cpu_dropout = (
            self.device.type == "cpu" and getattr(self.config.model, "dropout", 1) != 0
        )
        torch.default_generator.manual_seed(own if has_cpu_dropout else shared)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(own)
