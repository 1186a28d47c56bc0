"""Joining a converted graph's small steps, since torch makes a pass over the maps for each.

Maps keep their channels last and the type that their convolution gave them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor, fx, nn
from torch.nn import functional

from uniattack_data.inference.onnx_modulation import Shapes
from uniattack_data.inference.optimise import FEW_OUTPUTS, instance_norm

ARITHMETIC = ("Add", "Sub", "Mul", "Div")
PADDING_MODES: dict[bytes, Any] = {b"reflect": "reflect", b"edge": "replicate"}
OWN_MEMORY = (
    "Conv",
    "ConvTranspose",
    "Rescale",
    "Resize",
    "Concat",
    "LeakyRelu",
    "Relu",
    "Silu",
    *ARITHMETIC,
)


def fuse(network: fx.GraphModule, graph: onnx.GraphProto, shapes: Shapes) -> None:
    """Rewrite the module that onnx2torch made of `graph`, in place."""
    _describe(network, graph, shapes)
    rules = (
        _filter_planes,
        _free_reshape,
        _pad_in_conv,
        _group_norm,
        _spelt_out_norm,
        _rescale,
        _silu,
        _in_place,
    )
    for rule in rules:
        for node in list(network.graph.nodes):
            rule(network, node)
        network.graph.eliminate_dead_code()
    for buffer in network.buffers():
        if buffer.ndim == 4:
            buffer.data = buffer.contiguous(memory_format=torch.channels_last)
    network.delete_all_unused_submodules()
    network.recompile()


class Rescale(nn.Module):
    """Normalises each of `groups` groups of channels, if any, and then does `steps` with a vector each."""

    def __init__(self, groups: int = 0, epsilon: float = 0) -> None:
        super().__init__()
        self.groups, self.epsilon = groups, epsilon
        self.steps: list[str] = []

    def forward(self, maps: Tensor, *vectors: Tensor) -> Tensor:
        channels = maps.shape[1]
        ones = torch.ones(1, channels, 1, 1, device=maps.device)
        gain, shift = ones, 0 * ones
        for step, vector in zip(self.steps, vectors, strict=True):
            shift = getattr(shift, step.lower())(vector)
            gain = getattr(gain, step.lower())(vector) if step in ("Mul", "Div") else gain
        if not maps.is_cpu:
            normal = (
                functional.group_norm(maps.float(), self.groups, eps=self.epsilon) if self.groups else maps
            )
            return torch.addcmul(shift, normal, gain).to(maps.dtype)
        # The norms' kernels take 16-bit maps with vectors in float32.
        if self.groups == channels:
            return instance_norm(maps, gain, shift, self.epsilon)
        if self.groups:
            return torch.group_norm(maps, self.groups, gain.flatten(), shift.flatten(), self.epsilon)
        ones = ones.flatten()
        return torch.batch_norm(maps, gain.flatten(), shift.flatten(), 0 * ones, ones, False, 0, 0, False)


def _describe(network: fx.GraphModule, graph: onnx.GraphProto, shapes: Shapes) -> None:
    """Note each node's operator, attributes and shape."""
    makers = {node.output[0]: node for node in graph.node}
    inputs = iter(graph.input)
    for node in network.graph.nodes:
        node.meta.update(kind=node.op, shape=[])
        if node.op == "placeholder":
            node.meta["shape"] = shapes[next(inputs).name]
        elif node.op == "get_attr":
            node.meta["shape"] = list(network.get_buffer(node.target).shape)
        elif node.op == "call_module":
            maker = makers[_layer(network, node).onnx_mapping.outputs[0]]
            settings = {setting.name: helper.get_attribute_value(setting) for setting in maker.attribute}
            node.meta.update(
                settings, kind=maker.op_type, outputs=maker.output, shape=shapes[maker.output[0]]
            )
        elif node.op == "call_function":  # it picks one of a layer's outputs
            node.meta["shape"] = shapes[node.args[0].meta["outputs"][node.args[1]]]


