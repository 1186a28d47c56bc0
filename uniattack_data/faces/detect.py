"""The two face detectors, behind one signature. Both take pictures already brought to a small size."""

from typing import Protocol

import cv2
import numpy as np

from uniattack_data.dataset import ModelFile
from uniattack_data.faces.onnx_files import open_session
from uniattack_data.records import Face, Image


class Detector(Protocol):
    window_size: int

    def __call__(self, image: Image, min_face: int) -> list[Face]:
        """Find the faces. Those under `min_face` pixels may be passed over."""


class Scrfd:
    window_size = 128
    THRESHOLD = 0.5
    STRIDE = 32

    def __init__(self, file: ModelFile) -> None:
        session = open_session(file)
        from insightface.model_zoo.scrfd import SCRFD

        self._model = SCRFD(file.path, session=session, static_shape_sessions=False)

    def __call__(self, image: Image, min_face: int) -> list[Face]:
        height, width = image.shape[:2]
        padded = cv2.copyMakeBorder(
            image, 0, -height % self.STRIDE, 0, -width % self.STRIDE, cv2.BORDER_CONSTANT
        )
        boxes, landmarks = self._model.detect(
            cv2.cvtColor(padded, cv2.COLOR_RGB2BGR), padded.shape[1::-1], det_thresh=self.THRESHOLD
        )
        return [Face(box[:4], points) for box, points in zip(boxes, landmarks, strict=True)]


class Mtcnn:
    window_size = 128
    THRESHOLDS = (0.6, 0.7, 0.8)

    def __init__(self) -> None:
        from facenet_pytorch import MTCNN

        self._model = MTCNN(thresholds=self.THRESHOLDS, device="cpu")

    def __call__(self, image: Image, min_face: int) -> list[Face]:
        if min(image.shape[:2]) < min_face:
            return []
        self._model.min_face_size = min_face
        boxes, _, landmarks = self._model.detect(image, landmarks=True)
        if boxes is None:
            return []
        return list(map(Face, np.asarray(boxes, np.float32), np.asarray(landmarks, np.float32)))
