"""A random room in place of a studio's plain backdrop.

A simulated print or replay stands in a room. If no live face does, a detector takes rooms for attacks.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image, Mask
from uniattack_data.faces.blend import mix
from uniattack_data.methods.physical._room import paint_scene

SEEDS = np.array([(0.01, 0.01), (0.99, 0.01), (0.01, 0.4), (0.99, 0.4)])  # beside the head
PLAIN_STEP = (2, 2, 2)  # grey levels between neighbours, up to which a backdrop goes on
FACE_RADII = np.array([0.95, 1.4])  # in distances between the eyes


@dataclass(frozen=True)
class Backdrop:
    """One draw of a room. Where the live crop has no plain backdrop, little is replaced."""

    room: Image
    mask: Mask

    @classmethod
    def drawn(cls, live: Image, landmarks: Array, rng: np.random.Generator) -> Backdrop:
        """The room for this crop, and for any attack that keeps its surroundings. Landmarks are in pixels."""
        side, smooth = len(live), cv2.GaussianBlur(live, (0, 0), 1)
        filled, flags = np.zeros((side + 2, side + 2), np.uint8), cv2.FLOODFILL_MASK_ONLY | 4 | 255 << 8
        for seed in (SEEDS * side).astype(int).tolist():
            cv2.floodFill(smooth, filled, seed, (0,), PLAIN_STEP, PLAIN_STEP, flags)
        plain = cv2.dilate(filled[1:-1, 1:-1], np.ones((5, 5), np.uint8))
        radii = FACE_RADII * np.linalg.norm(landmarks[0] - landmarks[1])
        cv2.ellipse(plain, (landmarks.mean(axis=0).tolist(), (2 * radii).tolist(), 0), (0,), cv2.FILLED)
        room = cv2.resize(paint_scene((side, side), None, rng), (side, side)).clip(0, 1)
        return cls(
            cv2.convertScaleAbs(room, alpha=255 * rng.uniform(0.3, 1)), cv2.GaussianBlur(plain, (0, 0), 1.5)
        )

    def __call__(self, crop: Image) -> Image:
        return mix(crop, self.room, self.mask)
