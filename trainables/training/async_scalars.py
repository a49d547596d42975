"""Numbers on their way from the device to the host, so that no step waits for them."""

from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor


class AsyncScalars:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._travelling: deque[tuple[int, Tensor, torch.cuda.Event | None]] = deque()

    def send(self, step: int, values: Tensor) -> None:
        copy = values.to("cpu", non_blocking=True, copy=True)
        on_gpu = self._device.type == "cuda"
        done = torch.cuda.current_stream(self._device).record_event() if on_gpu else None
        self._travelling.append((step, copy, done))

    def wait(self) -> None:
        """Until all have arrived."""
        if self._travelling and (done := self._travelling[-1][2]):
            done.synchronize()

    def arrived(self) -> Iterator[tuple[int, list[float]]]:
        """Each once, in the order sent."""
        while self._travelling:
            step, copy, done = self._travelling[0]
            if done and not done.query():
                return
            self._travelling.popleft()
            yield step, copy.tolist()
