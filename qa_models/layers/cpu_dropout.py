"""Faster dropout for a network that trains on a CPU, without changing the network's code.

There torch draws a whole random number for each element, and attention with dropout leaves half
precision. In a BERT-like encoder the two take a sixth of a step.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class CpuDropout(TorchFunctionMode):
    """A context manager. Within it, torch's dropout and attention use `dropout` below."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.dropout and kwargs["training"] and not kwargs["inplace"]:
            return dropout(args[0], kwargs["p"])
        is_attention = func is functional.scaled_dot_product_attention and len(args) == 3
        is_plain = not (kwargs.get("is_causal") or kwargs.get("enable_gqa"))
        if is_attention and is_plain and (rate := kwargs.get("dropout_p")):
            query, key, value = args
            weights = _attention_weights(query, key, kwargs.get("attn_mask"), kwargs.get("scale"))
            return dropout(weights, rate) @ value
        return func(*args, **kwargs)


def dropout(x: Tensor, rate: float) -> Tensor:
    """Sixteen random bits decide each element. They follow from torch's generator."""
    if not rate:
        return x
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = generator.random_raw(math.ceil(x.numel() / 4)).view(np.uint16)[: x.numel()]
    kept = torch.from_numpy((draws >= round(rate * 2**16)).view(np.uint8)).view(x.shape)
    return x * kept.to(x.dtype).div_(1 - rate)


def _attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, scale: float | None
) -> Tensor:
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0, torch.finfo(scores.dtype).min / 2).to(scores.dtype)
    return (scores if mask is None else scores + mask).softmax(-1)
