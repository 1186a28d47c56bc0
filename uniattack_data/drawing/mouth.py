"""Part the painted lips and show the teeth behind them."""

import cv2
import numpy as np

from .canvas import Array, Canvas, bell, mix, ramp, rgb
from .relief import lip_lines
from .traits import Person

TOOTH_EDGES = (0.0, 4.3, 7.6, 10.2, 12.2, 14.0)


class Mouth:
    def __init__(self, canvas: Canvas, person: Person, face: Array) -> None:
        reach = person.mouth_half_width
        self._canvas, self.window = canvas.crop(reach + 1, person.mouth_y - 12, person.mouth_y + 19)
        self._closed = face[:, *self.window].copy()
        x, y = self._canvas.x, self._canvas.y
        _, self._seam, _ = lip_lines(x, person)
        self._lens = np.clip(1 - (x / (reach - 0.8)) ** 2, 0, 1) ** 0.8
        below = y - self._seam
        # The lips carry the skin with them, fading out before the edge of the window.
        self._pull = self._lens * (
            0.75 * ramp(below, 17, 4) * (below > 0) - 0.25 * ramp(below, -11, -3) * (below <= 0)
        )
        self._rows, self._columns = np.indices(self._canvas.shape, dtype=np.float32)

        gaps = np.sum([bell(np.abs(x) - edge, 0.4) for edge in TOOTH_EDGES], axis=0)
        teeth = self._canvas.inside(person.mouth_y + 1.6 + 2 * person.smile - 0.008 * x * x - 0.4 * gaps - y)
        enamel = rgb((0.8, 0.75, 0.67)) * (1 - 0.25 * gaps) * bell(x, reach * 0.85)
        tongue = rgb((0.36, 0.14, 0.14)) * self._canvas.blob(0, person.mouth_y + 7, 8, 3)
        self._interior = mix(rgb((0.11, 0.04, 0.04)) + tongue, enamel, teeth)

    def paint(self, gap: float) -> Array:
        """Return the picture for `window` with the lips `gap` face units apart."""
        canvas = self._canvas
        rows = self._rows - self._pull * (gap * canvas.scale)
        parted = np.stack([cv2.remap(plane, self._columns, rows, cv2.INTER_LINEAR) for plane in self._closed])
        under_upper = canvas.y - self._seam + 0.25 * gap * self._lens
        opening = canvas.inside(under_upper) - canvas.inside(under_upper - gap * self._lens)
        return mix(parted, self._interior * (0.55 + 0.45 * ramp(under_upper, 0, 1.6)), opening)
