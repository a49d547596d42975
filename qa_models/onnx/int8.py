"""Dynamic int8 quantisation of a graph's large matrix products."""

import logging
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qa_models.onnx.runtime import import_extra

# A product with fewer inputs or outputs takes little time. The answer layer is one of those.
_MIN_WIDTH = 16


def quantise(source: Path, target: Path) -> None:
    """Weights get per-channel scales. Activations are scaled at run time, with no calibration."""
    model = onnx.load(source)
    shapes = {weight.name: tuple(weight.dims) for weight in model.graph.initializer}
    products = {
        node.name: shape
        for node in model.graph.node
        if node.op_type == "MatMul" and len(shape := shapes.get(node.input[1], ())) == 2
        if min(shape) >= _MIN_WIDTH
    }
    # The products that end a feed-forward layer.
    _scale_rows(model.graph, {name for name, (ins, outs) in products.items() if ins > outs})
    others = [node.name for node in model.graph.node if node.name not in products]
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)  # it advises steps that do not apply to this graph
    # It calls logging.warning(), which gives a root logger without handlers one for good.
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        import_extra("onnxruntime.quantization").quantize_dynamic(
            model,
            target,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=others,
            per_channel=True,
            reduce_range=True,  # or sums overflow on x86 processors without VNNI
            use_external_data_format=False,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    finally:
        logging.root.removeHandler(placeholder)
        logging.disable(before)


def _scale_rows(graph: onnx.GraphProto, products: set[str]) -> None:
    """Divide each token's input by its largest number, and multiply the result by it again.

    All tokens share one 8-bit scale, and here a few of them are far larger than the rest.
    """
    if not products:
        return
    graph.initializer.append(numpy_helper.from_array(np.array([-1]), "last_axis"))
    graph.initializer.append(numpy_helper.from_array(np.array(1.0, np.float32), "min_scale"))
    nodes = []
    for node in graph.node:
        if node.name not in products:
            nodes.append(node)
            continue
        (given, weight), (result,) = node.input, node.output
        top, scale, scaled, small = (f"{node.name}/{n}" for n in ("top", "scale", "in", "out"))
        nodes += [
            helper.make_node("ReduceMax", [given, "last_axis"], [top]),
            helper.make_node("Max", [top, "min_scale"], [scale]),
            helper.make_node("Div", [given, scale], [scaled]),
            helper.make_node("MatMul", [scaled, weight], [small], node.name),
            helper.make_node("Mul", [small, scale], [result]),
        ]
    graph.ClearField("node")
    graph.node.extend(nodes)
