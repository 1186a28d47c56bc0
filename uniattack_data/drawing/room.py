"""An out-of-focus room."""

import colorsys

import cv2
import numpy as np

from .canvas import Array
from .lighting import Light

SKETCH_SIZE = 128  # the blur leaves no detail that would need more pixels


def paint_room(size: tuple[int, int], light: Light, rng: np.random.Generator) -> Array:
    """Return an opaque RGBA background of (width, height) `size`."""

    def colour(saturation: float, low: float, high: float) -> tuple[float, float, float]:
        hue = rng.normal(0.09, 0.04) if rng.random() < 0.75 else rng.random()
        return colorsys.hsv_to_rgb(hue % 1, rng.uniform(0.04, saturation), rng.uniform(low, high))

    sketch = np.full((SKETCH_SIZE, SKETCH_SIZE, 3), colour(0.2, 0.5, 0.85), np.float32)

    def box(left: int, top: int, width: int, height: int, fill: tuple[float, float, float]) -> None:
        cv2.rectangle(sketch, (left, top), (left + width, top + height), fill, cv2.FILLED)

    for left in (int(rng.integers(-16, 4)), int(rng.integers(92, 108))):
        furniture, top = rng.integers(4), int(rng.integers(4, 30))
        if furniture == 0:  # a window
            box(left, -1, 36, 58 + top, (0.75, 0.74, 0.72))
            for row in (top - 32, top, top + 28):
                box(left + 3, row, 30, 25, (0.9, 0.95, 0.99))
        elif furniture == 1:  # bookshelves
            box(left, 0, 38, SKETCH_SIZE, (0.27, 0.19, 0.13))
            for row in range(top - 24, SKETCH_SIZE, 25):
                for column in range(left + 2, left + 35, 4):
                    gap = int(rng.integers(0, 7))
                    box(column, row + gap, 2, 19 - gap, colour(0.6, 0.25, 0.75))
        elif furniture == 2:  # a framed picture
            box(left, top, 32, 42, colour(0.4, 0.15, 0.4))
            box(left + 2, top + 2, 28, 38, (0.85, 0.84, 0.8))
            box(left + 7, top + 7, 18, 28, colour(0.6, 0.3, 0.7))
        else:  # a pot plant
            for x, y, angle, green in rng.normal((left + 18, top + 56, 90, 0.36), (9, 17, 45, 0.08), (45, 4)):
                leaf = (green * 0.72, green * 0.95, green * 0.55)
                cv2.ellipse(sketch, (int(x), int(y)), (7, 3), angle, 0, 360, leaf, cv2.FILLED)

    y, x = np.mgrid[-1 : 1 : SKETCH_SIZE * 1j, -1 : 1 : SKETCH_SIZE * 1j]
    falloff = 0.98 + 0.15 * light.x * x - 0.07 * y - 0.08 * (x * x + y * y)
    soft = cv2.GaussianBlur(sketch, (0, 0), rng.uniform(1.4, 2.4)) * falloff[..., None]
    opaque = cv2.cvtColor(cv2.convertScaleAbs(soft, alpha=255), cv2.COLOR_RGB2RGBA)
    return cv2.resize(opaque, size, interpolation=cv2.INTER_LINEAR)
