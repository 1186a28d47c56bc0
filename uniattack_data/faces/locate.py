"""Running a detector where it is cheapest: on a window around a known face, or on a shrunken frame."""

from collections.abc import Iterator

import cv2
import numpy as np

from uniattack_data.faces.detect import Detector
from uniattack_data.records import Array, Face, Image

WINDOW_OVER_FACE = 1.4
SEARCH_SIDES = (192, 640)  # large faces turn up at the first, for a tenth of the cost of the second
SMALLEST_FACE = 20
PADDING_OF_CLOSE_UPS = 0.5
SAME_PLACE = 0.3  # overlap over union


def in_window(detector: Detector, image: Image, box: Array) -> list[Face]:
    """Find the faces around `box`, the one that overlaps it most first."""
    side = WINDOW_OVER_FACE * float(max(box[2:] - box[:2]))
    size = detector.window_size
    faces = _detect(detector, image, (box[:2] + box[2:] - side) / 2, size / side, (size, size), size * 2 // 5)
    return sorted(faces, key=lambda face: -overlap(face.box, box))


def in_frame(detector: Detector, image: Image) -> Iterator[Face]:
    """Yield the faces of a whole frame, large ones first. Stop early and the dearer searches never run."""
    extent = np.array(image.shape[1::-1], float)
    searches = [(side, 0.0) for side in SEARCH_SIDES] + [(SEARCH_SIDES[0], PADDING_OF_CLOSE_UPS)]
    seen: list[Face] = []
    for side, padding in searches:
        scale = min(side / (extent.max() * (1 + 2 * padding)), 2.0)
        width, height = np.ceil(extent * (1 + 2 * padding) * scale).astype(int)
        faces = _detect(detector, image, -padding * extent, scale, (width, height), SMALLEST_FACE)
        for rough in sorted(faces, key=lambda face: -np.prod(face.box[2:] - face.box[:2])):
            if all(overlap(rough.box, face.box) < SAME_PLACE for face in seen):
                closer = in_window(detector, image, rough.box)
                if closer and overlap(closer[0].box, rough.box) >= SAME_PLACE:
                    seen.append(closer[0])
                    yield closer[0]


def find_face(detector: Detector, image: Image, near: Array | None = None) -> Face | None:
    """Locate a face from this picture alone. `near` only says which face is meant: it never moves the box."""
    faces = in_frame(detector, image)
    return next((face for face in faces if near is None or overlap(face.box, near) >= SAME_PLACE), None)


def overlap(a: Array, b: Array) -> float:
    shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return float(shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared))


def _detect(
    detector: Detector, image: Image, origin: Array, scale: float, size: tuple[int, int], min_face: int
) -> list[Face]:
    # Sampling twice as finely and averaging keeps sensor noise from shaking the landmarks.
    fine = 2 if scale < 0.5 else 1
    matrix = np.c_[np.eye(2) * scale * fine, (0.5 - origin) * scale * fine - 0.5]
    view = cv2.warpAffine(image, matrix, (size[0] * fine, size[1] * fine))
    view = cv2.resize(view, size, interpolation=cv2.INTER_AREA)
    return [
        Face(face.box / scale + np.tile(origin, 2), face.landmarks / scale + origin)
        for face in detector(view, min_face)
    ]
