"""landmark-swap by the mesh: the donor's skin and proportions, moved by the subject's expression."""

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image
from uniattack_data.faces.align import ARCFACE, Crop
from uniattack_data.faces.atlas import filled, mesh_map, pulled
from uniattack_data.faces.glasses import GlassesFinder
from uniattack_data.faces.median import median_within
from uniattack_data.faces.mesh import (
    BELOW_HAIR,
    BROWS,
    EYES,
    LIPS,
    MOUTH,
    OVAL,
    UPPER_LIP,
    eye_opening,
    facing_front,
    head_axes,
    mouth_opening,
)
from uniattack_data.faces.outline import covered_share, from_grid, mesh_in, uncovered
from uniattack_data.methods.base import Faces, Footage
from uniattack_data.methods.deepfake._creases import SIZE, Creases
from uniattack_data.methods.deepfake._donor_face import DonorFace, smoothed, usual_shape

# These keep the donor's places while the outline is held: corners of the eyes and mouth, brows and nose.
UPPER_ANCHORS = np.array([33, 133, 362, 263, 70, 105, 107, 336, 334, 300, 6, 4])
ANCHORS = np.r_[UPPER_ANCHORS, 2, 129, 358, 61, 291]
OUTLINE_REACH = 0.3  # in head sizes
MOUTH_REACH, LID_REACH = 0.11, 0.06  # in sides of the atlas
MOST_WIDENING, OPENING_SCALE, WIDTH_SCALE = 0.07, 0.08, 0.25
LARGEST_SHIFT = 0.1  # in head sizes
DOUBTFUL_COVER = 0.15  # of the grid: the mesh of a face that is always this covered is a guess
EXAGGERATION = 1.3  # the mesh model draws every face towards an average one
LIGHT_REACH = 0.11  # of the crop: broader shading is the subject's, and finer is the donor's
CONTRAST_RANGE = (0.65, 1.25)
SKIN_TOLERANCE = 0.4  # in log brightness from the median, past which a pixel is hair or shadow
DONOR_COLOUR = 0.6  # the donor's share in how colour varies over the face
OPEN_EYE = 0.2  # see eye_opening
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
MARGIN = 0.02  # of the crop, around the mesh: no mask reaches further
BOUND_STEPS = 32
MAP_SIZE, LIGHT_SIZE = 128, 96  # the warp and the light are worked out on grids this fine, and enlarged


