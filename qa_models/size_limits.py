"""Limits on a model's size, which are checked before any of its weights are allocated."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import safe_open
from torch import nn
from torch.overrides import TorchFunctionMode

from qa_models.errors import InputError

M = TypeVar("M", bound=nn.Module)

MAX_WIDTH = 16_384
MAX_BLOCKS = 128  # in one stack, of blocks or of recurrent layers
MAX_REPEATS = 16  # of a part: convolutions in a block, highway layers, hops, the feedforward factor
MAX_KERNEL = 255
MAX_TRAINED_WORDS = 10_000_000
MAX_PARAMETERS = 10**9  # of a reader of words
MAX_ENCODER_PARAMETERS = 16 * 10**9
MAX_TENSORS = 50_000
# A checkpoint may lack its head and any tied weights, which a network built from it then has more.
_SPARE_PARAMETERS = 5_000_000
# Keys of a config.json, as the families of encoders spell them.
_ENCODER_LIMITS = {
    r"hidden_size|d_model|dim|emb_dim|n_embd": MAX_WIDTH,
    r"(num|n)_(hidden_)?layers?": MAX_BLOCKS,
    r"num_labels": 1_000_000,  # transformers makes up a name for each
}


def build_skeleton(build: Callable[[], M]) -> M:
    """The module that `build` makes, on the meta device, where its weights take no memory."""
    tensors = 0

    def registered(*_: object) -> None:
        nonlocal tensors
        if (tensors := tensors + 1) > MAX_TENSORS:
            raise InputError(f"the model is over the limit of {MAX_TENSORS:,} weight tensors.")

    hook = nn.modules.module.register_module_parameter_registration_hook(registered)
    with hook, torch.device("meta"), _Uninitialised():
        return build()


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


class _Uninitialised(TorchFunctionMode):
    """Skips `normal_`, which on the meta device takes seconds to import torch's compiler."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        given = kwargs or {}
        return given["tensor"] if func is torch.nn.init.normal_ else func(*args, **given)


def check_encoder_settings(path: Path, settings: Any) -> None:
    """Refuse oversized values in the config.json at `path`, before transformers reads it."""
    if not isinstance(settings, dict):
        return
    for key, value in settings.items():
        check_encoder_settings(path, value)
        for pattern, limit in _ENCODER_LIMITS.items():
            if re.fullmatch(pattern, key) and isinstance(value, int | float) and value > limit:
                raise InputError(f"{path}: {key} is {value:,}, over the limit of {limit:,}.")


def check_parameters(path: Path, count: int, limit: int, weights: Iterable[Path]) -> None:
    """Refuse the settings at `path` if their model is too large, or far larger than `weights`."""
    if count > limit:
        raise InputError(f"{path}: gives {count:,} parameters, over the limit of {limit:,}.")
    stored = 0
    for file in weights:
        tensors = safe_open(file, "numpy")
        shapes = (tensors.get_slice(key).get_shape() for key in tensors.keys())  # noqa: SIM118
        stored += sum(map(math.prod, shapes))
    if count > 2 * stored + _SPARE_PARAMETERS:
        raise InputError(
            f"{path}: gives {count:,} parameters, and the weights beside it hold only {stored:,}. "
            "The two do not belong together."
        )
