"""The square that the reenactment networks were trained on, carried along with the head."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from uniattack_data.faces.align import ARCFACE, Crop, CropSpec, shapes, similarity, transform
from uniattack_data.records import Array, Face, Image, Track

SIZE = 256
SPEC = CropSpec(SIZE, repeat_edge=True)
LARGEST_ROLL = 20.0  # degrees; a head that leans further is set upright
OPENING_FRAMES = 250  # a short clip must not pay for decoding a long one


def typical_frame(track: Track) -> int:
    """The frame of the opening whose landmarks are nearest this video's usual pose and expression."""
    opening = track.tracked[:OPENING_FRAMES]
    forms = shapes(track.landmarks[opening])
    return int(opening[np.square(forms - np.median(forms, axis=0)).sum(axis=(1, 2)).argmin()])


@dataclass(frozen=True)
class HeadCrop(Crop):
    """In one frame, an unaligned square around the face's box. In the rest, the face is where it was then."""

    landmarks: Array = field(compare=False)

    @classmethod
    def around(cls, face: Face, margin: float) -> "HeadCrop":
        side = (1 + 2 * margin) * (face.box[2:] - face.box[:2]).max()
        centre = (face.box[:2] + face.box[2:]) / 2 - 0.5  # a box runs between pixels' edges
        to_frame = similarity(ARCFACE, face.landmarks)
        roll = float(np.degrees(np.arctan2(to_frame[1, 0], to_frame[0, 0])))
        matrix = cv2.getRotationMatrix2D((0, 0), roll if abs(roll) > LARGEST_ROLL else 0, float(SIZE / side))
        return cls(SPEC, SIZE, transform(face.landmarks - centre, matrix) + (SIZE - 1) / 2)

    def place(self, points: Array) -> Array:
        return transform(points, similarity(ARCFACE, self.landmarks))

    def matrix(self, landmarks: Array) -> Array:
        return similarity(landmarks, self.landmarks)

    def cut(self, image: Image, matrix: Array) -> Image:
        """A large face is blurred before it is shrunk, as the authors' scripts do through scikit-image."""
        sigma = (1 / np.hypot(*matrix[0, :2]) - 1) / 2
        if sigma <= 0:
            return super().cut(image, matrix)
        square = np.array([(x, y) for x in (0, SIZE) for y in (0, SIZE)])
        corners, reach = transform(square, cv2.invertAffineTransform(matrix)), 4 * sigma + 2
        extent = np.array(image.shape[1::-1])
        start = np.clip(corners.min(axis=0) - reach, 0, extent - 1).astype(int)
        stop = np.clip(corners.max(axis=0) + reach, start + 1, extent).astype(int)
        blurred = cv2.GaussianBlur(image[start[1] : stop[1], start[0] : stop[0]], (0, 0), sigma)
        return super().cut(blurred, np.c_[matrix[:, :2], transform(start, matrix)])
