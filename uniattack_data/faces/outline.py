"""Masks that follow a face's own outline, and leave out what is in front of it."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from uniattack_data.core.records import Array, Mask, MeshTrack, Track
from uniattack_data.faces.align import ARCFACE, Crop, CropSpec, composed, similarity, transform
from uniattack_data.faces.atlas import distance_to, filled
from uniattack_data.faces.blend import Region, edge_fade, face_mask, fit_mask
from uniattack_data.faces.mesh import BELOW_HAIR, BROWS, LIPS, NOSE_TIP, OVAL, moved

GRID = Crop(CropSpec(128, -24, -10, 160), 128)  # where covers are kept and outlines are drawn
WHOLE_FACE = CropSpec(None, left=-12, top=4, side=136, repeat_edge=True)  # with an open jaw, or turned
COVER_FEATHER = 3.0  # pixels of the grid
_FOREHEAD = np.r_[:6, -5:0]  # of BELOW_HAIR, and the points of the oval above those
_HAIRLINE = OVAL[_FOREHEAD]
_FROM_GRID = cv2.invertAffineTransform(GRID.matrix(ARCFACE))
_CENTRE = np.array([56.0, 70.0, 0.0])


def packed_points(points: Array) -> Array:
    """Half precision is enough once the points are centred."""
    return (points - _CENTRE).astype(np.float16)


def mesh_points(mesh: MeshTrack, frame: int) -> Array:
    """In template units, with depth."""
    return mesh.points[frame] + _CENTRE


def mesh_in(mesh: MeshTrack, frame: int, to_crop: Array) -> Array:
    """A frame's mesh in a crop's pixels. `to_crop` leads there from template units."""
    return moved(mesh_points(mesh, frame), to_crop)


def uncovered(mesh: MeshTrack, frame: int) -> Mask:
    """On the grid: zero on whatever covers the face, and rising to 255 around it."""
    cover = np.unpackbits(mesh.covers[frame], axis=-1) > 0
    if not cover.any():
        return np.full(cover.shape, 255, np.uint8)
    return np.rint(255 * _eased((distance_to(cover) - 1) / COVER_FEATHER)).astype(np.uint8)


def covered_share(mesh: MeshTrack, frame: int) -> float:
    """Of the grid, about a third of which is face."""
    return float(np.bitwise_count(mesh.covers[frame]).sum() / GRID.size**2)


def from_grid(mask: Mask, to_crop: Array, size: int) -> Mask:
    if mask.min() == 255:  # as in most frames
        return np.full((size, size), 255, np.uint8)
    return cv2.warpAffine(mask, composed(to_crop, _FROM_GRID), (size, size), borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class Outline:
    """One sample's way of drawing a mask from a mesh. Lengths are in template units."""

    feather: float = 6.0  # the width of the fade, all of which lies inside the outline
    forehead: float = 1.0  # 1 is its middle, and 2 the top of the mesh
    insets: tuple[float, ...] = (0.0,) * len(BELOW_HAIR)  # each point's share of the way towards the middle
    jaw_drop: float = 0.0  # room for a mouth that opens wider than the subject's

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Outline:
        """Softness and extent vary, so that no one outline marks the attacks."""
        angles = np.linspace(0, 2 * np.pi, len(BELOW_HAIR), endpoint=False)
        waves = sum(rng.uniform(0, 0.04 / n) * np.cos(n * angles + rng.uniform(0, 7)) for n in (1, 2, 3))
        insets = np.maximum(0, rng.uniform(-0.02, 0.04) + waves)
        return cls(float(np.exp(rng.uniform(np.log(3.5), np.log(9)))), rng.uniform(0.9, 1.7), tuple(insets))

    def __call__(self, points: Array) -> Mask:
        """The mask on the grid, for a mesh in template units."""
        points = points[:, :2]
        rim = points[BELOW_HAIR]
        brows = points[np.concatenate(BROWS)]
        rim[_FOREHEAD] += (self.forehead - 1) * (points[_HAIRLINE] - rim[_FOREHEAD])
        rim[:, 1] += self.jaw_drop * np.clip((rim[:, 1] - points[NOSE_TIP, 1]) / 30, 0, 1)
        rim += np.array(self.insets)[:, None] * (rim.mean(axis=0) - rim)
        # On a turned head, the nose, lips and far cheek stand out past the oval.
        hull = cv2.convexHull(np.r_[rim, brows, points[LIPS], points[[NOSE_TIP]]].astype(np.float32))[:, 0]
        # Drawn twice as finely, so that the edge creeps with the face and does not jump by pixels.
        inside = filled([2 * GRID.place(hull) + 0.5], 2 * GRID.size) > 127
        depth = cv2.resize(distance_to(~inside), (GRID.size,) * 2, interpolation=cv2.INTER_AREA)
        return np.rint(255 * _eased(depth * GRID.spec.side / (2 * GRID.size * self.feather))).astype(np.uint8)


WIDEST = Outline(feather=2.0, forehead=2.0)  # holds every outline that can be drawn


class Masks:
    """The mask of each frame of one sample.

    With a mesh it is the method's `outline`, or else its own `template`, or else an outline drawn by chance,
    and always less what covers the face. Without a mesh it is the template, or else the usual one.
    """

    def __init__(
        self,
        track: Track,
        rng: np.random.Generator,
        template: Mask | None = None,
        outline: Callable[[Array], Mask] | None = None,
    ) -> None:
        self._track = track
        self._template = face_mask() if template is None else template
        self._outline = outline
        if track.mesh is not None and outline is None and self._template is face_mask():
            self._outline = Outline.drawn(rng)
        self.kind = "template" if track.mesh is None else "mesh"

    def place(self, frame: int, crop: Crop, frame_shape: tuple[int, ...]) -> tuple[Array, Mask, Region]:
        """The matrix from the frame to the crop, the mask in the crop, and its region of the frame."""
        mesh = self._track.mesh
        matrix = crop.matrix(self._track.landmarks[frame])
        if mesh is None or self._outline is None:
            mask = fit_mask(self._template, crop, transform(self._track.landmarks[frame], matrix))
        if mesh is not None:
            to_template = similarity(self._track.landmarks[frame], ARCFACE)
            to_crop = composed(matrix, cv2.invertAffineTransform(to_template))
            on_grid = uncovered(mesh, frame)
            if self._outline is not None:
                on_grid = cv2.multiply(on_grid, self._outline(mesh_points(mesh, frame)), scale=1 / 255)
                mask = edge_fade(crop.size)
            mask = cv2.multiply(mask, from_grid(on_grid, to_crop, crop.size), scale=1 / 255)
        return matrix, mask, Region.of(mask, matrix, frame_shape)


def _eased(ramp: Array) -> Array:
    ramp = np.clip(ramp, 0, 1)
    return ramp * ramp * (3 - 2 * ramp)
