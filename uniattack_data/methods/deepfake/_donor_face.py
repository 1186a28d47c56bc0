"""The donor's face for a swap by the mesh: its best frame, unfolded, without hair, hands or glasses."""

from dataclasses import dataclass

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image, MeshTrack, Track
from uniattack_data.faces.align import ARCFACE, Crop
from uniattack_data.faces.atlas import Atlas
from uniattack_data.faces.glasses import GlassesFinder
from uniattack_data.faces.mesh import (
    BELOW_HAIR,
    BROWS,
    MOUTH,
    eye_opening,
    facing_front,
    head_axes,
    mouth_opening,
    turn_of,
)
from uniattack_data.faces.outline import GRID, covered_share, mesh_in, mesh_points, uncovered
from uniattack_data.methods.base import OPENING_FRAMES, Footage

SHAPE_FRAMES = 64
# From the brows past the eyes' corners to the mouth. Outside it, and above the beard, dark strands are hair.
MIDDLE = np.array([70, 63, 105, 66, 107, 336, 296, 334, 293, 300, 353, 346, 425, 436, 216, 205, 117, 124])
BEARD_LINE, HAIR_BELOW = 0.66, 0.86
PARTED = 0.03  # see mouth_opening
FAR_SIDE = 0.3  # the sine of the turn past which the far half of the face is taken from the near half


@dataclass(frozen=True)
class DonorFace:
    atlas: Atlas
    texture: Image
    shape: Array  # see usual_shape
    frame: int
    glasses: bool

    @classmethod
    def of(cls, donor: Footage, crop: Crop, candidates: int) -> DonorFace:
        mesh = donor.track.mesh
        assert mesh is not None
        frame = min(
            spaced(donor.track.usable[:OPENING_FRAMES], candidates), key=lambda n: _unfitness(mesh, n)
        )
        atlas = Atlas(mesh.layout, mesh.triangles, max(160, crop.size))
        (picture,) = next(donor.stream(crop, [frame])).crops
        points = mesh_in(mesh, frame, crop.matrix(ARCFACE))
        texture = atlas.unfold(picture, points, cv2.INTER_CUBIC)
        seen = atlas.unfold(uncovered(mesh, frame), mesh_in(mesh, frame, GRID.matrix(ARCFACE))) / np.float32(
            255
        )
        turn = head_axes(points)[0, 2]
        if abs(turn) > FAR_SIDE:
            seen *= np.clip(1.3 - np.sign(turn) * np.linspace(-8, 8, atlas.size, dtype=np.float32), 0, 1)
        if mouth_opening(points) > PARTED:  # teeth at the edge of the lips would stay on a closed mouth
            texture = cv2.inpaint(texture, atlas.zone([MOUTH], 0.007).astype(np.uint8), 2, cv2.INPAINT_TELEA)
        finder = GlassesFinder(atlas)
        if glasses := finder.worn(texture):
            texture = finder.removed(texture)
        seen *= 1 - _loose_hair(texture, atlas)
        return cls(atlas, _completed(texture, seen, atlas), usual_shape(donor.track), frame, glasses)


def usual_shape(track: Track) -> Array:
    """The median mesh of a video, facing front and of unit size."""
    assert track.mesh is not None
    frames = spaced(track.usable if len(track.usable) else track.tracked, SHAPE_FRAMES)
    return np.median([facing_front(mesh_points(track.mesh, frame))[0] for frame in frames], axis=0)


def spaced(frames: Array, most: int) -> list[int]:
    return np.unique(frames[np.linspace(0, len(frames) - 1, most).astype(int)]).tolist()


def _unfitness(mesh: MeshTrack, frame: int) -> float:
    """Least for a face that looks ahead, uncovered, with open eyes and a mouth at rest."""
    points = mesh_points(mesh, frame)
    covered = covered_share(mesh, frame)
    return turn_of(points) / 20 + 50 * covered + 8 * mouth_opening(points) - 5 * min(eye_opening(points), 0.3)


def _loose_hair(texture: Image, atlas: Atlas) -> Array:
    """From 0 to 1: whatever is darker than skin on the forehead, temples and sides, however thin."""
    grey = cv2.cvtColor(texture, cv2.COLOR_RGB2GRAY).astype(np.float32) + 8
    middle = atlas.zone([MIDDLE, *BROWS], 0.012)
    middle[round(BEARD_LINE * atlas.size) :] = True
    inner = atlas.zone([MIDDLE], 0.02)
    (skin,) = smoothed(grey[None], (inner & (grey >= 0.9 * np.median(grey[inner]))).astype(np.float32), 0.12)
    dark = np.clip((HAIR_BELOW - grey / skin) / 0.08, 0, 1) * ~middle
    return np.minimum(1, 2.5 * cv2.GaussianBlur(dark, (0, 0), 0.008 * atlas.size))


def _completed(texture: Image, seen: Array, atlas: Atlas) -> Image:
    """Fill what was hidden from the other half of the face, and failing that with the skin around it."""
    planes = np.array(cv2.split(texture), np.float32)
    plain = smoothed(planes, seen * atlas.zone([BELOW_HAIR]), 0.05)
    mirrored = plain * ((planes + 1) / (plain + 1))[..., ::-1]
    behind = plain + seen[:, ::-1] * (mirrored - plain)
    return cv2.merge(list(np.clip(np.rint(behind + seen * (planes - behind)), 0, 255).astype(np.uint8)))


def smoothed(planes: Array, weight: Array, reach: Array | float) -> Array:
    """A weighted mean around each pixel, worked out coarsely. Its sigmas are `reach` times the sides."""
    side = 56
    prior = 0.01
    across, down = np.broadcast_to(reach * side, 2)
    share = cv2.resize(weight, (side, side))
    total = share.sum() + 1e-6

    def around(plane: Array) -> Array:
        return cv2.GaussianBlur(plane, (0, 0), across, sigmaY=down) + prior * plane.sum() / total

    near = around(share) + 1e-6
    means = (around(cv2.resize(plane, (side, side)) * share) / near for plane in planes)
    return np.array([cv2.resize(mean, weight.shape[::-1]) for mean in means])
