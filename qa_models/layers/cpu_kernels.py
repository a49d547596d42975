"""Faster dropout, attention and linear layers on a CPU, without changing a reader's code."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MAX_UNFUSED_KEYS = 512  # with more, the attention weights would take too much memory
_MIN_ONEDNN_PRODUCTS = 2**22  # oneDNN plans each new shape, which a smaller layer does not repay


def cpu_kernels(device: torch.device) -> AbstractContextManager[Any]:
    """For an uncompiled forward pass. It does nothing on other devices."""
    return _Replacements() if device.type == "cpu" else nullcontext()


class _Replacements(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _REPLACEMENTS.get(func, func)(*args, **(kwargs or {}))


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Sixteen random bits decide each element, where torch draws a whole number.

    They follow from torch's generator.
    """
    if inplace or not (training and 0 < p < 1):
        return functional.dropout(input, p, training, inplace)
    generator, size = np.random.SFC64(int(torch.randint(2**62, ()))), input.numel()
    draws = generator.random_raw(math.ceil(size / 4)).view(np.uint16)[:size]
    kept = torch.from_numpy((draws >= round(p * 2**16)).view(np.uint8)).view(input.shape)
    return input * kept.to(input.dtype).div_(1 - p)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Plain products where torch's attention is slow: with dropout, which it does in float32, and
    in bfloat16 on a processor without AMX.
    """
    is_short = key.shape[-2] <= _MAX_UNFUSED_KEYS
    is_slow = dropout_p or (query.dtype == torch.bfloat16 and is_short and not _has_amx())
    if is_causal or enable_gqa or not is_slow:
        return functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if attn_mask is not None:
        lowest = torch.finfo(scores.dtype).min / 2  # finite, or a row of padding would give NaN
        bias = torch.where(attn_mask, 0, lowest) if attn_mask.dtype == torch.bool else attn_mask
        scores += bias.clamp(min=lowest).to(scores.dtype)
    return dropout(scores.softmax(-1), dropout_p) @ value


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """In float32, oneDNN's product where that is faster than torch's default."""
    is_large = weight.ndim == 2 and input.numel() * len(weight) >= _MIN_ONEDNN_PRODUCTS
    is_float32 = input.dtype == weight.dtype == torch.float32 and input.layout == torch.strided
    if not (is_large and is_float32 and _prefers_onednn()) or torch.is_autocast_enabled("cpu"):
        return functional.linear(input, weight, bias)
    rows = _OneDnnLinear.apply(input.reshape(-1, input.shape[-1]), weight, bias)
    return rows.view(*input.shape[:-1], -1)


@cache
def _has_amx() -> bool:
    return torch.cpu.get_capabilities().get("amx_bf16", False)


def _prefers_onednn() -> bool:
    return _mkl_lacks_avx512() and bool(torch.backends.mkldnn.enabled)


@cache
def _mkl_lacks_avx512() -> bool:
    """MKL, torch's default, uses AVX-512 only on Intel's processors. oneDNN does on AMD's too."""
    processor = torch.cpu.get_capabilities()
    is_amd = "AMD" in processor.get("cpu_name", "") and processor.get("avx512_f", False)
    return is_amd and torch.backends.mkldnn.is_available()


class _OneDnnLinear(torch.autograd.Function):
    """torch's public way to oneDNN, `to_mkldnn`, would keep each activation twice."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = context.saved_tensors
        of_rows, of_weight, of_bias = context.needs_input_grad
        return (
            _product(gradient, weight.T) if of_rows else None,
            _product(gradient.T, rows.T) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`. The operator is the one that `torch.compile` uses."""
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    bias = None if bias is None else bias.contiguous()
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


_REPLACEMENTS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    functional.dropout: dropout,
    functional.linear: linear,
    functional.scaled_dot_product_attention: attention,
}
