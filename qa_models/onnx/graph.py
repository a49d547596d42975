"""From a reader to an ONNX graph that takes any number of windows, of any length.

The graph is traced by TorchScript, which keeps a recurrent layer as one operator of any length.
In torch 2.13, the newer exporter (`dynamo=True`) is many times slower, its BiDAF graph fails on
other shapes than the traced ones, and it cannot translate the stable sort in `Pretrained`.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from qa_models.data.batching.batches import as_batch
from qa_models.onnx.longformer import traceable_longformer
from qa_models.onnx.runtime import OUTPUT
from qa_models.reader import Reader

OPSET = 20
_TRAINING_ONLY_FIELDS = ("targets", "may_miss")


def trace(reader: Reader, arrays: dict[str, np.ndarray], path: Path, fused: bool) -> None:
    """Write the graph, traced on `arrays` from `padded_windows`.

    With `fused`, attention is one operator that only ONNX Runtime can run.
    """
    names = [
        field.name for field in fields(as_batch(arrays)) if field.name not in _TRAINING_ONLY_FIELDS
    ]
    axes = {name: _dynamic_axes(name) for name in names} | {OUTPUT: _dynamic_axes("context")}
    # The tracer warns of every `if`. Whether the graph is right is checked on other shapes instead.
    quiet = warnings.catch_warnings(action="ignore")
    with quiet, torch.no_grad(), _custom_operators(), traceable_longformer(reader):
        torch.onnx.export(
            _FlatInputs(reader, arrays, names, fused).eval(),
            tuple(torch.from_numpy(arrays[name]) for name in names),
            str(path),
            input_names=names,
            output_names=[OUTPUT],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )


def _dynamic_axes(name: str) -> dict[int, str]:
    text = name.partition("_")[0]
    return {0: "windows", 1: f"{text}_length"} if text in ("context", "question") else {0: "words"}


class _FlatInputs(nn.Module):
    """A reader that takes a batch's tensors one by one."""

    def __init__(
        self, reader: Reader, arrays: dict[str, np.ndarray], names: list[str], fused: bool
    ) -> None:
        super().__init__()
        self.reader, self._batch, self._names, self._fused = reader, as_batch(arrays), names, fused

    def forward(self, *tensors: Tensor) -> Tensor:
        given = vars(self._batch) | dict(zip(self._names, tensors, strict=True))
        with _ExportOverrides(self._fused):
            return self.reader(type(self._batch)(**given))


@contextmanager
def _custom_operators() -> Iterator[None]:
    """Register ONNX translations of operators that the readers use and the exporter lacks."""
    operators = {"aten::argsort": _argsort, "aten::mT": _transpose_matrices}
    for name, translate in operators.items():
        torch.onnx.register_custom_op_symbolic(name, translate, OPSET)
    try:
        yield
    finally:
        for name in operators:
            torch.onnx.unregister_custom_op_symbolic(name, OPSET)


def _argsort(graph: Any, values: Any, *options: Any) -> Any:
    """ONNX's TopK is a stable sort."""
    axis, descending = (int(option.node().t("value")) for option in options[-2:])
    place = graph.op("Constant", value_t=torch.tensor([axis]))
    length = graph.op("Gather", graph.op("Shape", values), place)
    return graph.op("TopK", values, length, axis_i=axis, largest_i=descending, outputs=2)[1]


def _transpose_matrices(graph: Any, values: Any) -> Any:
    *others, rows, columns = range(values.type().dim())
    return graph.op("Transpose", values, perm_i=[*others, columns, rows])


class _ExportOverrides(TorchFunctionMode):
    """Replaces some torch functions with exportable ones while a reader is traced."""

    def __init__(self, fused: bool) -> None:
        super().__init__()
        self._overrides: dict[Any, Callable[..., Tensor]] = {
            Tensor.unflatten: _unflatten,
            Tensor.log: lambda values: values.float().log(),  # ONNX's takes no integers
        }
        if fused:
            self._overrides[F.scaled_dot_product_attention] = _attention

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        return self._overrides.get(function, function)(*arguments, **options or {})


def _unflatten(values: Tensor, dim: int, sizes: tuple[int, ...]) -> Tensor:
    """`Tensor.unflatten` as a reshape. The exporter's version fixes the traced lengths."""
    dim %= values.ndim
    return values.reshape(*values.shape[:dim], *sizes, *values.shape[dim + 1 :])


def _attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, **options: Any
) -> Tensor:
    """Attention as one fused operator. ONNX Runtime's own fusion does not match these graphs."""
    if attn_mask is None or attn_mask.ndim != 4 or key.shape[1] != query.shape[1]:
        return F.scaled_dot_product_attention(query, key, value, attn_mask, **options)
    heads, size = int(query.shape[1]), int(query.shape[3])
    bias = torch.where(attn_mask, 0.0, -1e9) if attn_mask.dtype == torch.bool else attn_mask
    bias = bias.expand(-1, -1, query.shape[2], -1)
    parts = [part.transpose(1, 2).flatten(2) for part in (query, key, value)]
    attended = _MultiHead.apply(*parts, bias, heads, float(options.get("scale") or size**-0.5))
    return attended.reshape(query.shape[0], -1, heads, size).transpose(1, 2)


class _MultiHead(torch.autograd.Function):
    """ONNX Runtime's MultiHeadAttention operator, on `[B, T, heads * size]`."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, heads: int, scale: float
    ) -> Tensor:
        query, key, value = (
            x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value)
        )
        attended = F.scaled_dot_product_attention(query, key, value, bias, scale=scale)
        return attended.transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(
        graph: Any, query: Any, key: Any, value: Any, bias: Any, heads: int, scale: float
    ) -> Any:
        unused = graph.op("prim::Constant")
        unused.setType(torch._C.OptionalType.ofTensor())
        inputs = query, key, value, unused, unused, bias
        name = "com.microsoft::MultiHeadAttention"
        return graph.op(name, *inputs, num_heads_i=heads, scale_f=scale).setType(query.type())
