"""Scoring crops, always in full precision, so that a threshold holds on any machine."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from uniattack_data.detectors.base import Network
from uniattack_data.detectors.crops import Crops, in_parts
from uniattack_data.errors import BuildError
from uniattack_data.records import Array


@torch.no_grad()
def score_batches(network: Network, batches: Iterable[Tensor]) -> tuple[Array, Array]:
    """The probability of an attack for each crop, and its features."""
    network.eval()
    scores, features = [], []
    for crops in batches:
        output = network(crops)
        scores.append(output.logits.double().sigmoid())
        features.append(output.features.float())
    if not scores:
        return np.empty(0), np.empty((0, 0))
    values = torch.cat(scores).cpu().numpy()
    if np.isnan(values).any():
        raise BuildError("The detector's scores are not numbers: train it with a lower --set learning_rate.")
    return values, torch.cat(features).cpu().numpy()


def stored(crops: Crops, batch_size: int) -> Iterable[Tensor]:
    return (pixels for pixels, _ in crops.batches(in_parts(np.arange(len(crops.rows)), batch_size)))