def _layer(network: fx.GraphModule, node: Any) -> Any:
    return network.get_submodule(node.target)


def _is(node: Any, *kinds: str) -> bool:
    return node.meta["kind"] in kinds


def _chain(node: Any, *kinds: str) -> list[Any]:
    """The node and those that come before it by their first inputs, if they are of these kinds."""
    nodes = []
    for kind in kinds:
        if not _is(node, kind):
            return []
        nodes.append(node)
        node = node.args[0]
    return nodes


def _constant(network: fx.GraphModule, node: Any) -> list[Any] | None:
    return network.get_buffer(node.target).flatten().tolist() if _is(node, "get_attr") else None


def _is_maps(node: Any) -> bool:
    """A picture is not, so its last steps stay in float32."""
    shape = node.meta["shape"]
    return len(shape) == 4 and shape[0] == 1 and shape[1] > FEW_OUTPUTS and shape[2] * shape[3] > 1


def _call(node: Any, function: Callable[..., Tensor], *arguments: Any) -> None:
    node.op, node.target, node.args, node.kwargs = "call_function", function, arguments, {}


def _become_rescale(network: fx.GraphModule, node: Any, layer: Rescale, *arguments: Any) -> None:
    network.add_module(node.target, layer)
    node.args, node.meta["kind"] = arguments, "Rescale"


def _filter_planes(network: fx.GraphModule, node: Any) -> None:
    """StyleGAN2 blurs by taking each channel for a picture, which is a convolution by channel."""
    if not (nodes := _chain(node, "Reshape", "Conv", "Reshape")):
        return
    conv, planes = nodes[1:]
    layer, count = _layer(network, conv), planes.meta["shape"][0]
    alone = len(conv.users) == len(planes.users) == 1
    if alone and type(layer) is nn.Conv2d and layer.weight.shape[:2] == (1, 1) and layer.bias is None:
        layer.in_channels = layer.out_channels = layer.groups = count
        layer.weight.data = layer.weight.repeat(count, 1, 1, 1)
        for part in (conv, planes):
            part.meta["shape"] = [1, count, *part.meta["shape"][2:]]


def _free_reshape(_network: fx.GraphModule, node: Any) -> None:
    if _is(node, "Reshape") and (shape := node.meta["shape"]):
        if node.args[0].meta["shape"] == shape:
            node.replace_all_uses_with(node.args[0])
        _call(node, torch.reshape, node.args[0], shape)


def _pad_in_conv(network: fx.GraphModule, node: Any) -> None:
    if not (nodes := _chain(node, "Conv", "Pad")):
        return
    layer, pad = _layer(network, node), nodes[1]
    pads = _constant(network, pad.args[1]) if len(pad.args) > 1 else pad.meta["pads"]
    mode = PADDING_MODES.get(pad.meta.get("mode"))
    if not (mode and pads and type(layer) is nn.Conv2d and pads == [0, 0, pads[2], pads[2]] * 2):
        return
    if not any(layer.padding) and pads[2] > 0:
        kept = ("in_channels", "out_channels", "kernel_size", "stride", "dilation", "groups")
        geometry = {name: getattr(layer, name) for name in kept}
        padded = nn.Conv2d(**geometry, padding=pads[2], padding_mode=mode, device="meta")
        padded.weight, padded.bias = layer.weight, layer.bias
        network.add_module(node.target, padded)
        node.args = (pad.args[0],)


