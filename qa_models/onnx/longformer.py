"""Longformer's attention in a form that can be traced.

transformers works on overlapping chunks through strided views, which a trace fixes to one length.
Here the same attention is a mask over all pairs of tokens.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@contextmanager
def traceable_longformer(reader: nn.Module) -> Iterator[None]:
    """Patch any Longformer modules in `reader` for the length of a block."""
    patches: dict[str, tuple[str, Callable[..., Any]]] = {
        "LongformerSelfAttention": ("forward", _attend),
        "LongformerModel": ("_pad_to_window_size", _leave_unpadded),
    }
    changes = [
        (m, *patches[kind]) for m in reader.modules() if (kind := type(m).__name__) in patches
    ]
    for module, name, method in changes:
        setattr(module, name, partial(method, module))
    try:
        yield
    finally:
        for module, name, _ in changes:
            delattr(module, name)


def _leave_unpadded(_: nn.Module, **given: Any) -> tuple[Any, ...]:
    names = "input_ids", "attention_mask", "token_type_ids", "position_ids", "inputs_embeds"
    return 0, *(given[name] for name in names)


def _attend(
    layer: Any, states: Tensor, is_index_masked: Tensor, is_index_global_attn: Tensor, **_: Any
) -> tuple[Tensor]:
    """Local attention to neighbours and the question; global attention from the question."""

    def attention(projections: tuple[nn.Module, ...], mask: Tensor) -> Tensor:
        query, key, value = (
            projection(states).unflatten(2, (layer.num_heads, layer.head_dim)).transpose(1, 2)
            for projection in projections
        )
        attended = F.scaled_dot_product_attention(query, key, value, mask[:, None])
        return attended.transpose(1, 2).flatten(2)

    positions = torch.arange(states.shape[1])
    is_near = (positions[:, None] - positions).abs() <= layer.one_sided_attn_window_size
    is_real, is_global = ~is_index_masked[:, None], is_index_global_attn[:, None]
    nearby = attention((layer.query, layer.key, layer.value), is_near & is_real | is_global)
    everywhere = attention((layer.query_global, layer.key_global, layer.value_global), is_real)
    return (torch.where(is_index_global_attn[:, :, None], everywhere, nearby),)
