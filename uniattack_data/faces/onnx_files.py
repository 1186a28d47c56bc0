"""Recognising and opening the ONNX files of an insightface pack."""

import os
from pathlib import Path
from typing import Any, Literal

from uniattack_data.dataset import ModelFile
from uniattack_data.errors import BuildError
from uniattack_data.files import sha256_of

SCRFD_OUTPUTS_WITH_LANDMARKS = (9, 15)
RECOGNISER_SIZE = 112


def model_file(path: Path) -> ModelFile:
    return ModelFile(path=str(path.resolve()), sha256=sha256_of(path))


def role_of(path: Path) -> Literal["detector", "recogniser"] | None:
    import onnx

    try:
        graph = onnx.load(path, load_external_data=False).graph
    except Exception as error:  # protobuf has its own error types
        raise BuildError(f"{path} is damaged, or is not an ONNX model.") from error
    if len(graph.output) in SCRFD_OUTPUTS_WITH_LANDMARKS:
        return "detector"
    weights = {tensor.name for tensor in graph.initializer}
    shapes = [
        [d.dim_value for d in i.type.tensor_type.shape.dim[1:]] for i in graph.input if i.name not in weights
    ]
    return (
        "recogniser" if shapes == [[3, RECOGNISER_SIZE, RECOGNISER_SIZE]] and len(graph.output) == 1 else None
    )


def open_session(file: ModelFile) -> Any:
    """Open a pinned model on one CPU thread: the workers fill the cores."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # as insightface does, if it is imported first
    import onnxruntime

    path = Path(file.path)
    if not path.is_file() or sha256_of(path) != file.sha256:
        raise BuildError(
            f"{path} has moved or changed: run `uad-build ingest` with --faces at its new place."
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise BuildError(f"{path} is damaged: ONNX Runtime cannot load it.") from error
