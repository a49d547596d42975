"""What runs a reader's network when it answers: torch, or ONNX Runtime."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np


class Engine(ABC):
    batch_tokens = 4096  # about how many it is given at once
    positions = 0  # how many tokens the reader can read at once; 0 if there is no limit
    few_shapes = False  # whether more padding pays, if batches then have fewer distinct shapes

    @abstractmethod
    def logits(self, arrays: dict[str, np.ndarray]) -> Sequence[np.ndarray]:
        """The `[T, 2]` logits of each of the `padded_windows`."""

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError)
