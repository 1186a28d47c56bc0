"""A generator's ONNX graph as a torch module that `optimise` can speed up."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import fx

from uniattack_data.inference.onnx_fusion import fuse
from uniattack_data.inference.onnx_graphs import converted, folded
from uniattack_data.inference.onnx_modulation import Shapes, fix_filters
from uniattack_data.inference.winograd import NARROWEST

# Torch gains on wide 3 x 3 convolutions, and loses on each further pass over a map.
LEAST_WIDE_SHARE = 0.5  # of the convolutions' products
LEAST_PRODUCTS_A_VALUE = 50  # of those convolutions, for each value that any node writes


class FixedGraph:
    """A file's graph in float32, for inputs of these shapes and for one output, by default its first.

    It and `as_module` raise the errors of onnx, ONNX Runtime and onnx2torch for a graph that does not suit.
    """

    def __init__(self, path: Path, inputs: Shapes, output: str | None) -> None:
        model = onnx.load(path, format="protobuf")
        graph = model.graph
        wanted = output or graph.output[0].name
        _as_float32(graph)
        _fix_signature(graph, inputs, wanted)
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model, fixed := Path(folder, "fixed.onnx"))
            del model, graph
            self._model = folded(fixed)
        fix_filters(self._model.graph, _shapes(self._model))
        self._shapes = _shapes(self._model)

    @property
    def gains_on_a_cpu(self) -> bool:
        """Whether torch beats ONNX Runtime. It is counted and not timed, so that all workers agree."""
        wide = products = values = 0
        for node in self._model.graph.node:
            values += math.prod(self._shapes[node.output[0]])
            if node.op_type in ("Conv", "ConvTranspose"):
                filters = self._shapes[node.input[1]]
                maps = self._shapes[node.output[0] if node.op_type == "Conv" else node.input[0]]
                count = maps[0] * math.prod([*maps[2:], *filters])
                products += count
                wide += count * _is_wide(node, list(filters))
        return wide >= max(LEAST_WIDE_SHARE * products, LEAST_PRODUCTS_A_VALUE * values)

    def as_module(self) -> fx.GraphModule:
        for node in self._model.graph.node:  # onnx2torch loses a node whose name it has made up for another
            node.name = ""
        network = converted(self._model)
        fuse(network, self._model.graph, self._shapes)
        return network


def _is_wide(node: onnx.NodeProto, filters: list[int]) -> bool:
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    steps = *settings.get("strides", ()), *settings.get("dilations", ()), settings.get("group", 1)
    return (
        node.op_type == "Conv" and filters[2:] == [3, 3] and min(filters[:2]) >= NARROWEST and max(steps) == 1
    )


def _fix_signature(graph: onnx.GraphProto, inputs: Shapes, output: str) -> None:
    kinds = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    for values in (graph.input, graph.output, graph.value_info):
        del values[:]
    graph.input.extend(helper.make_tensor_value_info(name, kinds[name], inputs[name]) for name in inputs)
    graph.output.append(helper.make_tensor_value_info(output, kinds[output], None))


def _as_float32(graph: onnx.GraphProto) -> None:
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for attribute in _attributes(graph):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    for tensor in (*graph.initializer, *(attribute.t for attribute in _attributes(graph))):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype("float32"), tensor.name)
            )


def _attributes(graph: onnx.GraphProto) -> Iterator[onnx.AttributeProto]:
    return (attribute for node in graph.node for attribute in node.attribute)


def _shapes(model: onnx.ModelProto) -> Shapes:
    """Of each value whose shape can be told without running the graph."""
    # Inference copies the model, so the large weights are given as inputs.
    graph = model.graph
    large = {tensor.name: tensor for tensor in graph.initializer if math.prod(tensor.dims) > 64}
    weights = [helper.make_tensor_value_info(name, t.data_type, t.dims) for name, t in large.items()]
    small = [tensor for tensor in graph.initializer if tensor.name not in large]
    light = helper.make_graph(graph.node, "", [*graph.input, *weights], graph.output, small)
    light = onnx.shape_inference.infer_shapes(
        helper.make_model(light, opset_imports=model.opset_import)
    ).graph
    types = {value.name: value.type.tensor_type for value in (*light.input, *light.value_info, *light.output)}
    return {tensor.name: list(tensor.dims) for tensor in small} | {
        name: [size.dim_value for size in kind.shape.dim]
        for name, kind in types.items()
        if kind.HasField("shape") and all(size.HasField("dim_value") for size in kind.shape.dim)
    }
