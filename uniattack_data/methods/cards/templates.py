"""Where the models of cards expect the five landmarks, and the crop that puts them there."""

from dataclasses import dataclass

import cv2
import numpy as np

from uniattack_data.core.records import Array
from uniattack_data.faces.align import ARCFACE, Crop, CropSpec, similarity

Point = tuple[float, float]
Template = tuple[Point, Point, Point, Point, Point]
NOSE = 2

# Eyes, nose tip and mouth corners, from the picture's left, as shares of the crop's side. FaceFusion's names.
TEMPLATES: dict[str, Template] = {
    "arcface_112_v1": (
        (0.35473214, 0.45658929), (0.64526786, 0.45658929), (0.5, 0.61154464),
        (0.37913393, 0.776875), (0.62086607, 0.776875),
    ),
    "arcface_112_v2": (
        (0.34191607, 0.46157411), (0.65653393, 0.45983393), (0.500225, 0.64050536),
        (0.37097589, 0.82469196), (0.63151696, 0.82325089),
    ),
    "arcface_128": (
        (0.36167656, 0.40387734), (0.63696719, 0.40235469), (0.50019687, 0.56044219),
        (0.38710391, 0.72160547), (0.61507734, 0.72034453),
    ),
    "ffhq_512": (
        (0.37691676, 0.46864664), (0.62285697, 0.46912813), (0.50123859, 0.61331904),
        (0.39308822, 0.725411), (0.61150205, 0.72490465),
    ),
    "mtcnn_512": (
        (0.36562865, 0.46733799), (0.63305391, 0.46585885), (0.50019127, 0.61942959),
        (0.39032951, 0.77598822), (0.61178945, 0.77476328),
    ),
    "styleganex_384": (
        (0.42353745, 0.52289879), (0.57725008, 0.52319972), (0.50123859, 0.61331904),
        (0.43364461, 0.68337652), (0.57015325, 0.68306005),
    ),
}  # fmt: skip


@dataclass(frozen=True)
class TemplateCrop(Crop):
    template: Template
    zoom: float  # the landmarks are first moved towards the nose by this factor

    @classmethod
    def of(cls, template: Template, size: int, zoom: float = 1.0) -> TemplateCrop:
        (side, _, left), (_, _, top) = similarity(np.array(template), _towards_nose(ARCFACE, zoom))
        return cls(CropSpec(size, left, top, side, repeat_edge=True), size, template, zoom)

    def matrix(self, landmarks: Array) -> Array:
        # The same fit as `similarity` to 1e-7, but only this one rounds every pixel as FaceFusion does.
        return cv2.estimateAffinePartial2D(
            _towards_nose(landmarks, self.zoom),
            np.array(self.template) * self.size,
            ransacReprojThreshold=self.size,
        )[0]


def _towards_nose(landmarks: Array, zoom: float) -> Array:
    return landmarks if zoom == 1 else (landmarks - landmarks[NOSE]) * zoom + landmarks[NOSE]