class MeshSwap:
    def __init__(self, footage: Footage, donor: DonorFace, crop: Crop, inertia: float) -> None:
        owner = footage.track
        assert owner.mesh is not None
        self._creases = Creases(footage, crop)
        self._mesh = owner.mesh
        self._donor = donor
        self._crop = crop
        self._inertia = inertia
        self._to_crop = crop.matrix(ARCFACE)
        self._unit = crop.size / crop.spec.side
        covered = np.median([covered_share(owner.mesh, frame) for frame in owner.tracked])
        self._shift = max(0, 1 - covered / DOUBTFUL_COVER) * _reshaping(
            usual_shape(owner), donor.shape, owner.mesh.layout
        )
        atlas = donor.atlas
        skin = atlas.zone([BELOW_HAIR], -0.02) & ~atlas.zone([*EYES, *BROWS, LIPS], 0.015)
        self._layers = np.dstack([donor.texture, skin * np.uint8(255)])
        self._finder = GlassesFinder(atlas)
        self._glasses: bool | None = None
        self._gains: Array | None = None

    def __call__(self, faces: Faces) -> list[Image]:
        return [self._swap(*pair) for pair in zip(faces.crops, faces.frames, strict=True)]

    def _swap(self, owner: Image, frame: int) -> Image:
        """Only the rectangle around the mesh is worked on, a colour at a time, which NumPy does quickest."""
        atlas = self._donor.atlas
        points = mesh_in(self._mesh, frame, self._to_crop)
        if self._glasses is None:
            self._glasses = self._finder.worn(atlas.unfold(owner, points))
        shift = self._shift @ head_axes(points) * facing_front(points)[1]
        moved = points + shift
        start, stop = _bounds(np.r_[points, moved], self._crop.size)
        window = np.s_[start[1] : stop[1], start[0] : stop[0]]
        moved[:, :2] -= start
        x, y, *shifts, creases = self._warp(moved, shift, self._creases(owner, points), stop - start)
        visible = from_grid(uncovered(self._mesh, frame), self._to_crop, len(owner))[window] / np.float32(255)
        # Near a cover nothing is moved, or a piece of it would be drawn onto the face.
        columns = np.arange(start[0], stop[0], dtype=np.float32) - shifts[0] * visible
        rows = np.arange(start[1], stop[1], dtype=np.float32)[:, None] - shifts[1] * visible
        reshaped = cv2.split(pulled(owner, (columns, rows), cv2.INTER_CUBIC))
        # Read linearly, even from an enlarged texture, swaps are soft enough to be told by that.
        *texture, skin = cv2.split(pulled(self._layers, (x, y), cv2.INTER_CUBIC))
        own = np.array(reshaped, np.float32)
        face = self._relit(np.array(texture) * creases, own, skin * visible / 255)
        kept = self._openings(moved, visible.shape)
        if self._glasses:
            rims = self._finder.frames(atlas.unfold(cv2.cvtColor(owner, cv2.COLOR_RGB2GRAY), points))
            kept = np.maximum(kept, pulled(rims, (x, y)))
        swapped = owner.copy()
        planes = [cv2.add(a * kept, b * (1 - kept), dtype=cv2.CV_8U) for a, b in zip(own, face, strict=True)]
        swapped[window] = cv2.merge(planes)
        return swapped

    def _warp(self, moved: Array, shift: Array, creases: Array, extent: Array) -> list[Array]:
        """Planes of the rectangle: x and y in the atlas, the move across and down, and the creases."""
        atlas = self._donor.atlas
        on_grid = (moved + 0.5) * np.r_[MAP_SIZE / extent, 1] - 0.5
        coarse = mesh_map(on_grid, np.c_[atlas.points, shift[:, :2]], atlas.triangles, MAP_SIZE)
        creases = pulled(creases, (coarse[..., :2] + 0.5) * (SIZE / atlas.size) - 0.5)
        return [cv2.resize(plane, extent.tolist()) for plane in (*cv2.split(coarse), creases)]

    def _openings(self, points: Array, shape: tuple[int, ...]) -> Array:
        """Where the subject shows through: between the lips, between the lids, and on closing lids."""
        closing = max(0.0, 1 - eye_opening(points) / OPEN_EYE)
        eyes = [points[eye, :2] for eye in EYES]
        lids = [eye - (0, 5 * closing * self._unit) * (np.arange(len(eye)) > 8)[:, None] for eye in eyes]
        openings = filled([points[MOUTH, :2], *eyes, *lids], max(shape))[: shape[0], : shape[1]]
        return np.minimum(1, cv2.GaussianBlur(openings * np.float32(1.6 / 255), (0, 0), 0.7 * self._unit))

    def _relit(self, donor: Array, owner: Array, skin: Array) -> Array:
        """The donor's detail under the subject's light, and with no more colour than the subject has."""
        extent = skin.shape[::-1]
        skin = _thinned(skin)
        if skin.max() < 0.5:
            return owner
        sampled = skin >= skin.max() / 2
        theirs, own = _Look(donor, sampled), _Look(owner, sampled)
        skin = skin * theirs.skin_likeness * own.skin_likeness
        layers = np.r_[theirs.coarse, own.coarse]
        reach = LIGHT_REACH * self._crop.size / np.array(extent)
        broad = smoothed(layers, skin, reach)
        their_detail, own_detail = np.split((layers - broad)[:, sampled], 2)
        contrast = own_detail[0].std() / (their_detail[0].std() + 1e-6)
        richness = own_detail[1:].std() / (their_detail[1:].std() + 1e-6)
        gains = np.array([np.clip(contrast, *CONTRAST_RANGE), min(richness, 1)], np.float32)
        self._gains = gains if self._gains is None else gains + self._inertia * (self._gains - gains)
        contrast, richness = self._gains
        their_broad, own_broad = np.split(broad, 2)
        lighting = cv2.resize(own_broad[0] - contrast * their_broad[0], extent)
        light = cv2.exp(lighting + contrast * theirs.light)
        tints = 1 + DONOR_COLOUR * (own_broad[1:] - richness * their_broad[1:])
        colour = (1 - DONOR_COLOUR) * own.colour + DONOR_COLOUR * richness * theirs.colour
        for plane, tint in zip(colour, tints, strict=True):
            plane += cv2.resize(tint, extent)
        return light * colour - own.black


