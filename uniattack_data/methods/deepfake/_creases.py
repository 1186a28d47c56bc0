"""The shading that an expression brings and a warp cannot: folds, pressed lips, a creased brow.

After Liu, Shan and Zhang, "Expressive Expression Mapping with Ratio Images", SIGGRAPH 2001.
"""

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image
from uniattack_data.faces.align import ARCFACE, Crop
from uniattack_data.faces.atlas import Atlas
from uniattack_data.faces.median import median
from uniattack_data.faces.outline import GRID, covered_share, mesh_in, uncovered
from uniattack_data.methods.base import OPENING_FRAMES, Footage
from uniattack_data.methods.deepfake._donor_face import spaced

SIZE = 128
USUAL_FRAMES = 7
LARGEST = 0.25  # in log brightness: more is a slip of the mesh, and would print the subject's own features


class Creases:
    def __init__(self, owner: Footage, crop: Crop) -> None:
        mesh = owner.track.mesh
        assert mesh is not None
        self._atlas = Atlas(mesh.layout, mesh.triangles, SIZE)
        opening = owner.track.usable[:OPENING_FRAMES] if len(owner.track.usable) else owner.track.tracked[:1]
        covered = np.array([covered_share(mesh, frame) for frame in opening])
        frames = spaced(opening[covered <= np.median(covered)], USUAL_FRAMES)
        crops = [crop for faces in owner.stream(crop, frames) for crop in faces.crops]
        lights = [
            self._light(c, mesh_in(mesh, n, crop.matrix(ARCFACE))) for c, n in zip(crops, frames, strict=True)
        ]
        seen = [
            self._atlas.unfold(uncovered(mesh, n), mesh_in(mesh, n, GRID.matrix(ARCFACE))) for n in frames
        ]
        self._usual = np.median(lights, axis=0)
        self._known = np.median(seen, axis=0).astype(np.float32) / 255

    def __call__(self, face: Image, points: Array) -> Array:
        """In the atlas: the frame's brightness over the subject's usual one."""
        change = self._light(face, points) - self._usual
        return np.exp(self._known * np.clip(change - median(change[::4, ::4].ravel()), -LARGEST, LARGEST))

    def _light(self, face: Image, points: Array) -> Array:
        grey = cv2.cvtColor(face, cv2.COLOR_RGB2GRAY).astype(np.float32)
        return cv2.log(cv2.GaussianBlur(self._atlas.unfold(grey, points), (0, 0), 0.6) + 8)
