"""Cutting and blending a batch of faces in torch, so that on a GPU they go up once and come down once."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uniattack_data.core.records import Array, Image
from uniattack_data.faces.align import Crop, composed
from uniattack_data.faces.blend import Region
from uniattack_data.inference.optimise import finite


def cut(images: Sequence[Image], matrices: Sequence[Array], crop: Crop, device: str) -> Tensor:
    """`Crop.cut` for a batch, as N x 3 x size x size in 0..1."""
    parts, from_parts = zip(*map(crop.source_of, images, matrices, strict=True), strict=True)
    planes = [
        _blurred(_uploaded(part, device), crop.blur(m)) for part, m in zip(parts, matrices, strict=True)
    ]
    padding, border = ("replicate", "border") if crop.spec.repeat_edge else ("constant", "zeros")
    return _warped(_stacked(planes, padding), from_parts, (crop.size,) * 2, border).round() / 255


def blend(images: Sequence[Image], regions: Sequence[Region], *faces: Tensor) -> list[list[Image]]:
    """`Region.blended` for a batch: for each frame, its region with each of `faces` blended in."""
    layers = [np.dstack([image[r.window], r.mask]) for image, r in zip(images, regions, strict=True)]
    stack = _stacked([_uploaded(layer, faces[0].device) for layer in layers], "constant")
    under, mask = stack.split([3, 1], dim=1)
    over = 255 * torch.cat([finite(face) for face in faces], dim=1).clamp(0, 1)
    over = _warped(over, [region.from_crop for region in regions], under.shape[2:], "border")
    mixed = under[:, None].lerp(over.unflatten(1, (len(faces), 3)), mask[:, None] / 255)
    results = mixed.round().to(torch.uint8).permute(0, 1, 3, 4, 2).contiguous().cpu().numpy()
    return [
        list(result[:, : region.mask.shape[0], : region.mask.shape[1]])
        for result, region in zip(results, regions, strict=True)
    ]


def _uploaded(pixels: Array, device: str | torch.device) -> Tensor:
    return torch.tensor(pixels, device=device).permute(2, 0, 1).float()


def _stacked(parts: Sequence[Tensor], padding: str) -> Tensor:
    height, width = (max(part.shape[axis] for part in parts) for axis in (1, 2))
    return torch.stack(
        [functional.pad(p, (0, width - p.shape[2], 0, height - p.shape[1]), padding) for p in parts]
    )


def _blurred(planes: Tensor, sigma: float) -> Tensor:
    if sigma <= 0:
        return planes
    taps = planes.new_tensor(cv2.getGaussianKernel(round(6 * sigma + 1) | 1, sigma))
    padded = functional.pad(planes, (len(taps) // 2,) * 4, mode="replicate")[:, None]
    return functional.conv2d(padded, (taps @ taps.T)[None, None])[:, 0]


def _warped(pixels: Tensor, matrices: Sequence[Array], shape: Sequence[int], border: str) -> Tensor:
    """OpenCV's warpAffine, where whole coordinates are the centres of pixels."""
    extent = np.array(pixels.shape[:1:-1])
    to_unit = np.c_[np.diag(2 / extent), 1 / extent - 1]
    backs = [composed(to_unit, cv2.invertAffineTransform(matrix)) for matrix in matrices]
    across, down, shift = pixels.new_tensor(np.stack(backs))[:, None, None].unbind(-1)
    rows, columns = (torch.arange(side, device=pixels.device) for side in shape)
    grid = across * columns[:, None] + down * rows[:, None, None] + shift
    return functional.grid_sample(pixels, grid, padding_mode=border, align_corners=False)