def _group_norm(network: fx.GraphModule, node: Any) -> None:
    """It is exported as an instance norm between two reshapes."""
    nodes = _chain(node, "Reshape", "InstanceNormalization", "Reshape") or _chain(
        node, "InstanceNormalization"
    )
    if not (nodes and _is_maps(node) and (maps := nodes[-1].args[0]).meta["shape"] == node.meta["shape"]):
        return
    norm = nodes[len(nodes) // 2]
    channels, groups = node.meta["shape"][1], norm.meta["shape"][1]
    if len(norm.args) > 1 or norm.meta["shape"][0] > 1 or channels % groups:
        return
    old, layer = _layer(network, norm), Rescale(groups, norm.meta.get("epsilon", 1e-5))
    layer.steps += ["Mul", "Add"]
    vectors = []
    for name, values in old.named_parameters():
        network.register_buffer(name := f"{node.name}_{name}", values.repeat_interleave(channels // groups))
        network.get_buffer(name).unsqueeze_(1).unsqueeze_(2)
        with network.graph.inserting_before(node):
            vectors.append(network.graph.get_attr(name))
        vectors[-1].meta.update(kind="get_attr", shape=[channels, 1, 1])
    node.op, node.target = "call_module", f"{node.name}_norm"
    _become_rescale(network, node, layer, maps, *vectors)


def _spelt_out_norm(network: fx.GraphModule, node: Any) -> None:
    """SimSwap's and inswapper's: the centred maps, over the root of their mean square."""
    if not (_is(node, "Mul", "Div") and _is_maps(node)):
        return
    centred, root = node.args
    if _is(node, "Mul"):
        if not (_is(root, "Reciprocal") or (_is(root, "Div") and _constant(network, root.args[0]) == [1])):
            return
        root = root.args[-1]
    if not (_is(centred, "Sub") and (nodes := _chain(root, "Sqrt", "Add", "ReduceMean"))):
        return
    (maps, mean), square, epsilon = centred.args, nodes[2].args[0], _constant(network, nodes[1].args[1])
    squares = _is(square, "Mul") and square.args[1] is centred
    squares |= _is(square, "Pow") and _constant(network, square.args[1]) == [2]
    channels = node.meta["shape"][1]
    by_channel = mean.meta["shape"] == nodes[2].meta["shape"] == [1, channels, 1, 1]
    centres = _is(mean, "ReduceMean") and mean.args[0] is maps
    if squares and square.args[0] is centred and centres and by_channel and epsilon and len(epsilon) == 1:
        _become_rescale(network, node, Rescale(channels, epsilon[0]), maps)


def _rescale(network: fx.GraphModule, node: Any) -> None:
    if not (_is(node, *ARITHMETIC) and _is_maps(node)):
        return
    step = node.meta["kind"]
    maps, vector = _larger_first(node)
    if maps.meta["shape"] != node.meta["shape"] or math.prod(vector.meta["shape"][-2:]) > 1:
        return
    if _is(maps, "Rescale") and len(maps.users) == 1:
        _become_rescale(network, node, _layer(network, maps), *maps.args, vector)
    else:
        _become_rescale(network, node, Rescale(), maps, vector)
    _layer(network, node).steps.append(step)


def _larger_first(node: Any) -> Sequence[Any]:
    """Its two inputs, in that order if the order does not matter."""
    turns = _is(node, "Add", "Mul")
    return sorted(node.args, key=lambda value: -math.prod(value.meta["shape"])) if turns else node.args


def _silu(_network: fx.GraphModule, node: Any) -> None:
    if _is(node, "Mul") and _is(gate := node.args[1], "Sigmoid") and gate.args[0] is node.args[0]:
        _call(node, functional.silu, node.args[0], False)
        node.meta["kind"] = "Silu"


def _in_place(network: fx.GraphModule, node: Any) -> None:
    if _is(node, "Add", "Mul") and _is_maps(node):
        maps, other = _larger_first(node)
        if maps.meta["shape"] == node.meta["shape"]:
            _call(node, _combined, node.meta["kind"].lower(), maps, other, _is_spare(maps))
    elif _is(node, "Silu"):
        node.update_arg(1, _is_spare(node.args[0]))
    elif _is(node, "Relu", "LeakyRelu"):
        _layer(network, node).inplace = _is_spare(node.args[0])


def _is_spare(node: Any) -> bool:
    """Whether its one reader may write over it."""
    return _is(node, *OWN_MEMORY) and len(node.users) == 1


def _combined(operation: str, maps: Tensor, other: Tensor, over_maps: bool) -> Tensor:
    return getattr(maps, operation + "_" * over_maps)(other.to(maps.dtype))
