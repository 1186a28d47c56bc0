"""What DaGAN, OneShotTH and SAFA share as methods: their crop, their source frame and their settings.

Nothing here imports torch. docs/reenactment.md gives the design.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np
from pydantic import Field

from uniattack_data.core.records import Array, Face
from uniattack_data.faces.align import ARCFACE, RECOGNISER_CROP, Crop, CropSpec, similarity, transform
from uniattack_data.methods.base import Clip, Editor, Footage, Generator

LICENCE = "CC BY-NC 4.0, as its code; the weights state none of their own"
SIZE = 256
SPEC = CropSpec(SIZE, repeat_edge=True)
LARGEST_ROLL = 20.0  # degrees; a head that leans further is set upright
CANDIDATES = 48  # for the resting frame
EYES = np.s_[:, 45:59, 28:84]  # in a batch of ArcFace crops
MOUTH = np.s_[:, 84:104, 42:70]


@dataclass(frozen=True)
class HeadCrop(Crop):
    """The unaligned square that the networks were trained on. Set in one frame, it follows the face."""

    landmarks: Array = field(compare=False)

    @classmethod
    def around(cls, face: Face, margin: float) -> HeadCrop:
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

    def blur(self, matrix: Array) -> float:
        """A large face is blurred before it is shrunk, as the authors' scripts do through scikit-image."""
        return max(0.0, (1 / float(np.hypot(*matrix[0, :2])) - 1) / 2)


def nose_position(landmarks: Array) -> Array:
    """Where the nose lies between and below the eyes, as a complex number. Speech leaves it alone."""
    left, right, nose = np.moveaxis(landmarks[..., :3, :] @ (1, 1j), -1, 0)
    return (nose - left) / (right - left)


def resting_frame(footage: Footage) -> int:
    """The frame with the most neutral face. A blink or an open mouth in it would stay for the whole clip."""
    faces = footage.faces(RECOGNISER_CROP, CANDIDATES)
    grey = np.stack(faces.crops).mean(axis=-1) + 1
    eyes, mouths = (part / part.mean(axis=(1, 2), keepdims=True) for part in (grey[EYES], grey[MOUTH]))
    turns = nose_position(faces.landmarks)
    kept = np.arange(len(grey))
    for cost in (
        np.abs(turns - np.median(turns.real) - 1j * np.median(turns.imag)),
        np.abs(eyes - np.median(eyes, axis=0)).mean(axis=(1, 2)),
    ):
        kept = kept[cost[kept] <= np.median(cost[kept])]
    # Teeth and the gap between the lips make edges.
    edges = np.abs(np.diff(mouths, axis=1)).mean(axis=(1, 2))
    return faces.frames[int(kept[edges[kept].argmin()])]


class Reenactment(Generator, frozen=True):
    """Gives the subject's face the donor's expressions. Its `load` returns an `Animator`."""

    version = 3
    crop = SPEC
    reads_the_source = True

    margin: float = Field(
        0.3, ge=0.1, le=1, description="Room on each side of the face's box, as a share of it."
    )
    relight: bool = Field(True, description="Match the light of each frame.")

    def prepare(self, clip: Clip) -> Editor:
        from uniattack_data.methods.deepfake._reenactor import reenactment_editor

        return reenactment_editor(clip, self.margin, self.relight)
