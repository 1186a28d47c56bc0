"""A card's model run by torch, where that is faster than ONNX Runtime and gives the same picture."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from uniattack_data.core.records import Array
from uniattack_data.inference.onnx_generators import FixedGraph
from uniattack_data.inference.onnx_graphs import without_onnx2torch_warnings
from uniattack_data.inference.optimise import finite, inference, optimise
from uniattack_data.inference.precision import at_safe_precision, precision_for

MOST_ERROR = 0.5 / 255  # against ONNX Runtime, as a root mean square. A file in float16 rounds by less


@dataclass(frozen=True)
class Trial:
    feed: Mapping[str, Array]  # in the order of the file's inputs
    output: str | None
    expected: Array  # from ONNX Runtime
    scale: float  # from the result's units to a picture's, from 0 to 1


@dataclass(frozen=True)
class ConvertedGraph:
    network: nn.Module
    trial: Trial
    device: str
    precision: str = "float32"

    def run(self, feed: Mapping[str, Array]) -> Array:
        with inference(self.device, self.precision), without_onnx2torch_warnings():
            return finite(self.network(*map(self._tensor, feed.values()))).cpu().numpy()

    def ready(self, precision: str) -> ConvertedGraph:
        return replace(self, network=optimise(self.network, self.device, precision), precision=precision)

    @cached_property
    def errors(self) -> Tensor:
        """Of each value of its picture in the trial."""
        return torch.from_numpy(self.trial.scale * (self.run(self.trial.feed) - self.trial.expected))

    def _tensor(self, values: Array) -> Tensor:
        tensor = torch.tensor(values, device=self.device)
        tensor = tensor.float() if values.dtype == np.float16 else tensor
        return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


class _LeftToOnnxRuntime(Exception):
    pass


def converted_graph(path: Path, trial: Trial, device: str) -> ConvertedGraph | None:
    """None if torch cannot run the graph, would be slower, or gives another picture."""

    def read() -> ConvertedGraph:
        try:
            fixed = FixedGraph(path, {name: put.shape for name, put in trial.feed.items()}, trial.output)
            if device != "cpu" or fixed.gains_on_a_cpu:
                graph = ConvertedGraph(fixed.as_module().to(device), trial, device)
                if graph.errors.square().mean().sqrt() <= MOST_ERROR:
                    return graph
        except torch.OutOfMemoryError, MemoryError, OSError:
            raise  # another worker might not meet these, and would then give other pixels
        except Exception as error:  # from onnx, ONNX Runtime, onnx2torch or torch
            raise _LeftToOnnxRuntime from error
        raise _LeftToOnnxRuntime

    try:
        return at_safe_precision(
            path.name, precision_for(device), read, ConvertedGraph.ready, lambda graph: graph.errors
        )
    except _LeftToOnnxRuntime:
        return None
