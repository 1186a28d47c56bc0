"""Where each pixel lies on the face, from five landmarks, and the depth drawn from that."""

import torch
from torch import Tensor

# In face units: the origin is midway between the eyes and the mouth, and 1 is the distance between those two.
HALF_WIDTH, HALF_HEIGHT = 1.0, 1.25
OVAL_RAISED = 0.1
NOSE_HALF_WIDTH, NOSE_HALF_HEIGHT, NOSE_SHARE = 0.2, 0.35, 0.25


def face_units(landmarks: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Across and down for every pixel, as N x 2 x side x side, and the nose tip's, as N x 2 x 1 x 1."""
    eyes, mouth = landmarks[:, :2].mean(1), landmarks[:, 3:].mean(1)
    down = (mouth - eyes) / (mouth - eyes).square().sum(1, keepdim=True).clamp_min(1e-6)
    axes = torch.stack([torch.stack([down[:, 1], -down[:, 0]], 1), down], 1)
    steps = (torch.arange(side, device=landmarks.device) + 0.5) / side
    pixels = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))

    def placed(points: Tensor) -> Tensor:
        offsets = points - ((eyes + mouth) / 2)[..., None, None]
        return (axes[..., None, None] * offsets[:, None]).sum(2)

    return placed(pixels), placed(landmarks[:, 2, :, None, None])


def oval_radius(units: Tensor) -> Tensor:
    """0 in the middle of the face, and 1 on its outline."""
    return torch.hypot(units[:, 0] / HALF_WIDTH, (units[:, 1] + OVAL_RAISED) / HALF_HEIGHT)


def depth_target(landmarks: Tensor, side: int) -> Tensor:
    """Half an ellipsoid with a bump at the nose tip: near 1 there, and 0 off the face."""
    units, nose = face_units(landmarks, side)
    dome = (1 - oval_radius(units).square()).clamp_min(0).sqrt()
    across, down = (units - nose).unbind(1)
    bump = torch.exp(-((across / NOSE_HALF_WIDTH) ** 2 + (down / NOSE_HALF_HEIGHT) ** 2) / 2)
    return dome * (1 - NOSE_SHARE + NOSE_SHARE * bump)
