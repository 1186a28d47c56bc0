"""Rewriting what today's exporters write into the older forms that onnx2torch reads."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import onnx
from onnx import helper, numpy_helper
from torch import Tensor, nn

NEWEST_OPSET = 17  # of onnx2torch
COMPOUND_OPERATORS = ("Gelu", "Mish")  # it lacks them, and ONNX defines them by others


def is_too_new(model: onnx.ModelProto) -> bool:
    return any(not opset.domain and opset.version > NEWEST_OPSET for opset in model.opset_import)


def expanded(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnx.inliner import inline_selected_functions

    compound = [("", name) for name in COMPOUND_OPERATORS]
    return inline_selected_functions(
        onnx.shape_inference.infer_shapes(model), compound, inline_schema_functions=True
    )


def lower(model: onnx.ModelProto) -> None:
    """Rewrite a graph in place, once its constants have been folded. Its results stay the same."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        while node.input and not node.input[-1]:  # it takes an omitted input for one that varies
            node.input.pop()
        if node.op_type == "Clip" and len(node.input) == 3 and not node.input[1]:
            node.op_type = "Min"
            del node.input[1]
        for attribute in node.attribute:
            if attribute.name == "allowzero":  # it matters only to tensors with no elements
                attribute.i = 0
        # ReduceSum alone took its axes as an input before opset 18.
        reduces = node.op_type.startswith("Reduce") and node.op_type != "ReduceSum"
        if reduces and node.input[-1] in constants and len(node.input) == 2:
            axes = numpy_helper.to_array(constants[node.input.pop()])
            node.attribute.append(helper.make_attribute("axes", axes.tolist()))
    for opset in model.opset_import:
        if not opset.domain:
            opset.version = min(opset.version, NEWEST_OPSET)


def add_converters() -> None:
    """Teach onnx2torch ScatterElements, with which a VQGAN looks up its codes."""
    from onnx2torch.node_converters.registry import add_converter
    from onnx2torch.utils.common import OperationConverterResult, onnx_mapping_from_node

    def convert(node: Any, _graph: Any) -> Any:
        if node.attributes.get("reduction", "none") != "none":
            raise NotImplementedError("ScatterElements with a reduction")
        return OperationConverterResult(
            _Scatter(node.attributes.get("axis", 0)), onnx_mapping_from_node(node)
        )

    for version in (11, 13, 16):
        with suppress(ValueError):  # it has one already
            add_converter("ScatterElements", version)(convert)


class _Scatter(nn.Module):
    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis

    def forward(self, values: Tensor, places: Tensor, updates: Tensor) -> Tensor:
        return values.scatter(self.axis, places % values.shape[self.axis], updates.to(values.dtype))


class Slice(nn.Module):
    """ONNX's Slice. onnx2torch's indexes by a list, which torch has deprecated."""

    def forward(
        self,
        input_tensor: Tensor,
        starts: Tensor,
        ends: Tensor,
        axes: Tensor | None = None,
        steps: Tensor | None = None,
    ) -> Tensor:
        count = len(starts)
        index: list[Any] = [slice(None)] * input_tensor.ndim
        for axis, *bounds in zip(
            _listed(axes, range(count)),
            starts.tolist(),
            ends.tolist(),
            _listed(steps, [1] * count),
            strict=True,
        ):
            start, end, step = slice(*bounds).indices(size := input_tensor.shape[axis])
            if step < 0:  # torch only steps forwards
                input_tensor = input_tensor.flip(axis)
                start = size - 1 - start
                end = size - 1 - end
                step = -step
            index[axis] = slice(start, end, step)
        return input_tensor[tuple(index)]


def _listed(values: Tensor | None, default: Sequence[int]) -> Sequence[int]:
    return default if values is None else values.tolist()
