"""Face embeddings from an ONNX recogniser with ArcFace's contract."""

from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

import numpy as np

from uniattack_data.dataset import ModelFile
from uniattack_data.faces.onnx_files import open_session
from uniattack_data.records import Array, Image

# Cosines above which two faces match, by the recogniser's SHA-256.
KNOWN_THRESHOLDS = {
    # buffalo_l's w600k_r50, at the value that insightface's own applications use
    "4c06341c33c2ca1f86781dab0e829f88ad5b64be9fba56e56bc9ebdefc619e43": 0.40,
    # dlib's ResNet behind ArcFace's contract, at a 1% false-match rate
    "5a708201e1681bebcc90f2ac5a789dfc55b951b77ca5328a8ffdfdd4e09d81dd": 0.51,
}


class Recogniser:
    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self.threshold = KNOWN_THRESHOLDS.get(file.sha256)

    @cached_property
    def model(self) -> Any:
        """Loaded on first use, which most tracks and edits never reach."""
        session = open_session(self._file)
        from insightface.model_zoo.arcface_onnx import ArcFaceONNX

        return ArcFaceONNX(self._file.path, session=session)

    def embed(self, crop: Image) -> Array:
        return _unit(self.model.get_feat(np.ascontiguousarray(crop[..., ::-1]))[0])

    def enrol(self, crops: Iterable[Image]) -> Array:
        return _unit(np.mean([self.embed(crop) for crop in crops], axis=0))


@cache
def load_recogniser(file: ModelFile) -> Recogniser:
    return Recogniser(file)


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
