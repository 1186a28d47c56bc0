"""Soft face masks, and putting a crop back into its frame. Only the face's rectangle is ever touched."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image, Mask
from uniattack_data.faces.align import ARCFACE, Crop, affine, transform
from uniattack_data.faces.texture import Texture

# Masks are drawn once in template units, so their softness scales with the face.
MASK_PIXELS_PER_UNIT = 2
MASK_SIZE = 256
FEATHER = 5.0  # template units from the outline to either end of the fade
_HALF_OUTLINE = [(56, 33), (72, 32), (83, 36), (88, 46), (88, 62), (86, 78), (81, 93), (73, 104), (63, 109)]
FACE_OUTLINE = np.array(_HALF_OUTLINE + [(112 - x, y) for x, y in reversed(_HALF_OUTLINE[1:])], float)
EDGE_FADE = 0.04


def fill_outline(outline: Array) -> Mask:
    mask = np.zeros((MASK_SIZE, MASK_SIZE), np.uint8)
    return cv2.fillPoly(mask, [np.rint(outline * MASK_PIXELS_PER_UNIT).astype(np.int32)], (255,))


@cache
def face_mask() -> Mask:
    radius = round(FEATHER * MASK_PIXELS_PER_UNIT)
    return cv2.GaussianBlur(fill_outline(FACE_OUTLINE), (2 * radius + 1,) * 2, radius / 2.2)


def fit_mask(template_mask: Mask, crop: Crop, landmarks: Array) -> Mask:
    """Stretch a mask onto landmarks in the crop, so that it narrows as the head turns."""
    matrix = affine(ARCFACE * MASK_PIXELS_PER_UNIT, landmarks)
    mask = cv2.warpAffine(template_mask, matrix, (crop.size, crop.size))
    return cv2.multiply(mask, edge_fade(crop.size), scale=1 / 255)


@cache
def edge_fade(size: int) -> Mask:
    """Whatever the pose, a mask reaches zero before the crop's edge, or the edge would show as a box."""
    steps = np.arange(size)
    ramp = np.clip((np.minimum(steps, steps[::-1]) - 1) / (EDGE_FADE * size), 0, 1)
    return np.rint(255 * np.outer(ramp, ramp)).astype(np.uint8)


@dataclass(frozen=True)
class Region:
    """The rectangle of a frame that a mask covers, and the mask inside it."""

    window: tuple[slice, slice]
    mask: Mask
    from_crop: Array

    @classmethod
    def of(cls, crop_mask: Mask, matrix: Array, frame_shape: tuple[int, ...]) -> Region:
        x, y, width, height = cv2.boundingRect(crop_mask)
        back = cv2.invertAffineTransform(matrix)
        corners = transform(np.array([(i, j) for i in (x - 1, x + width) for j in (y - 1, y + height)]), back)
        extent = np.array(frame_shape[1::-1])
        start = np.clip(np.floor(corners.min(axis=0)), 0, extent - 1).astype(int)
        stop = np.clip(np.ceil(corners.max(axis=0)) + 1, start + 1, extent).astype(int)
        back = back - np.c_[np.zeros((2, 2)), start]
        mask = cv2.warpAffine(crop_mask, back, tuple(stop - start))
        return cls((slice(start[1], stop[1]), slice(start[0], stop[0])), mask, back)

    def warp(self, crop: Array) -> Array:
        return cv2.warpAffine(crop, self.from_crop, self.mask.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    def unwarp(self, pixels: Array, size: int) -> Array:
        return cv2.warpAffine(pixels, cv2.invertAffineTransform(self.from_crop), (size, size))

    def blended(self, image: Image, crop: Image) -> Image:
        """The region's pixels with the crop blended in."""
        return mix(image[self.window], self.warp(crop), self.mask)

    def blends(self, image: Image, crops: Sequence[Image], sharpness: float | None) -> list[Image]:
        """`blended` of each crop. With a `sharpness`, they also get the footage's texture."""
        if sharpness is None:
            return [self.blended(image, crop) for crop in crops]
        under = image[self.window]
        texture = Texture(under, self.mask)
        return [mix(under, texture.given_to(self.warp(crop), sharpness), self.mask) for crop in crops]

    def perturbed(self, image: Image, delta: Array) -> Image:
        """The region's pixels plus a perturbation in grey levels. The face itself is not resampled."""
        weight = self.mask[..., None] * np.float32(1 / 255)
        return cv2.add(image[self.window], self.warp(delta) * weight, dtype=cv2.CV_8U)

    def placed(self, pixels: Array, into: Array) -> Array:
        whole = into.copy()
        whole[self.window] = pixels
        return whole


def mix(under: Image, over: Image, mask: Mask) -> Image:
    """Blend in 8 bits. Where the mask is zero, the result is exactly `under`."""
    weight = cv2.cvtColor(mask, cv2.COLOR_GRAY2RGB)
    lighter = cv2.multiply(cv2.subtract(over, under), weight, scale=1 / 255)
    darker = cv2.multiply(cv2.subtract(under, over), weight, scale=1 / 255)
    return cv2.subtract(cv2.add(under, lighter), darker)
