"""Fitting the default detector, against a plain loop over the same model and the same batches.

python -m benchmarks.speed.fitting MANIFESTS

The plain loop calls the model on every crop, keeps its features, and fits the same heads and trace network.
Both take the processor's own precision. The clock is CPU time, from the built model to the fitted one.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.common import machine
from uniattack_data.core.process import own_process
from uniattack_data.detectors import configure
from uniattack_data.detectors.base import Network, Origin
from uniattack_data.detectors.models import _backbones
from uniattack_data.detectors.models._traces import TraceNetwork, face_of
from uniattack_data.detectors.models.foundation import FACE, VIEWS, Foundation, discriminant
from uniattack_data.inference.precision import precision_for
from uniattack_data.store.manifests import Manifests
from uniattack_data.training.crops import Crops
from uniattack_data.training.distributed import DistributedContext
from uniattack_data.training.options import TrainOptions
from uniattack_data.training.pairs import Pairs
from uniattack_data.training.samplers import paired_batches
from uniattack_data.training.step import prepared
from uniattack_data.training.trainer import Trainer

OPTIONS = TrainOptions()


@torch.no_grad()
def plain(detector: Foundation, network: Network, crops: Crops, half: bool) -> None:
    steps = math.ceil(detector.fitting_epochs * len(crops.rows) / OPTIONS.batch_size)
    numbers = paired_batches(crops.rows, steps, OPTIONS.batch_size, np.random.default_rng(0))
    kept = []
    for pixels, targets in Pairs(crops, []).batches(list(numbers), range(steps)):
        batch = prepared(pixels, targets, OPTIONS, [])
        with torch.autocast("cpu", torch.bfloat16, half), patch.object(_backbones, "HAS_AVX512", False):
            features = network(batch.crops).features.unflatten(1, (2, -1))
        columns = features, face_of(batch.crops, crops.margin), batch.families - 1, batch.origins
        kept.append([torch.stack(column.chunk(2), 1) for column in columns])
    features, faces, heads, origins = (torch.cat(column) for column in zip(*kept, strict=True))
    clean = origins[:, 1] != Origin.CAMERA
    for head, view in enumerate(VIEWS):
        if len(pairs := features[clean & (heads[:, 1] == head), :, view]):
            discriminant(features[:, 0, view], pairs[:, 1] - pairs[:, 0])
    digital = torch.tensor(VIEWS)[heads[:, 1].long()] == FACE
    stored = faces[clean & digital & (origins[:, 1] != Origin.FRESH_SWAP)]
    with torch.autocast("cpu", torch.bfloat16, half):
        TraceNetwork().fit(stored, faces[:, 0], detector.trace_steps)


def ours(detector: Foundation, network: Network, crops: Crops) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Trainer(network, detector, OPTIONS, DistributedContext("cpu"), Path(folder), "").start(crops, "Ours")


def main() -> None:
    own_process()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", type=Path)
    arguments = parser.parse_args()
    store = Manifests(arguments.manifests)
    crop, rows = store.index()["crop"], store.read("p1", "train")
    detector = configure("foundation")
    loops = {"Ours": ours, "Plain": lambda *parts: plain(*parts, half=precision_for("cpu") == "bfloat16")}
    print(machine())
    seconds = {}
    for name, loop in loops.items():
        network = detector.build(pretrained=True).eval()
        started = time.process_time()
        loop(detector, network, Crops(rows, crop["size"], crop["margin"], torch.device("cpu")))
        seconds[name] = time.process_time() - started
        print(f"{name}: {seconds[name]:.0f} s, {seconds[name] / seconds['Ours']:.2f} times ours", flush=True)


if __name__ == "__main__":
    main()
