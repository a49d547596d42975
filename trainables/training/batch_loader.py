"""Build each step's batch, split it into micro-batches, and prefetch it to the device."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from qa_models.data.batching.batches import TokenBatch, make_batch
from qa_models.data.batching.corpus import Corpus
from qa_models.data.batching.order import TrainingOrder
from trainables.state.config import TrialConfig

_PREFETCH_STEPS = 2


class Part(NamedTuple):
    """A micro-batch, for gradient accumulation."""

    batch: TokenBatch
    share: float  # of the whole step's examples


class Split(NamedTuple):
    """How a batch is divided: among `ranks` processes, then into `parts` micro-batches."""

    rank: int = 0
    ranks: int = 1
    parts: int = 1

    def rows(self, batch_size: int) -> np.ndarray:
        return np.array_split(np.arange(batch_size), self.ranks)[self.rank]


class BatchLoader:
    """Loads batches. For a GPU, a thread prefetches them on a CUDA stream of its own.

    On a CPU that thread would only take the core from the step.
    """

    def __init__(
        self,
        config: TrialConfig,
        corpus: Corpus,
        order: TrainingOrder,
        device: torch.device,
        positions: int = 0,
    ) -> None:
        self._positions = positions
        self._model, self._corpus, self._order, self._device = config.model, corpus, order, device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        # A new thread's device is GPU 0, where every rank would then open a context.
        set_device = partial(torch.cuda.set_device, self._stream.device) if self._stream else None
        self._thread = (
            None if device.type == "cpu" else ThreadPoolExecutor(1, "prefetch", set_device)
        )
        self._prefetched: dict[tuple[int, Split], Future[list[Part]]] = {}

    def parts(self, step: int, split: Split) -> list[Part]:
        """This process's micro-batches for a step, counted from 1."""
        if self._thread is None:
            return list(self.build(*self._order.at(step - 1), split))
        wanted = [(step + ahead, split) for ahead in range(_PREFETCH_STEPS + 1)]
        self._prefetched = {
            key: self._prefetched.get(key) or self._thread.submit(self._prefetch, *key)
            for key in wanted
        }
        parts = self._prefetched.pop((step, split)).result()
        if self._stream:
            compute_stream = torch.cuda.current_stream(self._device)
            for part in parts:
                for tensor in part.batch.tensors():
                    tensor.record_stream(compute_stream)  # or the next copy could reuse its memory
        return parts

    def build(self, questions: np.ndarray, starts: np.ndarray, split: Split) -> Iterator[Part]:
        model, ours = self._model, split.rows(len(questions))
        for rows in np.array_split(ours, max(1, min(split.parts, len(ours)))):
            # Every process must take part in a step, so one with no row runs a dummy row.
            read = rows if len(rows) else np.zeros(1, int)
            batch = make_batch(
                self._corpus,
                questions[read],
                starts[read],
                model.window,
                model.max_question,
                few_shapes=self._device.type != "cpu",
                positions=self._positions,
            )
            yield Part(batch.to(self._device), len(rows) / len(questions))

    def _prefetch(self, step: int, split: Split) -> list[Part]:
        questions, starts = self._order.at(step - 1)
        if self._stream is None:
            return list(self.build(questions, starts, split))
        with torch.cuda.stream(self._stream):
            parts = list(self.build(questions, starts, split))
        self._stream.synchronize()  # only this thread waits, and only for the copies
        return parts
