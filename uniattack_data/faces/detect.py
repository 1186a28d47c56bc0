"""The two face detectors, behind one signature. Both take pictures already brought to a small size."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from uniattack_data.core.process import hold_torch
from uniattack_data.core.records import Array, Face, Image
from uniattack_data.faces.onnx_files import fed, open_session
from uniattack_data.faces.pack_manifest import DEFAULT_SCALING, stated_scaling
from uniattack_data.store.settings import ModelFile


@dataclass(frozen=True)
class Detection(Face):
    score: float


class FaceDetector(Protocol):
    window_size: int
    upright_score: float  # a score that a face lying on its side or upside down does not reach

    def __call__(self, image: Image, min_face: int) -> list[Detection]:
        """Find the faces. Those under `min_face` pixels may be passed over."""


class Scrfd:
    """Runs the pack's ONNX file directly: importing insightface would add over a second to every worker."""

    window_size = 128
    upright_score = 0.79
    THRESHOLD = 0.5
    NMS_IOU = 0.4
    SIZE_STEP = 32

    def __init__(self, file: ModelFile, device: str = "cpu") -> None:
        self._session = open_session(file)
        self._mean, self._spread = stated_scaling(Path(file.path)) or DEFAULT_SCALING["detector"]
        self._on_window = None
        if device != "cpu":  # whole frames are searched seldom and at many sizes, so they stay on the CPU
            from uniattack_data.inference.onnx_graphs import checked_graph

            shape = 1, 3, self.window_size, self.window_size
            self._on_window = checked_graph(file.path, shape, device, self._session)

    def __call__(self, image: Image, min_face: int) -> list[Detection]:
        bottom, right = (-side % self.SIZE_STEP for side in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
        blob = cv2.dnn.blobFromImage(padded, 1 / self._spread, mean=(self._mean,) * 3)
        if self._on_window and blob.shape == self._on_window.shape:
            outputs = self._on_window(blob)
        else:
            outputs = self._session.run(None, fed(self._session, blob))
        levels = len(outputs) // 3
        scores, sides, offsets = (
            np.concatenate([output.reshape(-1, width) for output in outputs[start : start + levels]])
            for start, width in ((0, 1), (levels, 4), (2 * levels, 10))
        )
        hits = np.flatnonzero(scores >= self.THRESHOLD)
        anchors = _anchors(padded.shape[0], padded.shape[1], levels)[hits]
        centres = anchors[:, :2]
        strides = anchors[:, 2:]
        boxes = np.c_[centres - strides * sides[hits, :2], centres + strides * sides[hits, 2:]]
        landmarks = centres[:, None] + (strides * offsets[hits]).reshape(-1, 5, 2)
        rectangles = np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]].tolist()
        kept = cv2.dnn.NMSBoxes(rectangles, scores[hits, 0].tolist(), 0, self.NMS_IOU)
        return [Detection(boxes[index], landmarks[index], float(scores[hits[index], 0])) for index in kept]


@lru_cache(maxsize=64)
def _anchors(height: int, width: int, levels: int) -> Array:
    """The x, y and stride behind each row of SCRFD's outputs."""
    grids = []
    for stride in (8, 16, 32, 64, 128)[:levels]:
        axes = np.meshgrid(*(range(0, side - stride + 1, stride) for side in (width, height)), stride)
        grids.append(np.stack(axes, axis=-1).reshape(-1, 3))
    return np.concatenate(grids).repeat(2 if levels == 3 else 1, axis=0).astype(np.float32)


class Mtcnn:
    window_size = 128
    upright_score = 0.999
    THRESHOLDS = (0.6, 0.7, 0.8)
    PYRAMID_STEP = 0.709

    def __init__(self, device: str = "cpu") -> None:
        import facenet_pytorch
        import torch

        from uniattack_data.weights.checkpoints import load_strictly, read_checkpoint

        hold_torch()
        self._device = device
        self._stages = []
        # Its own loader cannot be used: torch refuses files of their age.
        for kind in (facenet_pytorch.PNet, facenet_pytorch.RNet, facenet_pytorch.ONet):
            with torch.device("meta"):
                stage = kind(pretrained=False)
            path = Path(facenet_pytorch.__file__).with_name("data") / f"{kind.__name__.lower()}.pt"
            load_strictly(stage, read_checkpoint(path), path)
            self._stages.append(stage.to(device))

    def __call__(self, image: Image, min_face: int) -> list[Detection]:
        from facenet_pytorch.models.utils.detect_face import detect_face

        from uniattack_data.inference.precision import full_float32

        if min(image.shape[:2]) < min_face:
            return []
        with full_float32(self._device):
            found = detect_face(
                image, min_face, *self._stages, self.THRESHOLDS, self.PYRAMID_STEP, self._device
            )
        boxes, landmarks = (np.asarray(batch[0], np.float32) for batch in found)
        faces = [Detection(box[:4], points, box[4]) for box, points in zip(boxes, landmarks, strict=True)]
        return sorted(faces, key=lambda face: -np.prod(face.box[2:] - face.box[:2]))
