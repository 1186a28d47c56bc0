"""landmark-swap in a dataset without a mesh: the donor frame that fits best, warped by five landmarks."""

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image
from uniattack_data.faces.align import Crop, affine, shapes
from uniattack_data.faces.blend import face_mask, fit_mask
from uniattack_data.methods.base import Faces

LIGHT_GRID = 32
CONTRAST_RANGE = (0.6, 1.2)
SKIN_TOLERANCE = 45.0  # grey levels from the median, past which a pixel is hair, eye or background
EXPRESSION_WEIGHT = 4.0  # template units of pose that a wholly different expression is worth


class TemplateSwap:
    def __init__(self, crop: Crop, donor: Faces, inertia: float, switch_gain: float) -> None:
        self._inertia = inertia
        self._switch_gain = switch_gain
        self._crop = crop
        self._donor = donor
        self._donor_shapes = shapes(donor.landmarks)
        expressions = np.stack(
            [_expression(*pair) for pair in zip(donor.crops, donor.landmarks, strict=True)]
        )
        # Less each person's own average, what remains of a patch is expression and not identity.
        self._donor_expressions = expressions - expressions.mean(axis=0)
        self._expression_sum = np.zeros_like(expressions[0])
        self._seen = 0
        self._choice = 0
        self._contrast = 1.0
        self._face = donor.crops[0]
        self._points = donor.landmarks[0]
        self._light: Array = np.ones((LIGHT_GRID, LIGHT_GRID, 3), np.float32)

    def __call__(self, faces: Faces) -> list[Image]:
        return [self._swap(*pair) for pair in zip(faces.crops, faces.landmarks, strict=True)]

    def _swap(self, owner: Image, landmarks: Array) -> Image:
        keep = self._inertia if self._seen else 0.0
        self._choose(owner, landmarks)
        self._face = cv2.addWeighted(self._face, keep, self._donor.crops[self._choice], 1 - keep, 0)
        self._points = keep * self._points + (1 - keep) * self._donor.landmarks[self._choice]
        warped = self._crop.cut(self._face, affine(self._points, landmarks))
        small = Crop(self._crop.spec, LIGHT_GRID)
        mask = fit_mask(face_mask(), small, landmarks * LIGHT_GRID / self._crop.size)
        source = _thumbnail(warped)
        target = _thumbnail(owner)
        self._contrast = keep * self._contrast + (1 - keep) * _contrast_ratio(source, target, mask)
        tone = np.rint(255 * np.linspace(0, 1, 256) ** self._contrast).astype(np.uint8)
        warped = cv2.LUT(warped, tone)
        source = 255 * (source / 255) ** np.float32(self._contrast)
        self._light = keep * self._light + (1 - keep) * _relighting(source, target, mask / np.float32(255))
        return cv2.multiply(warped, cv2.resize(self._light, warped.shape[:2]), dtype=cv2.CV_8U)

    def _choose(self, owner: Image, landmarks: Array) -> None:
        expression = _expression(owner, landmarks)
        self._expression_sum += expression
        self._seen += 1
        expression = expression - self._expression_sum / self._seen
        cost = np.linalg.norm(self._donor_shapes - shapes(landmarks[None]), axis=-1).mean(axis=-1)
        cost += EXPRESSION_WEIGHT * np.linalg.norm(self._donor_expressions - expression, axis=-1)
        if self._seen == 1 or cost.min() < (1 - self._switch_gain) * cost[self._choice]:
            self._choice = int(cost.argmin())


def _expression(crop: Image, landmarks: Array) -> Array:
    """Thumbnails of the eyes and mouth: five landmarks do not show a blink or an open jaw."""
    eye_distance = float(np.linalg.norm(landmarks[1] - landmarks[0]))
    mouth = landmarks[3:].mean(axis=0)
    parts = []
    for centre, width, weight in ((landmarks[0], 0.5, 0.5), (landmarks[1], 0.5, 0.5), (mouth, 0.9, 1.0)):
        size = (max(2, round(width * eye_distance)), max(2, round(0.7 * width * eye_distance)))
        patch = cv2.getRectSubPix(crop, size, tuple(np.clip(centre, 0, len(crop) - 1).tolist()))
        grey = cv2.resize(patch, (8, 8), interpolation=cv2.INTER_AREA).mean(axis=-1).ravel()
        parts.append(weight * (grey - grey.mean()) / (np.linalg.norm(grey - grey.mean()) + 1))
    return np.concatenate(parts)


def _contrast_ratio(source: Array, target: Array, mask: Array) -> float:
    """The exponent that matches the spread of brightness. Without it, brightened highlights burn out."""
    donor, owner = (np.log(face[mask >= mask.max() / 2].mean(axis=-1)).std() for face in (source, target))
    return float(np.clip(owner / (donor + 1e-6), *CONTRAST_RANGE))


def _relighting(source: Array, target: Array, mask: Array) -> Array:
    """A smooth gain that gives the donor's skin the owner's colour, most exactly along the seam."""
    weight = (4 * mask * (1 - mask) + 0.2 * mask) * _skin(source, mask) * _skin(target, mask) + 1e-6
    ratio = np.log(target / source) * weight[..., None]
    overall = ratio.sum(axis=(0, 1)) / weight.sum()
    sigma = LIGHT_GRID / 14
    prior = 0.02
    local = cv2.GaussianBlur(ratio, (0, 0), sigma) + prior * overall
    return np.exp(local / (cv2.GaussianBlur(weight, (0, 0), sigma)[..., None] + prior))


def _thumbnail(crop: Image) -> Array:
    coarse = cv2.resize(crop, (4 * LIGHT_GRID,) * 2)
    return cv2.resize(coarse, (LIGHT_GRID,) * 2, interpolation=cv2.INTER_AREA) + np.float32(1)


def _skin(thumbnail: Array, mask: Array) -> Array:
    median = np.median(thumbnail[mask >= mask.max() / 2], axis=0)
    return np.exp(-np.mean((thumbnail - median) ** 2, axis=-1) / (2 * SKIN_TOLERANCE**2))
