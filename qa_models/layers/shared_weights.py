"""Run a module several times in a step with shared weights, in few kernel launches.

Autograd adds up a shared weight's gradients one tensor at a time, and autocast casts one at a time.
For a deep stack of small layers, starting those hundreds of kernels takes longer than running them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call


def shared_passes(module: nn.Module, count: int) -> list[Callable[..., Tensor]]:
    """`count` functions that each call `module`. Their gradients are summed in one operation."""
    if count == 1 or not torch.is_grad_enabled() or torch.compiler.is_compiling():
        return [module] * count
    norms, products = dict[str, Tensor](), dict[str, Tensor]()
    for prefix, layer in module.named_modules():
        kind = norms if isinstance(layer, nn.LayerNorm) else products
        kind.update(layer.named_parameters(prefix, recurse=False))
    device = next(module.parameters()).device.type
    half = None
    if device in ("cpu", "cuda") and torch.is_autocast_enabled(device):
        half = torch.get_autocast_dtype(device)
    weights: list[dict[str, Tensor]] = [{} for _ in range(count)]
    for named, dtype in ((norms, None), (products, half)):
        copies = _ShareWeights.apply(count, dtype, *named.values())
        for number, pass_weights in enumerate(weights):
            pass_weights.update(zip(named, copies[number::count], strict=True))
    return [partial(_call, module, pass_weights) for pass_weights in weights]


def _call(module: nn.Module, weights: dict[str, Tensor], *arguments: Tensor) -> Tensor:
    return functional_call(module, weights, arguments, tie_weights=False)


class _ShareWeights(torch.autograd.Function):
    """Returns each weight `count` times, so that all its gradients come back here at once."""

    @staticmethod
    def forward(ctx: Any, count: int, dtype: torch.dtype | None, *weights: Tensor) -> Any:
        ctx.set_materialize_grads(False)  # a layer that stochastic depth skipped has no gradient
        ctx.count, ctx.dtype = count, dtype and weights[0].dtype
        return tuple(weight.detach() for weight in _cast(weights, dtype) for _ in range(count))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        sums: dict[int, Tensor] = {}
        for number in range(ctx.count):
            found = {n: g for n, g in enumerate(gradients[number :: ctx.count]) if g is not None}
            if both := sorted(found.keys() & sums.keys()):
                added = torch._foreach_add([sums[n] for n in both], [found[n] for n in both])
                found |= zip(both, added, strict=True)
            sums |= found
        sums = dict(zip(sums, _cast(list(sums.values()), ctx.dtype), strict=True))
        return None, None, *(sums.get(n) for n in range(len(gradients) // ctx.count))


def _cast(tensors: Sequence[Tensor], dtype: torch.dtype | None) -> Sequence[Tensor]:
    if dtype is None or not tensors:
        return tensors
    flat = torch.cat([tensor.flatten() for tensor in tensors]).to(dtype)
    pieces = flat.split([tensor.numel() for tensor in tensors])
    return [piece.view_as(tensor) for piece, tensor in zip(pieces, tensors, strict=True)]
