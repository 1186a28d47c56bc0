"""Cutting and blending a batch of faces in torch, so that on a GPU they go up once and come down once."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uniattack_data.errors import BuildError
from uniattack_data.faces.align import Crop
from uniattack_data.faces.blend import Region
from uniattack_data.records import Array, Image


def cut(images: Sequence[Image], matrices: Sequence[Array], crop: Crop, device: str) -> Tensor:
    """`Crop.cut` for a batch, as N x 3 x size x size in 0..1."""
    parts, from_parts = zip(*map(crop.source_of, images, matrices), strict=True)
    pixels = _stacked(parts, device, crop.spec.repeat_edge)
    if (sigmas := np.array([crop.blur(matrix) for matrix in matrices])).max() > 0:
        pixels = _blurred(pixels, sigmas)
    border = "border" if crop.spec.repeat_edge else "zeros"
    return _warped(pixels, from_parts, (crop.size, crop.size), border).round() / 255


def blend(images: Sequence[Image], regions: Sequence[Region], *faces: Tensor) -> list[list[Image]]:
    """`Region.blended` for a batch: for each frame, its region with each of `faces` blended in."""
    layers = [np.dstack([image[r.window], r.mask]) for image, r in zip(images, regions, strict=True)]
    under, mask = _stacked(layers, str(faces[0].device), repeat_edge=False).split([3, 1], dim=1)
    over = torch.cat([face.float() for face in faces], dim=1)
    if not over.sum().isfinite():
        raise BuildError("The network's output is not a number: its weights are wrong, or overflow.")
    over = _warped(
        255 * over.clamp(0, 1), [region.from_crop for region in regions], under.shape[2:], "border"
    )
    mixed = under[:, None].lerp(over.unflatten(1, (len(faces), 3)), mask[:, None] / 255)
    results = mixed.round().to(torch.uint8).permute(0, 1, 3, 4, 2).contiguous().cpu().numpy()
    return [
        list(result[:, : region.mask.shape[0], : region.mask.shape[1]])
        for result, region in zip(results, regions, strict=True)
    ]


def _stacked(parts: Sequence[Array], device: str, repeat_edge: bool) -> Tensor:
    height, width = np.max([part.shape[:2] for part in parts], axis=0)
    border = cv2.BORDER_REPLICATE if repeat_edge else cv2.BORDER_CONSTANT
    padded = [cv2.copyMakeBorder(p, 0, height - p.shape[0], 0, width - p.shape[1], border) for p in parts]
    return torch.from_numpy(np.stack(padded)).to(device).permute(0, 3, 1, 2).float()


def _blurred(pixels: Tensor, sigmas: Array) -> Tensor:
    reach = int(np.ceil(3 * sigmas.max()))
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / np.maximum(sigmas, 1e-3)[:, None]) ** 2)
    kernels = pixels.new_tensor((taps / taps.sum(axis=1, keepdims=True)).repeat(3, axis=0))
    planes = functional.pad(pixels.flatten(0, 1)[None], (reach,) * 4, mode="replicate")
    for kernel in (kernels[:, None, None], kernels[:, None, :, None]):
        planes = functional.conv2d(planes, kernel, groups=len(kernels))
    return planes.view(pixels.shape)


def _warped(pixels: Tensor, matrices: Sequence[Array], shape: Sequence[int], border: str) -> Tensor:
    """OpenCV's warpAffine, where whole coordinates are the centres of pixels."""
    extent = np.array(pixels.shape[:1:-1])
    to_unit = np.c_[np.diag(2 / extent), 1 / extent - 1]
    backs = [to_unit @ np.r_[cv2.invertAffineTransform(matrix), [(0, 0, 1)]] for matrix in matrices]
    across, down, shift = pixels.new_tensor(np.stack(backs))[:, None, None].unbind(-1)
    rows, columns = (torch.arange(side, device=pixels.device) for side in shape)
    grid = across * columns[:, None] + down * rows[:, None, None] + shift
    return functional.grid_sample(pixels, grid, padding_mode=border, align_corners=False)