class _Look:
    """A face's three planes as log brightness, and as colour with the brightness taken out."""

    def __init__(self, planes: Array, sampled: Array) -> None:
        grey = np.tensordot(LUMA, planes, 1)
        level = median_within(_thinned(grey), sampled)
        self.black = 0.1 * level + 1
        lifted = grey + self.black
        self.light = cv2.log(lifted)
        self.colour = (planes - grey) / lifted
        self.coarse = np.array([_thinned(plane) for plane in (self.light, *self.colour)])
        strangeness = (self.coarse[0] - np.log(level + self.black)) / SKIN_TOLERANCE
        self.skin_likeness = np.exp(-0.5 * np.square(strangeness))


def _thinned(plane: Array) -> Array:
    """Pixels are picked, since averaging them would lower the contrast that is measured."""
    return cv2.resize(plane, (LIGHT_SIZE, LIGHT_SIZE), interpolation=cv2.INTER_NEAREST_EXACT)


def _bounds(points: Array, size: int) -> tuple[Array, Array]:
    """The corners of a rectangle around points. They move in steps, so that its grids mostly stand still."""
    step = size / BOUND_STEPS
    low = np.floor((points[:, :2].min(axis=0) - MARGIN * size) / step) * step
    high = np.ceil((points[:, :2].max(axis=0) + MARGIN * size) / step) * step
    start = np.clip(low, 0, size - 1).astype(int)
    return start, np.clip(high, start + 1, size).astype(int)


def _reshaping(owner: Array, donor: Array, layout: Array) -> Array:
    """Each point's shift towards the donor's proportions. The outline and the openings stay the subject's."""
    shift = EXAGGERATION * (donor - owner) * (1, 1, 0)
    shift -= shift[UPPER_ANCHORS].mean(axis=0)
    # A smile that lasts the whole video would pass for a proportion. The less alike the two mouths are,
    # the less the lower face is moved, and the mouth itself keeps the subject's shape.
    widening = np.ptp(donor[MOUTH, 0]) / np.ptp(owner[MOUTH, 0]) - 1
    unlike = np.hypot((mouth_opening(donor) - mouth_opening(owner)) / OPENING_SCALE, widening / WIDTH_SCALE)
    shift *= 1 - (1 - np.exp(-(unlike**2))) * np.clip((layout[:, 1:] - 0.42) / 0.12, 0, 1)
    held = np.r_[-shift[OVAL], np.zeros((len(ANCHORS), 3))]
    shift += _spread(owner, np.r_[OVAL, ANCHORS], held, OUTLINE_REACH)
    shift /= np.hypot(1, np.linalg.norm(shift, axis=1, keepdims=True) / LARGEST_SHIFT)
    across = (owner[MOUTH] - owner[UPPER_LIP]) * (np.clip(widening, -MOST_WIDENING, MOST_WIDENING), 0, 0)
    shift += _pulled_along(layout, MOUTH, shift[UPPER_LIP] + across - shift[MOUTH], MOUTH_REACH)
    # Lids that face each other move as one, so that an eye still closes.
    lids, facing = np.concatenate(EYES), np.concatenate([np.roll(eye[::-1], 1) for eye in EYES])
    return shift + _pulled_along(layout, lids, (shift[facing] - shift[lids]) / 2, LID_REACH)


def _pulled_along(layout: Array, rim: Array, pulls: Array, reach: float) -> Array:
    """Pulls on the rim of an opening, which fade over the skin on their own side of it."""
    distances = np.linalg.norm(layout[:, None] - layout[rim], axis=-1)
    shares = 1 / (distances**4 + 1e-12)
    fading = np.exp(-0.5 * np.square(distances.min(axis=1, keepdims=True) / reach))
    return fading * (shares @ pulls) / shares.sum(axis=1, keepdims=True)


def _spread(shape: Array, known: Array, values: Array, reach: float) -> Array:
    """Values at a few points, carried smoothly to their neighbours."""
    nearness = np.exp(-np.square(shape[:, None, :2] - shape[known, :2]).sum(axis=-1) / (2 * reach**2))
    return nearness @ np.linalg.solve(nearness[known] + 0.01 * np.eye(len(known)), values)
