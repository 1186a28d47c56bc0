"""insightface's inswapper and the recogniser that feeds it, from their ONNX files."""

from pathlib import Path

import numpy as np
import torch
from onnx import GraphProto, NodeProto, helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.inference.onnx_graphs import as_module, without_onnx2torch_warnings
from uniattack_data.weights import WeightsError
from uniattack_data.weights.onnx_models import cpu_session, input_shapes, read_onnx

FACE = [3, 128, 128]
IDENTITY = [512]
PORTRAIT = [3, 112, 112]
EACH_FACE_ALONE = frozenset({
    *("Conv", "ConvTranspose", "Pad", "InstanceNormalization", "BatchNormalization", "GlobalAveragePool"),
    *("Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Reciprocal", "Relu", "LeakyRelu", "Tanh"),
    *("Sigmoid", "Clip", "Identity"),
})  # fmt: skip


class InSwapper(nn.Module):
    """Faces in 0..1 and one unit vector from the recogniser, to faces in 0..1."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.projection = nn.Buffer(_projection(path))
        try:
            self.graph, nodes = as_module(path)
        except Exception as error:  # ONNX Runtime has its own error types
            cause = str(error).partition("\n")[0]
            raise WeightsError(path, f"is not a graph that can run here ({cause}).") from error
        self.takes_batches = _takes_batches(nodes)
        for layer in self.graph.modules():
            if isinstance(layer, nn.Conv2d):  # the graph normalises by squaring, which overflows float16
                layer.register_forward_hook(lambda _layer, _inputs, output: output.float())

    def latent(self, identity: Tensor) -> Tensor:
        return functional.normalize(identity @ self.projection)

    @without_onnx2torch_warnings()
    def forward(self, faces: Tensor, latent: Tensor) -> Tensor:
        # In float32 a batch shares the work of transforming filters. In bfloat16 it only spills the cache.
        if self.takes_batches and not torch.is_autocast_enabled("cpu"):
            return self.graph(faces, latent)
        return torch.cat([self.graph(face.contiguous(), latent) for face in faces.split(1)])


def _projection(path: Path) -> Tensor:
    """The matrix from the recogniser's space to the graph's, which the file keeps as its last weight."""
    model = read_onnx(path)
    weights = model.graph.initializer
    if input_shapes(model) != [FACE, IDENTITY] or not weights or list(weights[-1].dims) != 2 * IDENTITY:
        raise WeightsError(path, "is the wrong file: it is not inswapper_128.")
    return torch.tensor(numpy_helper.to_array(weights[-1]), dtype=torch.float32)


def _takes_batches(graph: GraphProto) -> bool:
    """The file declares one face. More can pass if no step on their way mixes or counts faces."""
    of_faces = {graph.input[0].name}
    for node in graph.node:
        if of_faces.intersection(node.input):
            if not _keeps_faces_apart(node):
                return False
            of_faces.update(node.output)
    return True


def _keeps_faces_apart(node: NodeProto) -> bool:
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type == "ReduceMean":
        return all(axis % 4 for axis in settings.get("axes", [0])) and bool(settings.get("keepdims", 1))
    if node.op_type == "Resize":
        return not any(node.input[3:])  # by factors, not to a size
    return node.op_type in EACH_FACE_ALONE


class OnnxRecogniser:
    """ArcFace crops in 0..1 to unit vectors. It sees a few faces a clip, so it stays on the CPU."""

    def __init__(self, path: Path) -> None:
        wrong = WeightsError(path, "is the wrong file: inswapper needs w600k_r50's 512 numbers for a face.")
        if input_shapes(read_onnx(path)) != [PORTRAIT]:
            raise wrong
        self._session = cpu_session(path)
        if [output.shape[1:] for output in self._session.get_outputs()] != [IDENTITY]:
            raise wrong

    def __call__(self, faces: Tensor) -> Tensor:
        name = self._session.get_inputs()[0].name
        batch = (2 * faces - 1).contiguous().cpu().numpy()
        vectors = np.concatenate([self._session.run(None, {name: face[None]})[0] for face in batch])
        return functional.normalize(torch.from_numpy(vectors))
