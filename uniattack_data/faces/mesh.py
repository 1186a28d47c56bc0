"""MediaPipe's face mesh: fitting it to a face, its named points, and the head's pose."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uniattack_data.core.records import Array, Face, Image
from uniattack_data.faces.align import ARCFACE, similarity, transform
from uniattack_data.faces.mediapipe import LiteModel
from uniattack_data.weights import WeightsError
from uniattack_data.weights.download import opened_zip

POINTS = 468  # the network adds ten for the irises
VIEW_OVER_FACE = 1.5


def _points(numbers: str) -> Array:
    return np.array(numbers.split(), int)


# Closed outlines. Pairs begin at the picture's left.
OVAL = _points(
    "10 338 297 332 284 251 389 356 454 323 361 288 397 365 379 378 400 377 "
    "152 148 176 149 150 136 172 58 132 93 234 127 162 21 54 103 67 109"
)
EYES = (
    _points("33 7 163 144 145 153 154 155 133 173 157 158 159 160 161 246"),
    _points("263 249 390 373 374 380 381 382 362 398 384 385 386 387 388 466"),
)
BROWS = (_points("70 63 105 66 107 55 65 52 53 46"), _points("300 293 334 296 336 285 295 282 283 276"))
LIPS = _points("61 146 91 181 84 17 314 405 321 375 291 409 270 269 267 0 37 39 40 185")
MOUTH = _points("78 95 88 178 87 14 317 402 318 324 308 415 310 311 312 13 82 81 80 191")  # between the lips
NOSTRILS = _points("64 98 97 2 326 327 294 278 344 4 115 48")
# The oval, with its top brought down to the middle of the forehead, and down to just above the brows.
_JAW = OVAL[6:31]
BELOW_HAIR = np.r_[_points("151 337 299 333 298 301"), _JAW, _points("71 68 104 69 108")]
NOSE_TIP, BRIDGE, UPPER_LIP, LOWER_LIP = 1, 168, 13, 14
RIGID = _points("33 133 362 263 168 6 197 4 234 454 10 151 127 356 116 345")  # expression barely moves them


@dataclass(frozen=True)
class Fit:
    points: Array  # POINTS x 3, in the picture's pixels; depth grows away from the camera
    presence: float  # log-odds that an upright face is there


class MeshModel:
    def __init__(self, path: Path) -> None:
        from google.protobuf.empty_pb2 import Empty
        from google.protobuf.unknown_fields import UnknownFieldSet

        with opened_zip(path) as bundle:
            try:
                network = bundle.read("face_landmarks_detector.tflite")
                geometry = bundle.read("geometry_pipeline_metadata_landmarks.binarypb")
            except KeyError as error:
                raise WeightsError(path, "is not MediaPipe's face landmarker.") from error
        self._network = LiteModel(network, path, 3 * (POINTS + 10))

        def field(message: bytes, number: int) -> list[object]:
            return [f.data for f in UnknownFieldSet(Empty.FromString(message)) if f.field_number == number]

        # GeometryPipelineMetadata.canonical_mesh is a Mesh3d: x, y, z, u and v of each point, then triangles.
        (canonical,) = field(geometry, 1)
        assert isinstance(canonical, bytes)
        vertices = np.array(field(canonical, 3), np.uint32).view(np.float32).reshape(POINTS, 5)
        self.layout: Array = vertices[:, 3:].copy()
        self.triangles: Array = np.array(field(canonical, 4), np.int16).reshape(-1, 3)

    def from_box(self, image: Image, face: Face, half_turns: int = 0) -> Fit:
        """Fit a face of which only the box and five landmarks are known."""
        upright = similarity(ARCFACE, face.landmarks)
        roll = np.arctan2(upright[1, 0], upright[0, 0]) + half_turns * np.pi
        rough = self._fit(image, face.box.reshape(2, 2), roll)
        return max(rough, self.near(image, rough.points), key=lambda fit: fit.presence)

    def near(self, image: Image, points: Array) -> Fit:
        """Fit a face whose mesh is roughly known, as from the frame before."""
        across = points[263] - points[33]
        return self._fit(image, points[:, :2], np.arctan2(across[1], across[0]))

    def _fit(self, image: Image, extent: Array, roll: float) -> Fit:
        low, high = extent.min(axis=0), extent.max(axis=0)
        side = VIEW_OVER_FACE * float(max(high - low))
        (points, presence, _), back = self._network(image, (low + high) / 2, side, roll)
        return Fit(moved(points.reshape(-1, 3)[:POINTS], back), presence.item())


def moved(points: Array, matrix: Array) -> Array:
    """Apply a similarity of the picture's plane to points with depth."""
    return np.column_stack([transform(points[:, :2], matrix), points[:, 2] * np.hypot(*matrix[0, :2])])


def head_axes(points: Array) -> Array:
    """Rows: the head's own across, down and backwards, as unit vectors in the picture's space."""
    across = (points[[263, 454, 356]] - points[[33, 234, 127]]).sum(axis=0)
    down = (points[[2, 200]] - points[[9, 10]]).sum(axis=0)
    across = across / np.linalg.norm(across)
    down = down - across * (across @ down)
    down = down / np.linalg.norm(down)
    return np.stack([across, down, np.cross(across, down)])


def turn_of(points: Array) -> float:
    """Degrees between where the face points and the camera."""
    return float(np.degrees(np.arccos(np.clip(head_axes(points)[2, 2], -1, 1))))


def facing_front(points: Array) -> tuple[Array, float]:
    """The mesh with position, pose and size taken out, and the size that it had."""
    centred = points - points[RIGID].mean(axis=0)
    size = float(np.sqrt(np.square(centred[RIGID]).sum(axis=1).mean()))
    return centred @ head_axes(points).T / size, size


def mouth_opening(points: Array) -> float:
    """The gap between the lips, over the distance between the eyes' outer corners."""
    gap, span = (np.linalg.norm(points[a] - points[b]) for a, b in ((UPPER_LIP, LOWER_LIP), (33, 263)))
    return float(gap / span)


def eye_opening(points: Array) -> float:
    """The gap between the lids, over the eye's width."""
    gaps = np.linalg.norm(points[[159, 386]] - points[[145, 374]], axis=1)
    return float(gaps.sum() / np.linalg.norm(points[[33, 263]] - points[[133, 362]], axis=1).sum())
