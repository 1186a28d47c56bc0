"""Seeing glasses on an unfolded face, and wiping their frames off it."""

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image
from uniattack_data.faces.atlas import Atlas
from uniattack_data.faces.mesh import BROWS, EYES, NOSTRILS

BRIDGE = np.array([55, 8, 285, 417, 351, 419, 197, 196, 122, 193])
LENSES = np.array(
    [
        21,
        54,
        68,
        104,
        69,
        108,
        151,
        337,
        299,
        333,
        298,
        284,
        251,
        389,
        356,
        454,
        352,
        425,
        266,
        4,
        36,
        205,
        123,
        234,
        127,
        162,
    ]
)
LEAST_BRIDGE = 0.06  # in log brightness: the step across the nose that only a bridge makes
FRAME_WIDTH = 0.09  # of the atlas: twice the widest line that is wiped


class GlassesFinder:
    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._zone, self._rim_zone = (
            cv2.GaussianBlur(
                (
                    atlas.zone([LENSES])
                    & ~atlas.zone(EYES, 0.018 + margin)
                    & ~atlas.zone([*BROWS, NOSTRILS], 0.004 + margin)
                ).astype(np.float32),
                (0, 0),
                0.006 * atlas.size,
            )
            for margin in (0, 0.008)
        )

    def bridge(self, face: Image) -> float:
        """The strength of the clearest line that runs all the way across the top of the nose."""
        (left, top), (right, bottom) = (
            np.rint(f(self._atlas.points[BRIDGE[3:]], axis=0)).astype(int) for f in (np.min, np.max)
        )
        top -= round(0.03 * self._atlas.size)
        strip = cv2.resize(
            cv2.cvtColor(face[top:bottom, left:right], cv2.COLOR_RGB2GRAY),
            (8, 24),
            interpolation=cv2.INTER_AREA,
        )
        light = np.log(strip + 30.0)
        lines = np.abs(light[2:-2] - (light[:-4] + light[4:]) / 2)
        return float(np.median(np.maximum(lines[1:], lines[:-1]), axis=1).max())

    def worn(self, face: Image) -> bool:
        return self.bridge(face) > LEAST_BRIDGE

    def removed(self, face: Image) -> Image:
        return cv2.blendLinear(
            cv2.medianBlur(face, round(FRAME_WIDTH * len(face)) | 1), face, self._zone, 1 - self._zone
        )

    def frames(self, face: Array) -> Array:
        """How much each pixel of a grey face belongs to a rim, bridge or arm, from 0 to 1."""
        width = round(FRAME_WIDTH * len(face) / 2) | 1
        _, top, _, height = cv2.boundingRect((self._rim_zone > 0).astype(np.uint8))
        rows = slice(max(0, top - width // 2), top + height + width // 2)  # the median is slow
        plain = cv2.medianBlur(face[rows], width)
        lines = np.clip(cv2.absdiff(face[rows], plain) / (0.06 * plain.astype(np.float32) + 1) - 1.2, 0, 1)
        found = np.zeros_like(self._rim_zone)
        found[rows] = np.minimum(1, 1.6 * cv2.GaussianBlur(lines, (0, 0), 0.004 * len(face)))
        return found * self._rim_zone
