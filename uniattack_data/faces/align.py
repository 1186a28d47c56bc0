"""Bringing a face onto a template by its five landmarks."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image

# Where ArcFace expects the landmarks in a 112-pixel crop. Masks are drawn in these units too.
ARCFACE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)
NATIVE_SIZES = (64, 512)


@dataclass(frozen=True)
class CropSpec:
    """A square of the ArcFace template's plane, and the pixels to give it. No size means the face's own."""

    size: int | None
    left: float = 0.0
    top: float = 0.0
    side: float = 112.0
    repeat_edge: bool = False  # past the frame's edge; networks were trained on black

    def sized_for(self, landmarks: Array) -> Crop:
        """Fix the size for a clip, from the landmarks of its tracked frames."""
        if self.size is not None:
            return Crop(self, self.size)
        pixels = self.side * np.median(spread(landmarks)) / spread(ARCFACE)
        return Crop(self, int(np.clip(16 * np.ceil(pixels / 16), *NATIVE_SIZES)))


@dataclass(frozen=True)
class Crop:
    spec: CropSpec
    size: int

    def place(self, points: Array) -> Array:
        """Convert template units to this crop's pixels."""
        return (points - (self.spec.left, self.spec.top)) * (self.size / self.spec.side)

    def matrix(self, landmarks: Array) -> Array:
        return similarity(landmarks, self.place(ARCFACE))

    def blur(self, matrix: Array) -> float:
        """The Gaussian, in frame pixels, that comes before the cut. Most networks were trained with none."""
        return 0.0

    def source_of(self, image: Image, matrix: Array) -> tuple[Image, Array]:
        """The part of a frame that a cut reads, and the matrix from that part."""
        square = np.array([(x, y) for x in (0, self.size) for y in (0, self.size)])
        corners = transform(square, cv2.invertAffineTransform(matrix))
        reach = 4 * self.blur(matrix) + 2
        extent = np.array(image.shape[1::-1])
        start = np.clip(corners.min(axis=0) - reach, 0, extent - 1).astype(int)
        stop = np.clip(corners.max(axis=0) + reach, start + 1, extent).astype(int)
        return image[start[1] : stop[1], start[0] : stop[0]], np.c_[matrix[:, :2], transform(start, matrix)]

    def cut(self, image: Image, matrix: Array) -> Image:
        if (sigma := self.blur(matrix)) > 0:
            image, matrix = self.source_of(image, matrix)
            image = cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
        border = cv2.BORDER_REPLICATE if self.spec.repeat_edge else cv2.BORDER_CONSTANT
        return cv2.warpAffine(image, matrix, (self.size, self.size), borderMode=border)

    def align(self, image: Image, landmarks: Array) -> Image:
        return self.cut(image, self.matrix(landmarks))


RECOGNISER_CROP = Crop(CropSpec(112), 112)
NATIVE_CROP = CropSpec(None, left=2, top=16, side=108, repeat_edge=True)


def similarity(source: Array, target: Array) -> Array:
    """The least-squares rotation, scale and shift from `source` to `target`, as a 2 x 3 matrix."""
    a = source @ (1, 1j)
    b = target @ (1, 1j)
    start, end = a.sum() / len(a), b.sum() / len(b)
    centred = a - start
    turn = np.vdot(centred, b - end) / np.vdot(centred, centred)
    shift = end - turn * start
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def affine(source: Array, target: Array) -> Array:
    return np.linalg.lstsq(np.c_[source, np.ones(len(source))], target, rcond=None)[0].T


def transform(points: Array, matrix: Array) -> Array:
    return points @ matrix[:, :2].T + matrix[:, 2]


def composed(*matrices: Array) -> Array:
    """One 2 x 3 matrix for all of these, the last of which is applied first."""
    return reduce(lambda outer, inner: outer @ np.vstack([inner, (0, 0, 1)]), matrices)


def spread(landmarks: Array) -> Array:
    """A face's size, as the RMS distance of its landmarks from their centre. Turning barely changes it."""
    return np.sqrt(landmarks.var(axis=-2).sum(axis=-1))


def shapes(landmarks: Array) -> Array:
    """Take position, size and roll out of a run of landmarks, which leaves pose and expression."""
    return np.stack([transform(points, similarity(points, ARCFACE)) for points in landmarks])
