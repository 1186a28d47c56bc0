"""Keypoints with local affine maps, as DaGAN and SAFA take from Siarohin et al.'s first-order model.

A keypoint is six numbers: x and y in -1..1, then its 2 x 2 Jacobian by rows.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from uniattack_data.networks.reenactment.blocks import Hourglass, Shrink

TEMPERATURE = 0.1
VARIANCE = 0.01
FIT_ROUNDS = 12
FIT_TOLERANCE = 1e-3  # an eighth of a pixel


def coordinates(shape: Sequence[int], device: torch.device) -> Tensor:
    """Each cell's x, y (and z). They reach -1 and 1, although the networks sample as if they did not."""
    axes = [torch.linspace(-1, 1, length, device=device) for length in shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], dim=-1)


def soft_peaks(scores: Tensor) -> tuple[Tensor, Tensor]:
    """From N x K score maps or volumes: each one's weights, flattened, and their centre."""
    weights = (scores.flatten(2) / TEMPERATURE).softmax(dim=2)
    return weights, weights @ coordinates(scores.shape[2:], scores.device).flatten(0, -2)


def offsets_from(points: Tensor, grid: Tensor) -> Tensor:
    return grid - points.view(*points.shape[:2], *[1] * (grid.dim() - 1), -1)


def bumps(offsets: Tensor) -> Tensor:
    return torch.exp(offsets.square().sum(dim=-1) / (-2 * VARIANCE))


class KeypointDetector(nn.Module):
    def __init__(self, channels: int, width: int, levels: int, points: int) -> None:
        super().__init__()
        self.predictor = Hourglass(channels, width, levels)
        self.kp = nn.Conv2d(self.predictor.outputs, points, 7)
        self.jacobian = nn.Conv2d(self.predictor.outputs, 4 * points, 7)
        self.down = Shrink(channels)

    def forward(self, images: Tensor) -> Tensor:
        """Each image's keypoints, in one row."""
        features = self.predictor(self.down(images))
        weights, points = soft_peaks(self.kp(features))
        jacobians = self.jacobian(features).flatten(2).unflatten(1, (-1, 4)) @ weights[..., None]
        return torch.cat([points, jacobians[..., 0]], dim=2).flatten(1)


def unpack(keypoints: Tensor) -> tuple[Tensor, Tensor]:
    rows = keypoints.unflatten(1, (-1, 6))
    return rows[..., :2], rows[..., 2:].unflatten(2, (2, 2))


def pack(points: Tensor, jacobians: Tensor) -> Tensor:
    return torch.cat([points, jacobians.flatten(2)], dim=2).flatten(1)


def deformation(keypoints: Tensor, reference: Tensor) -> Tensor:
    """How keypoints differ from the reference once the head's shift, roll and size are taken out."""
    (points, jacobians), (rest, rest_jacobians) = unpack(keypoints), unpack(reference)
    turn, shift = _rigid_fit(rest, points)
    back = turn.inverse()
    local = back[:, None] @ jacobians @ rest_jacobians.inverse()
    return pack((points - shift) @ back.mT - rest, local - torch.eye(2))


def deformed(keypoints: Tensor, reference: Tensor, change: Tensor) -> Tensor:
    """The reference, changed, then given the shift, roll and size of `keypoints`."""
    (rest, rest_jacobians), (moves, local) = unpack(reference), unpack(change)
    turn, shift = _rigid_fit(rest, unpack(keypoints)[0])
    return pack((rest + moves) @ turn.mT + shift, turn[:, None] @ (local + torch.eye(2)) @ rest_jacobians)


def _rigid_fit(rest: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """The similarity of least total distance, which the few points on a jaw or the background do not pull."""
    a, b = (torch.view_as_complex(side.contiguous()) for side in (rest, points))
    weights = torch.ones(b.shape)
    for _ in range(FIT_ROUNDS):
        weights = weights / weights.sum(dim=1, keepdim=True)
        centre_a, centre_b = ((weights * side).sum(dim=1, keepdim=True) for side in (a, b))
        spokes = weights * (a - centre_a).conj()
        turn = (spokes * (b - centre_b)).sum(dim=1, keepdim=True) / (spokes * (a - centre_a)).sum(1, True)
        shift = centre_b - turn * centre_a
        weights = 1 / (turn * a + shift - b).abs().clamp(min=FIT_TOLERANCE)
    matrix = torch.cat([turn.real, -turn.imag, turn.imag, turn.real], dim=1)
    return matrix.unflatten(1, (2, 2)), torch.view_as_real(shift)
