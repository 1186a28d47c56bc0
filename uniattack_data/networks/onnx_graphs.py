"""ONNX graphs as torch modules, which run on CUDA and give gradients."""

import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import onnx
from torch import fx


def cpu_session(path: Path | str, folded: Path | None = None) -> Any:
    """Open a graph on one thread. With `folded`, also save it there with its constants worked out."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if folded:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        # With the weights in a file of their own, each later step does not copy them.
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def as_module(path: Path | str) -> tuple[fx.GraphModule, onnx.GraphProto]:
    """A file's network, and its nodes less the shape arithmetic that exporters leave among them.

    Raises NotImplementedError for an operator that onnx2torch lacks.
    """
    import onnx2torch

    warnings.filterwarnings("ignore", module="onnx2torch")
    with tempfile.TemporaryDirectory() as folder:
        cpu_session(path, folded := Path(folder, "folded.onnx"))
        module = onnx2torch.convert(folded).eval().requires_grad_(False)
        return module, onnx.load(folded, load_external_data=False).graph


def input_shapes(model: onnx.ModelProto) -> list[list[int]]:
    """The shape of one item of each input. A free size is 0."""
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = (value for value in model.graph.input if value.name not in weights)
    return [[size.dim_value for size in value.type.tensor_type.shape.dim[1:]] for value in inputs]
