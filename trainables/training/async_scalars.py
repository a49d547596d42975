"""Asynchronous copies of scalars from GPU to host, so that no training step waits for them."""

from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor


class AsyncScalars:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pending: deque[tuple[int, Tensor, torch.cuda.Event | None]] = deque()

    def send(self, step: int, values: Tensor) -> None:
        copy = values.to("cpu", non_blocking=True, copy=True)
        on_gpu = self._device.type == "cuda"
        done = torch.cuda.current_stream(self._device).record_event() if on_gpu else None
        self._pending.append((step, copy, done))

    def wait(self) -> None:
        """Block until all copies are complete."""
        if self._pending and (done := self._pending[-1][2]):
            done.synchronize()

    def arrived(self) -> Iterator[tuple[int, list[float]]]:
        """Yield and remove the completed copies, as (step, values), in the order sent."""
        while self._pending:
            step, copy, done = self._pending[0]
            if done and not done.query():
                return
            self._pending.popleft()
            yield step, copy.tolist()
