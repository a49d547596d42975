"""Each step's batch, in the parts that one process trains on, ready on the device."""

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

_STEPS_AHEAD = 2


class Part(NamedTuple):
    batch: TokenBatch
    share: float  # of the whole step's examples


class Split(NamedTuple):
    """A batch is divided among `ranks` processes, and this one takes its rows in `parts` goes."""

    rank: int = 0
    ranks: int = 1
    parts: int = 1

    def rows(self, batch_size: int) -> np.ndarray:
        return np.array_split(np.arange(batch_size), self.ranks)[self.rank]


class BatchLoader:
    """For a GPU, a thread builds the next steps' batches and copies them on a stream of its own.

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
        settle = partial(torch.cuda.set_device, self._stream.device) if self._stream else None
        self._thread = None if device.type == "cpu" else ThreadPoolExecutor(1, "feeder", settle)
        self._coming: dict[tuple[int, Split], Future[list[Part]]] = {}

    def parts(self, step: int, split: Split) -> list[Part]:
        """Of a step, counted from 1."""
        if self._thread is None:
            return list(self.build(*self._order.at(step - 1), split))
        wanted = [(step + ahead, split) for ahead in range(_STEPS_AHEAD + 1)]
        self._coming = {
            key: self._coming.get(key) or self._thread.submit(self._copied, *key) for key in wanted
        }
        parts = self._coming.pop((step, split)).result()
        if self._stream:
            computing = torch.cuda.current_stream(self._device)
            for part in parts:
                for tensor in part.batch.tensors():
                    tensor.record_stream(computing)  # or the next copy could reuse its memory
        return parts

    def build(self, questions: np.ndarray, starts: np.ndarray, split: Split) -> Iterator[Part]:
        model, ours = self._model, split.rows(len(questions))
        for rows in np.array_split(ours, max(1, min(split.parts, len(ours)))):
            # Every process must take part in a step, so one with no row reads one for nothing.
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

    def _copied(self, step: int, split: Split) -> list[Part]:
        questions, starts = self._order.at(step - 1)
        if self._stream is None:
            return list(self.build(questions, starts, split))
        with torch.cuda.stream(self._stream):
            parts = list(self.build(questions, starts, split))
        self._stream.synchronize()  # only this thread waits, and only for the copies
        return parts
