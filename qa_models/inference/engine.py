"""The interface of an inference engine: torch or ONNX Runtime."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np


class Engine(ABC):
    """Computes a reader's logits from NumPy arrays."""

    batch_tokens = 4096  # the target size of a batch
    positions = 0  # how many tokens the reader can read at once; 0 if there is no limit
    few_shapes = False  # whether to pad more, so that batches have fewer distinct shapes

    @abstractmethod
    def logits(self, arrays: dict[str, np.ndarray]) -> Sequence[np.ndarray]:
        """The `[T, 2]` logits of each of the `padded_windows`."""

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError)
