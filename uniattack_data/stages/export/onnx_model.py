"""A trained detector as one ONNX file, with its preprocessing inside and its threshold beside."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.core.errors import BuildError
from uniattack_data.core.process import errors_only, seeded, without_warnings
from uniattack_data.detectors.base import Network
from uniattack_data.detectors.checkpoint import load_checkpoint
from uniattack_data.detectors.metadata import read_metadata
from uniattack_data.stages.export.folder import Files
from uniattack_data.training.scoring import score_batches

MODEL, DESCRIPTION = "detector.onnx", "detector.json"
INPUT, OUTPUT = "crops", "score"
LARGEST_DIFFERENCE = 1e-4
TRIAL_CROPS = 3


class _Deployed(nn.Module):
    """From crops as they are stored to the probability of an attack."""

    def __init__(self, network: Network, side: int) -> None:
        super().__init__()
        self.network = network
        # ONNX's antialiased resize is not torch's, but for one size it is a product with two matrices.
        if network.size and network.size != (side, side):
            down, across = (_resize_matrix(side, length) for length in network.size)
            normalised, network.size = network.prepare, None
            network.prepare = lambda crops: down @ normalised(crops) @ across.T  # type: ignore[method-assign]

    def forward(self, crops: Tensor) -> Tensor:
        return self.network(crops.float()).logits.sigmoid()


def onnx_files(checkpoint: Path) -> tuple[Files, list[str]]:
    """The files, and notes on how near their scores are to the checkpoint's."""
    metadata, network = read_metadata(checkpoint), load_checkpoint(checkpoint).eval()
    network.scores_in_bfloat16 = False  # the graph is in float32
    side, crops = metadata.crop.size, _trial_crops(metadata.crop.size)
    expected, _ = score_batches(network, [crops])
    description = {
        "model": metadata.model,
        "input": f"{INPUT}: uint8, batch x {side} x {side} x 3, RGB",
        "output": f"{OUTPUT}: float32, batch; at or above the threshold it flags an attack",
        "threshold": metadata.threshold,
        "video_threshold": metadata.video_threshold,
        "key_frames": metadata.key_frames,
        "crop": metadata.crop.model_dump(),
    }
    try:
        with (
            without_warnings(),
            errors_only("torch.onnx"),
            errors_only("onnxscript"),
            torch.no_grad(),
        ):
            program = torch.onnx.export(
                _Deployed(network, side).eval(),
                (crops[:-1],),  # the check below then tries another size of batch
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=({0: "batch"},),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise BuildError(f"torch cannot write the model {metadata.model} as ONNX.") from error
    assert program is not None
    program.model.metadata_props.update({name: json.dumps(value) for name, value in description.items()})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    model = program.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    difference = float(np.abs(session.run(None, {INPUT: crops.numpy()})[0] - expected).max())
    if not difference <= LARGEST_DIFFERENCE:
        raise BuildError(
            f"As ONNX, {metadata.model} gives scores that are {difference:.1g} away: nothing was written."
        )
    notes = [f"On trial crops its scores are within {difference:.0e} of the checkpoint's in float32."]
    if metadata.scores_in_bfloat16:
        notes.append(
            "uad-build scores this detector in bfloat16 where it can, which moves scores by hundredths."
        )
    return {MODEL: model, DESCRIPTION: (json.dumps(description, indent=2) + "\n").encode()}, notes


def _resize_matrix(before: int, after: int) -> Tensor:
    unit = torch.eye(before)[None, None]
    return functional.interpolate(unit, (after, before), mode="bilinear", antialias=True)[0, 0]


def _trial_crops(side: int) -> Tensor:
    """Smooth colours with a little grain, which lie nearer to photographs than noise does."""
    with seeded(0):
        smooth = functional.interpolate(torch.rand(TRIAL_CROPS, 3, 6, 6), side, mode="bilinear")
        return (235 * smooth + 20 * torch.rand_like(smooth)).byte().permute(0, 2, 3, 1).contiguous()
