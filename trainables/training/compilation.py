"""`torch.compile` for training steps, and when `train.compile: auto` turns it on."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental import _config as shape_config

from qa_models.data.batching.batches import TokenBatch
from trainables.state.config import TrialConfig

# Compiling takes minutes, in which some thousands of steps could be taken. So `auto` waits that
# long, which spares the trials that are stopped early, and needs five times as many steps after it.
# It counts steps and not seconds, so that a resumed training does what an unbroken one does.
_AUTO_FIRST_STEP, _AUTO_MIN_STEPS = 5_000, 30_000
# The compiler does not trace recurrent layers, and nothing is known of a user's own reader.
_AUTO_READERS = ("qanet", "transformer", "pretrained")


def first_compiled_step(config: TrialConfig, device: torch.device, total_steps: int) -> float:
    """The first step that runs compiled, counted from 1; infinite if none does."""
    if config.train.compile is True:
        return 1
    pays_off = (
        device.type == "cuda"
        and total_steps >= _AUTO_MIN_STEPS
        and config.model.name in _AUTO_READERS
    )
    return _AUTO_FIRST_STEP if config.train.compile == "auto" and pays_off else math.inf


class CompiledReader:
    """A reader compiled with dynamic shapes. On a GPU, each shape replays a CUDA graph."""

    def __init__(self, reader: nn.Module, device: torch.device) -> None:
        """The compiler gets as many processes as torch has threads, and not one for each core."""
        torch.compiler.reset()  # the programs of earlier trials count towards a limit
        options: dict[str, Any] = {
            "triton.cudagraphs": device.type == "cuda",
            "compile_threads": torch.get_num_threads(),
        }
        self._run: Callable[..., Tensor] = torch.compile(reader, dynamic=True, options=options)
        self._shapes: set[tuple[torch.Size, ...]] = set()

    def may_compile_for(self, batch: TokenBatch) -> bool:
        return _shape(batch) not in self._shapes

    def __call__(self, batch: TokenBatch) -> Tensor:
        self._shapes.add(_shape(batch))
        torch.compiler.cudagraph_mark_step_begin()
        # Otherwise sizes that happen to be equal are tied, and it compiles again once they differ.
        with shape_config.patch(use_duck_shape=False):  # type: ignore[attr-defined]
            return self._run(batch)


def _shape(batch: TokenBatch) -> tuple[torch.Size, ...]:
    return tuple(tensor.shape for tensor in batch.tensors())
