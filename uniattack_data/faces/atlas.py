"""The face unfolded flat, where every face has its features in the same place, and warps by the mesh."""

from collections.abc import Iterable
from functools import cached_property

import cv2
import numpy as np

from uniattack_data.core.records import Array, Mask

SUBPIXEL_BITS = 4
LARGEST_MAP = 192  # a warp is worked out at this size at most, and enlarged


class Atlas:
    """`layout` gives each point of the mesh its place in a unit square."""

    def __init__(self, layout: Array, triangles: Array, size: int) -> None:
        self.size = size
        self.triangles = triangles.astype(int)
        self.points = layout * size - 0.5

    @cached_property
    def _weights(self) -> tuple[Array, Array]:
        """The three points around each pixel, and their shares, as three planes each."""
        owners = triangle_at(self.points, self.triangles, self.size)
        inverses = np.linalg.pinv(_homogeneous(self.points)[self.triangles])
        across, down, level = (inverses[:, row].T.take(owners, axis=1) for row in range(3))
        steps = np.arange(self.size)
        shares = across * steps + down * steps[:, None] + level
        return self.triangles.T.take(owners, axis=1), shares.astype(np.complex64)

    def unfold(self, image: Array, points: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
        corners, shares = self._weights
        # As complex numbers, x and y move in one step. NumPy is slow along an axis of two.
        places = ((points[:, :2] @ (1, 1j)).astype(np.complex64).take(corners) * shares).sum(axis=0)
        return pulled(image, places[..., None].view(np.float32), interpolation)

    def zone(self, outlines: Iterable[Array], grow: float = 0.0) -> Array:
        """The pixels inside these outlines, grown (or shrunk) by a share of the atlas's side."""
        inside = filled([self.points[outline] for outline in outlines], self.size) > 127
        return grown(inside, grow * self.size)


def filled(polygons: Iterable[Array], size: int) -> Mask:
    mask = np.zeros((size, size), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [_fixed(polygon)], (255,), cv2.LINE_AA, SUBPIXEL_BITS)
    return mask


def distance_to(pixels: Array) -> Array:
    return cv2.distanceTransform((~pixels).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)


def grown(pixels: Array, by: float) -> Array:
    return distance_to(pixels) <= by if by >= 0 else distance_to(~pixels) > -by


def triangle_at(points: Array, triangles: Array, size: int) -> Array:
    """Each pixel's triangle: the foremost, if the points have depth. Off the mesh it is the closest."""
    corners = points[triangles]
    order = np.argsort(-corners[..., 2].sum(axis=1)) if points.shape[1] > 2 else np.arange(len(triangles))
    owners = np.full((size, size), -1, np.int32)
    for index, triangle in zip(order.tolist(), _fixed(corners[order, :, :2]), strict=True):
        cv2.fillConvexPoly(owners, triangle, (index,), cv2.LINE_8, SUBPIXEL_BITS)
    if owners.max() < 0:
        return owners + 1
    _, nearest = cv2.distanceTransformWithLabels(
        (owners < 0).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return owners[owners >= 0][nearest.astype(int) - 1]


def mesh_map(points: Array, values: Array, triangles: Array, size: int) -> Array:
    """Values at the points of a mesh in a square picture, interpolated to each of its pixels."""
    coarse = min(size, LARGEST_MAP)
    points = (points + 0.5) * (coarse / size) - 0.5
    corners = points[triangles, :2]
    known = values[triangles]
    centres = corners.mean(axis=1, keepdims=True)
    means = known.mean(axis=1, keepdims=True)
    offsets = (corners - centres).transpose(0, 2, 1)
    # The small ridge keeps a triangle that is seen edge-on from throwing its pixels far away.
    slopes = np.linalg.solve(
        offsets @ offsets.transpose(0, 2, 1) + 0.02 * np.eye(2), offsets @ (known - means)
    )
    planes = np.concatenate([slopes, means - centres @ slopes], axis=1).astype(np.float32)
    owners = triangle_at(points, triangles, coarse)
    steps = np.arange(coarse, dtype=np.float32)
    across, down, level = (planes[:, row].T.take(owners, axis=1) for row in range(3))
    return cv2.resize(cv2.merge(list(across * steps + down * steps[:, None] + level)), (size, size))


def pulled(image: Array, places: Array | tuple[Array, Array], interpolation: int = cv2.INTER_LINEAR) -> Array:
    """The picture's pixels at these places. As a plane of x and one of y, they are read faster."""
    x, y = places if isinstance(places, tuple) else cv2.split(places)
    return cv2.remap(image, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _fixed(points: Array) -> Array:
    return np.rint(points * (1 << SUBPIXEL_BITS)).astype(np.int32)


def _homogeneous(points: Array) -> Array:
    return np.concatenate([points, np.ones((*points.shape[:-1], 1))], axis=-1)
