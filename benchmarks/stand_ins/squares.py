"""Faces that are squares, and their detector: a whole build of them takes a fraction of a second."""

from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from uniattack_data.faces import packs
from uniattack_data.faces.align import ARCFACE
from uniattack_data.faces.detect import Detection
from uniattack_data.media.decode import Frame
from uniattack_data.media.encode import Writer
from uniattack_data.methods.base import Clip, Edit, Editor

PATTERN = 130 + 90 * (np.indices((4, 4, 1)).sum(axis=0) % 2)  # so that the tracker knows a face again


class Squares:
    window_size = 32
    upright_score = 0.5

    def __call__(self, image: np.ndarray, min_face: int) -> list[Detection]:
        left, top, width, height = cv2.boundingRect(cv2.inRange(image, (64,) * 3, (255,) * 3))
        box = np.array([left, top, left + width, top + height], float)
        return [Detection(box, ARCFACE / 112 * (width, height) + box[:2], 1.0)] if width else []


@contextmanager
def square_faces(detector=Squares):
    real = packs.Mtcnn
    packs.Mtcnn = lambda device: detector()
    packs.load_models.cache_clear()
    try:
        yield
    finally:
        packs.Mtcnn = real
        packs.load_models.cache_clear()


class Dim(Edit, frozen=True):
    """The face, darker."""

    name = "dim"
    levels: int = 20

    def prepare(self, clip: Clip) -> Editor:
        return Editor(lambda faces: [cv2.subtract(crop, (self.levels,) * 3 + (0,)) for crop in faces.crops])


class Mix(Edit, frozen=True):
    """The face, darker and mixed with the donor's."""

    name = "mix"

    @property
    def needs_donor(self) -> bool:
        return True

    def prepare(self, clip: Clip) -> Editor:
        (donor,) = clip.donor.faces(clip.crop, 1).crops
        return Editor(lambda faces: [cv2.addWeighted(crop, 0.5, donor, 0.5, -20) for crop in faces.crops])


def film_square(path: Path, seed: int, frames: int = 3) -> Path:
    """A clip, or a still if the path is a PNG's. Each seed gives other content."""
    face = (PATTERN + np.random.default_rng(seed).integers(0, 16, (4, 4, 3))).repeat(8, 0).repeat(8, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = Writer(path)
    for index in range(1 if path.suffix == ".png" else frames):
        image = np.pad(face + 3 * index, ((8, 8), (8, 8), (0, 0))).astype(np.uint8)
        writer.write(image, Frame(index, image, index, 1, Fraction(1, 25)))
    writer.close()
    return path
