"""Giving StyleGAN2's modulated convolutions fixed filters, which can be transformed once.

Scaling a filter's inputs or outputs is the same as scaling the maps before or after it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import onnx
from onnx import helper, numpy_helper

from uniattack_data.core.records import Array

Shapes = Mapping[str, Sequence[int]]
Step = Callable[[Array], Array]

CONVOLUTIONS = ("Conv", "ConvTranspose")
RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")


def fix_filters(graph: onnx.GraphProto, shapes: Shapes) -> None:
    """Rewrite a graph in place. Raises NotImplementedError for filters that vary in any other way."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    nodes = []
    for node in graph.node:
        if node.op_type in CONVOLUTIONS and node.input[1] not in constants:
            nodes += _with_scaled_maps(graph, node, *_factors(node.input[1], makers, constants, shapes))
        else:
            nodes.append(node)
    needed = {output.name for output in graph.output}
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    del graph.node[:]
    graph.node.extend(reversed(kept))


def _factors(
    name: str, makers: Mapping[str, onnx.NodeProto], constants: Mapping[str, onnx.TensorProto], shapes: Shapes
) -> tuple[Array, list[tuple[str, int]]]:
    """The fixed part of these filters, and each varying vector that scales them, with its axis."""
    steps: list[Step] = []  # from the value at hand to the filters
    scales = []
    gain = 1.0

    def as_filters(values: Array) -> Array:
        return reduce(lambda values, step: step(values), steps, values)

    while name not in constants:
        node, shape = makers[name], shapes[name]
        name = node.input[0]
        if node.op_type in RESHAPES:
            steps.insert(0, partial(_reshaped, shape))
        elif node.op_type == "Transpose":
            steps.insert(0, partial(np.transpose, axes=node.attribute[0].ints if node.attribute else None))
        elif node.op_type == "Mul":
            scale, name = sorted(node.input, key=lambda value: math.prod(shapes[value]))
            if scale in constants and math.prod(shapes[scale]) == 1:
                gain *= numpy_helper.to_array(constants[scale]).item()
            else:
                places = np.arange(math.prod(shapes[scale]), dtype=np.int32).reshape(shapes[scale])
                scales.append((scale, _axis_of(as_filters(np.broadcast_to(places, shape)))))
            steps.insert(0, partial(np.broadcast_to, shape=shape))
        else:
            raise NotImplementedError(f"filters come from {node.op_type}")
    return gain * as_filters(numpy_helper.to_array(constants[name])), scales


def _reshaped(shape: Sequence[int], values: Array) -> Array:
    return values.reshape(shape)


def _axis_of(places: Array) -> int:
    """`places` holds, for each weight, which element of a vector scales it."""
    for axis in (0, 1):
        if places.ndim == 4 and (np.moveaxis(places, axis, -1) == np.arange(places.shape[axis])).all():
            return axis
    raise NotImplementedError("filters are scaled other than by channel")


def _with_scaled_maps(
    graph: onnx.GraphProto, conv: onnx.NodeProto, filters: Array, scales: list[tuple[str, int]]
) -> list[onnx.NodeProto]:
    if any(attribute.name == "group" and attribute.i > 1 for attribute in conv.attribute):
        raise NotImplementedError("varying filters are in groups")
    nodes: list[onnx.NodeProto] = []
    result = conv.output[0]

    def constant(name: str, values: Array) -> str:
        graph.initializer.append(numpy_helper.from_array(values, f"{result}/{name}"))
        return graph.initializer[-1].name

    def add(kind: str, *inputs: str) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"{result}/{len(nodes)}"]))
        return nodes[-1].output[0]

    by_channel = constant("by_channel", np.array([1, -1, 1, 1], np.int64))

    def scaled(maps: str, along: int) -> str:
        for scale in (scale for scale, axis in scales if axis == along):
            maps = add("Mul", maps, add("Reshape", scale, by_channel))
        return maps

    of_inputs = int(conv.op_type == "Conv")
    maps = add(conv.op_type, scaled(conv.input[0], of_inputs), constant("filters", filters))
    nodes[-1].attribute.extend(conv.attribute)
    maps = scaled(maps, 1 - of_inputs)
    for bias in filter(None, conv.input[2:]):
        add("Add", maps, add("Reshape", bias, by_channel))
    nodes[-1].output[0] = result
    return nodes
