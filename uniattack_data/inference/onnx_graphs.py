"""ONNX graphs as torch modules, which run on CUDA and give gradients."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, fx

from uniattack_data.core.process import without_warnings
from uniattack_data.core.records import Array
from uniattack_data.inference.onnx_lowering import Slice, add_converters, expanded, is_too_new, lower
from uniattack_data.inference.precision import full_float32, probes, say_plain
from uniattack_data.weights.onnx_models import cpu_session

WARM_UPS = 3
MOST_GRAPH_ERROR = 0.01
TAKE_SIZES = ("OnnxReshape", "OnnxResize")  # these read their other inputs on the CPU


@contextmanager
def without_onnx2torch_warnings() -> Iterator[None]:
    """For converting a graph and for running it: onnx2torch's layers call torch in deprecated ways."""
    with without_warnings("onnx2torch"):
        yield


def as_module(path: Path | str) -> tuple[fx.GraphModule, onnx.GraphProto]:
    """A file's network, and its nodes less the shape arithmetic that exporters leave among them.

    Raises NotImplementedError for an operator that onnx2torch lacks.
    """
    model = folded(path)
    return converted(model), model.graph


def folded(path: Path | str) -> onnx.ModelProto:
    """A file's model with its constants worked out."""
    with tempfile.TemporaryDirectory() as folder:
        cpu_session(path, saved := Path(folder, "folded.onnx"))
        if is_too_new(model := onnx.load(saved)):
            onnx.save(expanded(model), plain := Path(folder, "expanded.onnx"))
            saved.with_name("weights").unlink(missing_ok=True)
            cpu_session(plain, saved)
            model = onnx.load(saved)
    return model


@without_onnx2torch_warnings()
def converted(model: onnx.ModelProto) -> fx.GraphModule:
    """The module of a folded model, which this changes."""
    import onnx2torch

    add_converters()
    lower(model)
    # Given a path, onnx2torch would reopen a temporary file, which Windows forbids.
    module = onnx2torch.convert(model, attach_onnx_mapping=True)
    for name, layer in list(module.named_children()):
        if type(layer).__name__ == "OnnxSlice":
            module.add_module(name, Slice())
            module.get_submodule(name).onnx_mapping = layer.onnx_mapping
    return module.eval().requires_grad_(False)


def at_fixed_shape(path: str, shape: tuple[int, ...], device: str) -> fx.GraphModule:
    from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

    model = onnx.load(path)
    make_input_shape_fixed(model.graph, model.graph.input[0].name, list(shape))
    for output in model.graph.output:  # exporters leave the sizes of the picture that they traced
        output.type.tensor_type.ClearField("shape")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, fixed := Path(folder, "fixed.onnx"))
        network = as_module(fixed)[0]
    layers = dict(network.named_modules())
    sizes = {
        source.target: network.get_buffer(str(source.target))
        for node in network.graph.nodes
        if type(layers.get(node.target)).__name__ in TAKE_SIZES
        for source in node.all_input_nodes[1:]
    }
    network.to(device)
    for name, buffer in sizes.items():
        owner, _, attribute = str(name).rpartition(".")
        setattr(network.get_submodule(owner), attribute, buffer)
    return network


def checked_graph(path: str, shape: tuple[int, ...], device: str, session: Any) -> CudaGraphRunner | None:
    """A network's CUDA graph, unless that cannot be made or differs from its ONNX Runtime `session`."""
    probe = 2 * probes(shape[0], shape[-1], "cpu").contiguous().numpy() - 1
    expected = session.run(None, {session.get_inputs()[0].name: probe})
    with suppress(RuntimeError):  # CUDA's errors, and onnx2torch's for an operator that it lacks
        graph = CudaGraphRunner(path, shape, device)
        pairs = zip(graph(probe), expected, strict=True)
        if all(np.allclose(ours, theirs.ravel(), atol=MOST_GRAPH_ERROR) for ours, theirs in pairs):
            return graph
    say_plain(Path(path).name, "as a CUDA graph")
    return None


class CudaGraphRunner:
    """A small network at one input shape, as a CUDA graph: its kernels cost more to launch than to run."""

    def __init__(self, path: str, shape: tuple[int, ...], device: str) -> None:
        self.shape = shape
        self._network = at_fixed_shape(path, shape, device)
        self._input = torch.zeros(shape, device=device)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device), torch.no_grad(), full_float32(device), without_onnx2torch_warnings():
            for _ in range(WARM_UPS):
                self._ends = np.cumsum([output.numel() for output in self._network(self._input)])
            with torch.cuda.graph(self._graph, stream=torch.cuda.Stream()):
                self._output: Tensor = torch.cat([output.flatten() for output in self._network(self._input)])

    def __call__(self, values: Array) -> list[Array]:
        """The graph's outputs, each flattened."""
        self._input.copy_(torch.from_numpy(values))
        self._graph.replay()
        return np.split(self._output.cpu().numpy(), self._ends[:-1])
