"""Running a reader in torch, on the device that holds its weights."""

from collections.abc import Sequence

import numpy as np
import torch

from qa_models import devices
from qa_models.data.batching.batches import as_batch
from qa_models.inference.engine import Engine
from qa_models.layers.cpu_kernels import cpu_kernels
from qa_models.reader import Reader

_BATCH_TOKENS_ON_GPU = 32_768
# On a CPU, a large reader is quicker in small batches, and is given less padding.
_LARGE_PARAMETERS, _BATCH_TOKENS_IF_LARGE = 10_000_000, 1024


class TorchEngine(Engine):
    def __init__(self, reader: Reader) -> None:
        reader.eval()
        self._reader, self._device = reader, next(reader.parameters()).device
        self.positions = reader.position_limit
        if self._device.type != "cpu":
            self.batch_tokens, self.few_shapes = _BATCH_TOKENS_ON_GPU, True
        elif sum(weight.numel() for weight in reader.parameters()) > _LARGE_PARAMETERS:
            self.batch_tokens = _BATCH_TOKENS_IF_LARGE

    def logits(self, arrays: dict[str, np.ndarray]) -> Sequence[np.ndarray]:
        batch = as_batch(arrays).to(self._device)
        with torch.no_grad(), cpu_kernels(self._device):
            with devices.autocast(self._device):
                logits = self._reader(batch).float().cpu()
            may_overflow = devices.half_type(self._device) == torch.float16
            if may_overflow and (logits.isnan() | logits.isposinf()).any():
                logits = self._reader(batch).cpu()
        return list(logits.numpy())

    def is_out_of_memory(self, error: Exception) -> bool:
        return devices.is_out_of_memory(error)
