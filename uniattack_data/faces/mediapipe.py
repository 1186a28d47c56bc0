"""Finding and running Google's MediaPipe models of the face and the hand."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image
from uniattack_data.faces.align import composed
from uniattack_data.weights import WeightsError
from uniattack_data.weights.files import WeightFile

FINELY_FROM, HALVED_FROM = 1.5, 2.5  # pixels of the picture to one of the view
_DOUBLED = np.array([(2, 0, 0.5), (0, 2, 0.5)])
NAME = "mesh"  # their folder in the weights store
_SOURCE, _LICENCE = "https://ai.google.dev/edge/mediapipe", "Apache-2.0"
_HOST = "https://storage.googleapis.com"
FILES = (
    WeightFile(
        "face",
        ("face_landmarker.task",),
        _SOURCE,
        _LICENCE,
        f"{_HOST}/mediapipe-models/face_landmarker/face_landmarker/float16/1/face_landmarker.task",
        "64184e229b263107bc2b804c6625db1341ff2bb731874b0bcc2fe6544e0bc9ff",
    ),
    WeightFile(
        "palm",
        ("palm_detection_lite.tflite",),
        _SOURCE,
        _LICENCE,
        f"{_HOST}/mediapipe-assets/palm_detection_lite.tflite?generation=1661875885885770",
        "e9a4aaddf90dda56a87235303cf00e4c2d3fb28725f68fd88772997dac905c18",
    ),
    WeightFile(
        "hand",
        ("hand_landmark_lite.tflite",),
        _SOURCE,
        _LICENCE,
        f"{_HOST}/mediapipe-assets/hand_landmark_lite.tflite?generation=1661875766398729",
        "048edd3645c9bf7397d19a9f6e3a42957d6e414c9bea6598030a2e9b624156e6",
    ),
)


class LiteModel:
    """A TensorFlow Lite network on one thread, which looks at a turned square of a picture."""

    def __init__(self, content: bytes, path: Path, first_output: int) -> None:
        """`first_output` is how many numbers that output holds, which tells the networks apart."""
        from ai_edge_litert.interpreter import Interpreter

        try:
            with _silenced():
                self._interpreter = Interpreter(model_content=content, num_threads=1)
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise WeightsError(path, "is damaged or cut off, or is not a TensorFlow Lite model.") from error
        if np.prod(self._interpreter.get_output_details()[0]["shape"]) != first_output:
            raise WeightsError(path, "holds another network than its name says.")
        self._input = self._interpreter.get_input_details()[0]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        self.size = int(self._input["shape"][1])

    def __call__(self, image: Image, centre: Array, side: float, roll: float) -> tuple[list[Array], Array]:
        """The outputs, and the matrix from the network's pixels to the picture's. `roll` is clockwise."""
        turn = side / self.size * np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
        back = np.column_stack([turn, centre - turn.sum(axis=1) * self.size / 2])
        view = sampled(image, cv2.invertAffineTransform(back), self.size)
        self._interpreter.set_tensor(self._input["index"], view[None] * np.float32(1 / 255))
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0] for index in self._outputs], back


def sampled(image: Image, matrix: Array, size: int) -> Image:
    """A square view. One that shrinks the picture averages its pixels, which keeps noise out."""
    shrinking = 1 / np.hypot(*matrix[0, :2])
    if shrinking >= HALVED_FROM and min(image.shape[:2]) > 1:
        return sampled(_halved(image), composed(matrix, _DOUBLED), size)
    if shrinking < FINELY_FROM:
        return cv2.warpAffine(image, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
    finer = composed(_DOUBLED, matrix)
    return _halved(cv2.warpAffine(image, finer, (2 * size, 2 * size), borderMode=cv2.BORDER_REPLICATE))


def _halved(image: Image) -> Image:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@contextmanager
def _silenced() -> Iterator[None]:
    """LiteRT announces itself on the standard error, from C++, and has no setting against it."""
    kept = os.dup(2)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)
