"""A pixel grid addressed in face units, and the brushes that paint on it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from uniattack_data.core.records import Array

Window = tuple[slice, slice]

SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Canvas:
    """`x` is a row and `y` a column, so formulas broadcast and separable ones stay cheap."""

    x: Array
    y: Array
    scale: float  # pixels per face unit

    @classmethod
    def covering(cls, half_width: float, top: float, bottom: float, scale: float) -> Canvas:
        reach = round(half_width * scale)
        x = np.arange(-reach, reach + 1, dtype=np.float32) / scale
        y = np.arange(round(top * scale), round(bottom * scale), dtype=np.float32) / scale
        return cls(x[None, :], y[:, None], scale)

    @property
    def shape(self) -> tuple[int, int]:
        return self.y.size, self.x.size

    @property
    def origin(self) -> Array:
        return np.array([self.x[0, 0], self.y[0, 0]])

    def crop(self, half_width: float, top: float, bottom: float) -> tuple[Canvas, Window]:
        """Return a centred part of this canvas and where it lies."""
        columns = slice(*np.searchsorted(self.x[0], [-half_width, half_width]))
        rows = slice(*np.searchsorted(self.y[:, 0], [top, bottom]))
        return Canvas(self.x[:, columns], self.y[rows], self.scale), (rows, columns)

    def blob(self, x: float, y: float, radius_x: float, radius_y: float) -> Array:
        return bell(self.x - x, radius_x) * bell(self.y - y, radius_y)

    def pair(self, x: float, y: float, radius_x: float, radius_y: float) -> Array:
        """A blob and its mirror image."""
        return (bell(self.x - x, radius_x) + bell(self.x + x, radius_x)) * bell(self.y - y, radius_y)

    def inside(self, distance: Array, softness: float = 0.0) -> Array:
        """Anti-aliased coverage of the region where `distance` is positive."""
        return np.clip(distance / (softness + 1 / self.scale) + 0.5, 0, 1)

    def blur(self, image: Array, radius: float) -> Array:
        sigma = radius * self.scale
        if sigma < 4:
            return cv2.GaussianBlur(image, (0, 0), sigma)
        box = (int(sigma) * 2 + 1,) * 2  # three box passes cost the same at any radius
        return cv2.blur(cv2.blur(cv2.blur(image, box), box), box)

    def shift(self, image: Array, x: float, y: float) -> Array:
        matrix = np.array([[1, 0, x * self.scale], [0, 1, y * self.scale]])
        return cv2.warpAffine(image, matrix, self.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    def noise(self, rng: np.random.Generator, grain_x: float, grain_y: float | None = None) -> Array:
        """Smooth noise that does not depend on the scale, so a person looks the same at every size."""
        cells = (int(200 / (grain_y or grain_x)) + 2, int(160 / grain_x) + 2)
        coarse = rng.standard_normal(cells, dtype=np.float32)
        return cv2.resize(coarse, self.shape[::-1], interpolation=cv2.INTER_CUBIC)

    def pixels(self, points: Array) -> Array:
        """Fixed-point pixel coordinates for OpenCV's drawing functions."""
        return np.rint((points - self.origin) * self.scale * 2**SUBPIXEL_BITS).astype(np.int32)

    def fill(self, outline: Array) -> Array:
        mask = np.zeros(self.shape, np.uint8)
        cv2.fillPoly(mask, [self.pixels(outline)], (255,), cv2.LINE_AA, SUBPIXEL_BITS)
        return mask.astype(np.float32) / 255

    def strokes(self, curves: Array, tones: int = 1) -> Array:
        """Draw (curve, point, xy) hairlines in `tones` shades up to 1 on a ground of 0."""
        mask = np.zeros(self.shape, np.uint8)
        batches = np.array_split(self.pixels(curves), tones * 3)
        for number, batch in enumerate(batches):
            tone = 255 * (number % tones + 1) / tones
            cv2.polylines(mask, list(batch), False, (tone,), 1, cv2.LINE_AA, SUBPIXEL_BITS)
        return mask.astype(np.float32) / 255


def bell(distance: Array, radius: float | Array) -> Array:
    # The cap keeps products of bells clear of denormal floats, which are slow.
    return np.exp(-np.minimum(np.square(distance / radius), 20))


def ramp(value: Array, start: float, end: float) -> Array:
    """Ease from 0 at `start` to 1 at `end`."""
    share = np.clip((value - start) / (end - start), 0, 1)
    return share * share * (3 - 2 * share)


def rgb(colour: ArrayLike) -> Array:
    """A colour that broadcasts over float pictures, which are planar (3, H, W) for speed."""
    return np.asarray(colour, np.float32)[:, None, None]


def lerp(under: Array, over: Array, share: Array) -> Array:
    return under + (over - under) * share


def tint(picture: Array, colour: ArrayLike, share: Array) -> None:
    picture *= 1 + (rgb(colour) - 1) * share


def spline(knots: ArrayLike, count: int) -> Array:
    """`count` points on a smooth curve that rounds the corners of `knots`."""
    points = np.asarray(knots, float)
    for _ in range(3):
        cuts = np.stack([3 * points[:-1] + points[1:], points[:-1] + 3 * points[1:]], axis=1) / 4
        points = np.vstack([points[0], *cuts, points[-1]])
    along = np.linspace(0, len(points) - 1, count)
    return np.stack([np.interp(along, np.arange(len(points)), axis) for axis in points.T], axis=-1)


def to_layer(picture: Array, alpha: Array) -> Array:
    """Pack a planar picture as premultiplied RGBA bytes."""
    planes = [*(np.clip(picture, 0, 1) * alpha), alpha]
    return cv2.merge([cv2.convertScaleAbs(plane, alpha=255) for plane in planes])


def overlay(under: Array, layer: Array) -> Array:
    """Put one premultiplied RGBA layer over another."""
    clear = cv2.bitwise_not(cv2.extractChannel(layer, 3))
    return cv2.add(cv2.multiply(under, cv2.merge([clear] * 4), scale=1 / 255), layer)
