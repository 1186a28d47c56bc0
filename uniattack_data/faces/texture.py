"""Giving a pasted face the sharpness, grain and greyness of the footage around it."""

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image, Mask
from uniattack_data.faces.median import median

FINE, COARSE = 1.0, 2.5  # sigmas in the frame's pixels, which part two bands of detail
COARSE_GAIN, MOST_FINE_GAIN = (0.6, 1.5), 4.0
GRAIN_SHARE, GRAIN_LIMIT = 0.9, 3.0  # the limit is in medians: what is stronger is an edge, not grain
GREY = 2.0  # mean levels between a pixel's channels, below which footage has no colour


class Texture:
    """The grain and detail of footage inside a mask."""

    def __init__(self, footage: Image, mask: Mask) -> None:
        self._inside = cv2.compare(mask, (max(1, int(mask.max()) // 2),), cv2.CMP_GE)  # type: ignore[call-overload]
        self._count = cv2.countNonZero(self._inside)
        fine, coarse = _bands(footage)
        sample = fine[::2, ::2][self._inside[::2, ::2] > 0]
        limit = GRAIN_LIMIT * float(median(np.abs(sample))) if sample.size else 0
        self._grain = GRAIN_SHARE * np.clip(fine, -limit, limit)
        self._grain_inside = cv2.copyTo(self._grain, self._inside)
        self._fine_energy = self._energy(fine)
        self._coarse_energy = self._energy(coarse)
        self._grain_energy = self._energy(self._grain)

    def given_to(self, face: Image, sharpness: float) -> Image:
        """The face with the footage's own grain, and with `sharpness` times its detail."""
        if not self._count:
            return face
        fine, coarse = _bands(face)
        # The gain at which gain * fine + grain has the wanted energy: the larger root of a quadratic.
        own = self._energy(fine) + 1e-6
        shared = float(np.vdot(fine, self._grain_inside)) / self._count
        lacking = sharpness**2 * self._fine_energy - self._grain_energy
        gain = np.clip((np.sqrt(max(0, shared**2 + own * lacking)) - shared) / own, 0, MOST_FINE_GAIN)
        coarse_gain = np.sqrt(self._coarse_energy / (self._energy(coarse) + 1e-6))
        change = (
            cv2.addWeighted(fine, gain - 1, coarse, np.clip(coarse_gain, *COARSE_GAIN) - 1, 0) + self._grain
        )
        return cv2.add(face, cv2.merge([change] * 3), dtype=cv2.CV_8U)

    def _energy(self, band: Array) -> float:
        return cv2.norm(band, cv2.NORM_L2SQR, self._inside) / max(1, self._count)


def is_grey(image: Image) -> bool:
    planes = np.ascontiguousarray(image[::4, ::4].transpose(2, 0, 1))  # NumPy is slow along an axis of three
    return bool(np.ptp(planes, axis=0).mean() < GREY)


def with_colour_of(footage: Image, face: Image) -> Image:
    """The footage with only the face's change of brightness, so that what was untouched stays so."""
    before, after = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (footage, face))
    return cv2.add(footage, cv2.merge([after.astype(np.int16) - before] * 3), dtype=cv2.CV_8U)


def _bands(image: Image) -> tuple[Array, Array]:
    grey = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)
    soft, softer = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (FINE, COARSE))
    return grey - soft, soft - softer
