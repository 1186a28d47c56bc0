"""FaceDancer's generator and its ArcFace: their Keras 2 files as torch modules, with no TensorFlow."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from uniattack_data.inference.optimise import per_image
from uniattack_data.networks.keras_layers import AdaIn, InstanceNorm, Layer, LayerConfig, build_layer
from uniattack_data.weights import WeightsError
from uniattack_data.weights.formats import NamedWeights, read_keras

FACE = [256, 256, 3]
IDENTITY = [512]
PORTRAIT = [112, 112, 3]
NESTED = ("Functional", "Model")


@dataclass(frozen=True)
class _Node:
    name: str
    layer: Layer
    inputs: list[str]
    kind: str
    config: LayerConfig


class KerasGraph(nn.Module):
    """A functional model with one output, each of whose layers is called once."""

    def __init__(self, config: Mapping[str, Any], weights_of: Callable[[str], NamedWeights]) -> None:
        super().__init__()
        layers = {layer["name"]: layer for layer in config["layers"]}
        self.inputs = [name for name, *_ in config["input_layers"]]
        self.shapes = [layers[name]["config"]["batch_input_shape"][1:] for name in self.inputs]
        if len(config["output_layers"]) > 1:
            raise NotImplementedError("several outputs")
        self.output = config["output_layers"][0][0]
        self.nodes = [
            _node(layer, weights_of(name)) for name, layer in layers.items() if name not in self.inputs
        ]
        self.parts = nn.ModuleList(node.layer for node in self.nodes if isinstance(node.layer, nn.Module))

    def forward(self, *inputs: Tensor) -> Tensor:
        values = dict(zip(self.inputs, inputs, strict=True))
        last_use = {name: node for node in self.nodes for name in node.inputs}
        for node in self.nodes:
            values[node.name] = node.layer(*(values[name] for name in node.inputs))
            for name in node.inputs:
                if last_use[name] is node:
                    values.pop(name, None)
        return values[self.output]

    def simplify(self) -> None:
        """Reorder and join neighbouring layers, where that gives the same for less work."""
        uses = Counter([self.output, *(name for node in self.nodes for name in node.inputs)])
        nodes: dict[str, _Node] = {}
        for node in self.nodes:
            sources = [nodes[name] for name in node.inputs if uses[name] == 1 and name in nodes]
            if simpler := _simpler(node, sources):
                for source in sources:
                    del nodes[source.name]
            nodes |= {each.name: each for each in simpler or [node]}
        self.nodes = list(nodes.values())


def _simpler(node: _Node, sources: list[_Node]) -> list[_Node]:
    """What can replace a node and those of its `sources` that nothing else reads. Empty if nothing can."""
    if not sources or sources[0].name != node.inputs[0]:
        return []
    first = sources[0]
    kinds = [node.kind, *(source.kind for source in sources)]
    if kinds == ["AveragePooling2D", "Conv2D"] and _only_mixes_channels(first.config):
        pooled = replace(node, name=first.name, inputs=first.inputs)
        return [pooled, replace(first, name=node.name, inputs=[pooled.name])]
    if kinds == ["Add", "UpSampling2D", "UpSampling2D"] and len(node.inputs) == 2:
        if all(first.config[key] == sources[1].config[key] for key in ("size", "interpolation")):
            added = replace(node, name=first.name, inputs=[source.inputs[0] for source in sources])
            return [added, replace(first, name=node.name, inputs=[added.name])]
    elif isinstance(node.layer, AdaIn) and isinstance(first.layer, InstanceNorm) and len(sources) == 1:
        layer = partial(node.layer.after_norm, first.layer)
        return [replace(node, layer=layer, inputs=[*first.inputs, node.inputs[1]])]
    return []


def _only_mixes_channels(conv: LayerConfig) -> bool:
    return (conv["kernel_size"], conv["strides"], conv["activation"]) == ([1, 1], [1, 1], "linear")


def _node(layer: Mapping[str, Any], weights: NamedWeights) -> _Node:
    calls = layer["inbound_nodes"]
    if len(calls) > 1:
        raise NotImplementedError(f"the layer {layer['name']} twice")
    if layer["class_name"] in NESTED:
        built: Layer = KerasGraph(layer["config"], partial(_inner_weights, weights))
    else:
        built = build_layer(layer["class_name"], layer["config"], [torch.from_numpy(w) for _, w in weights])
    kind = layer["class_name"].rpartition(">")[2]
    if isinstance(calls[0][0], list):
        return _Node(layer["name"], built, [name for name, *_ in calls[0]], kind, layer["config"])
    # A TensorFlow operation lists its one argument bare, and the others by keyword.
    source, _, _, options = calls[0]
    if any(isinstance(value, list) for value in options.values()):
        raise NotImplementedError(f"the operation {layer['name']} on several tensors")
    return _Node(layer["name"], partial(built, **options), [source], kind, layer["config"])


def _inner_weights(weights: NamedWeights, layer: str) -> NamedWeights:
    """A nested model's weights come in one list, each with its layer in its name."""
    return [(name, weight) for name, weight in weights if layer in name.split("/")[:-1]]


def read_model(path: Path, inputs: list[list[int]], output: list[int], what: str) -> KerasGraph:
    """Build the model of an .h5 file, and refuse it unless one item has these shapes, channels last."""
    config, weights = read_keras(path)
    wrong = WeightsError(path, f"is the wrong file: it is not {what}.")
    try:
        graph = KerasGraph(config, weights.__getitem__).eval().requires_grad_(False)
        if len(graph.shapes) != len(inputs) or not all(map(_fits, graph.shapes, inputs, strict=True)):
            raise wrong
        with torch.no_grad():
            trial = graph(*(torch.zeros(1, *shape).movedim(-1, 1) for shape in inputs))
    except NotImplementedError as error:
        raise WeightsError(path, f"uses {error}, which cannot run here.") from error
    except (LookupError, TypeError, ValueError, RuntimeError) as error:  # layers and weights do not agree
        raise wrong from error
    if list(trial.movedim(1, -1).shape[1:]) != output:
        raise wrong
    if not trial.isfinite().all():
        raise WeightsError(path, "is damaged: its weights give values that are not numbers.")
    return graph


def _fits(declared: list[int | None], shape: list[int]) -> bool:
    return len(declared) == len(shape) and all(a in (None, b) for a, b in zip(declared, shape, strict=True))


class FaceDancerGenerator(nn.Module):
    """Faces in 0..1 and one identity vector, to faces that are nominally in 0..1."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.graph = read_model(path, [FACE, IDENTITY], FACE, "a FaceDancer generator")

    def forward(self, faces: Tensor, identity: Tensor) -> Tensor:
        return (per_image(lambda some: self.graph(2 * some - 1, identity), faces).float() + 1) / 2


def read_keras_arcface(path: Path) -> KerasGraph:
    """ArcFace crops in 0..1 to identity vectors, which FaceDancer takes at their own length."""
    return read_model(path, [PORTRAIT], IDENTITY, "FaceDancer's ArcFace")
