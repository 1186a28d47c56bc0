"""Finding what lies in front of a face from the pictures alone: by its colour, and by what comes and goes.

All of it works on faces unfolded into the atlas, and on logarithms, so that exposure does not matter.
"""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from uniattack_data.core.records import Array
from uniattack_data.faces.atlas import Atlas, grown
from uniattack_data.faces.median import median, median_within
from uniattack_data.faces.mesh import BELOW_HAIR, BROWS, EYES, LIPS, MOUTH, NOSTRILS, OVAL

ATLAS_SIZE = 96
BLACK_LEVEL = 0.12  # of the skin's brightness: added before the logarithm, since the darkest pixels are noise
NOISE_LEVEL = 10  # grey levels, added likewise: in dark footage, compression invents colours
# How far from the skin's own colour a pixel may lie, in natural logarithms.
DARKER, LIGHTER, OTHER_HUE, PALER, REDDER = 0.7, 0.65, 0.15, 0.75, 0.3
LOPSIDED, LEAST_EDGE = 1.8, 0.018
ALIKE = 0.2
HARD_EDGE = 0.3  # the step at a thing's edge, which shade and shine do not have
# How far from its usual look a place may stray.
CHANGED_LIGHT, CHANGED_HUE, FAINT = 0.2, 0.07, 0.45
FEWEST_FRAMES, REFERENCE_FRAMES = 8, 32
SMALLEST_THING = 0.012  # of the face
GAP = 4  # pixels: pieces this near are one thing


class CoverFinder:
    def __init__(self, layout: Array, triangles: Array) -> None:
        self.atlas = atlas = Atlas(layout, triangles, ATLAS_SIZE)
        self._face = atlas.zone([OVAL], -0.02)
        self._inner = atlas.zone([BELOW_HAIR], -0.05)
        self._lips, self._eyes = atlas.zone([LIPS], 0.015), atlas.zone(EYES, 0.035)
        # Eyes, brows, nostrils and teeth may be any shade, and so say nothing by their own colour.
        self._features = self._eyes | atlas.zone([*BROWS, NOSTRILS], 0.025) | atlas.zone([MOUTH], 0.015)
        self._restless = self._eyes | atlas.zone([LIPS], 0.025)
        self._skin = self._inner & ~self._features & ~self._lips
        # Beards and surgical masks take the lower half, so the upper says what skin looks like.
        self._upper_skin = self._skin & (np.arange(ATLAS_SIZE) < 0.58 * ATLAS_SIZE)[:, None]
        self._central = (
            self._skin & atlas.zone([OVAL], -0.08) & (np.abs(np.linspace(-1, 1, ATLAS_SIZE)) < 0.58)
        )
        self._smallest = SMALLEST_THING * self._face.sum()

    def __call__(self, faces: Sequence[Array], known: Sequence[Array]) -> list[Array]:
        """For the unfolded faces of a stretch of video, what covers each, besides what is `known` to."""
        colours = [self._colours(face, hidden) for face, hidden in zip(faces, known, strict=True)]
        foreign = [self._foreign(colour, hidden) for colour, hidden in zip(colours, known, strict=True)]
        foreign = [
            a | self._lopsided(colour, a | b) for colour, a, b in zip(colours, foreign, known, strict=True)
        ]
        if len(faces) < FEWEST_FRAMES:
            return [self._whole(found) for found in foreign]
        hidden = [grown(a | b, 2) for a, b in zip(foreign, known, strict=True)]
        usual = _Usual(colours, hidden)
        return [
            self._whole(found | self._changed(usual.strangeness(colour, self._skin & ~either), found | hands))
            for colour, found, hands, either in zip(colours, foreign, known, hidden, strict=True)
        ]

    def _colours(self, face: Array, hidden: Array) -> Array:
        """Lightness, red over blue, and green over both."""
        face = face.astype(np.float32)
        level = median(face[_or_all(self._upper_skin, hidden)].ravel()) + 4
        opponents = np.array([(1 / 3, 1 / 3, 1 / 3), (0.5, 0, -0.5), (-0.5, 1, -0.5)], np.float32)
        return cv2.transform(cv2.log(face + np.float32(BLACK_LEVEL * level + NOISE_LEVEL)), opponents)

    def _foreign(self, colours: Array, hidden: Array) -> Array:
        """Patches of a colour that this skin does not have."""
        skin = median_within(colours, _or_all(self._upper_skin, hidden))
        light, warm, green = cv2.split(colours - skin)
        # Shade and shine make skin greyer, but never take it past grey.
        hue = np.maximum.reduce(
            [
                (green - np.maximum(0, -skin[2])) / OTHER_HUE * 1.5,
                (-warm - PALER * np.maximum(0, skin[1])) / OTHER_HUE * 2,
                np.where(self._lips, 0, np.maximum(warm, -green) / REDDER),
            ]
        )
        shade = np.maximum(-light / np.where(self._lips, 1.4 * DARKER, DARKER), light / LIGHTER)
        pale = np.minimum(-warm / (0.6 * max(skin[1], 0.12)), 2)
        oddness = np.maximum.reduce([hue, shade, pale]).astype(np.float32)
        odd = _opened((oddness > 1) & self._face & ~self._features)
        steps = _largest(cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, _disc(1)), hue_weight=2)
        found = np.zeros_like(odd)
        for patch in _patches(odd, self._smallest):
            rim = grown(patch, 1) & ~grown(patch, -1) & self._skin
            if median(hue[patch]) > 1.5 or (rim.any() and np.quantile(steps[rim], 0.6) > HARD_EDGE):
                alike = _largest(np.abs(colours - median_within(colours, patch))) < ALIKE
                found |= patch | _joined(alike & (oddness > 1) & self._face, patch)
        return found

    def _lopsided(self, colours: Array, hidden: Array) -> Array:
        """Patches of edges where the face's other half has none, as a hand of the skin's colour makes."""
        light = np.ascontiguousarray(colours[..., 0])
        edges = cv2.blur(
            np.abs(cv2.GaussianBlur(light, (0, 0), 0.7) - cv2.GaussianBlur(light, (0, 0), 2)), (3, 3)
        )
        other = cv2.dilate(edges[:, ::-1], _disc(2))
        odd = (
            (edges > LOPSIDED * other)
            & (edges > other + LEAST_EDGE)
            & self._central
            & ~grown(hidden, GAP + 1)
        )
        found = np.zeros_like(odd)
        for patch in _patches(grown(odd, GAP - 1), 0):
            if (patch & odd).sum() > 0.7 * self._smallest:
                found |= _hull(patch & odd)
        return found

    def _changed(self, strangeness: Array, seeds: Array) -> Array:
        """Patches that are not usually there, with the fainter changes around them and around the seeds."""
        strangeness = strangeness * (self._face & ~self._restless)
        found = np.zeros_like(seeds)
        strong = _opened(strangeness > 1, 0.5)
        for patch in _patches(_closed(strong, 2), self._smallest):
            found |= patch
        if not (found.any() or seeds.any()):
            return found
        near = grown(found | seeds, 2 * GAP)
        return _joined(_opened(strangeness > FAINT, 0.5) & near, found | seeds)

    def _whole(self, found: Array) -> Array:
        """Close the gaps in a thing, and carry it over the features that it runs into."""
        if not found.any():
            return found
        found = _closed(found, GAP)
        silent = self._features | self._lips
        around, told = (
            cv2.GaussianBlur((part & ~silent).astype(np.float32), (0, 0), 3) for part in (found, self._face)
        )
        return found | (silent & (around > 0.4 * told))


class _Usual:
    """The range of colours that each place has over a stretch of video, where nothing is known to hide it."""

    def __init__(self, colours: Sequence[Array], hidden: Sequence[Array]) -> None:
        chosen = np.unique(np.linspace(0, len(colours) - 1, REFERENCE_FRAMES).astype(int))
        stack = np.stack([np.where(hidden[i][..., None], np.inf, colours[i]) for i in chosen])
        seen = np.isfinite(stack).sum(axis=0, keepdims=True)
        self._known = seen[0, ..., 0] >= FEWEST_FRAMES // 2
        middle = np.take_along_axis(np.sort(stack, axis=0), np.maximum(seen - 1, 0) // 2, axis=0)[0]
        self._middle = np.where(np.isfinite(middle), middle, colours[0]).astype(np.float32)
        # The mesh slips by a pixel or so.
        self._low = cv2.erode(self._middle, _disc(1.5))
        self._high = cv2.dilate(self._middle, _disc(1.5))

    def strangeness(self, colours: Array, skin: Array) -> Array:
        """Above 1 where a pixel is outside the range, once the frame's own light is allowed for."""
        skin = skin & self._known
        if skin.any():
            colours = colours - median_within(colours - self._middle, skin)
        outside = np.maximum(colours - self._high, self._low - colours)
        light, warm, green = cv2.split(outside.astype(np.float32))
        return np.maximum(light / CHANGED_LIGHT, np.maximum(warm, green) / CHANGED_HUE) * self._known


def _or_all(zone: Array, hidden: Array) -> Array:
    seen = zone & ~hidden
    return seen if seen.any() else zone


def _largest(colours: Array, hue_weight: float = 1) -> Array:
    light, warm, green = cv2.split(colours)
    return np.maximum(light, hue_weight * np.maximum(warm, green))


@cache
def _disc(radius: float) -> Array:
    reach = np.arange(-int(radius), int(radius) + 1)
    return (np.hypot(reach, reach[:, None]) <= radius).astype(np.uint8)


def _opened(pixels: Array, radius: float = 1) -> Array:
    shape = _disc(radius) if radius >= 1 else np.ones((2, 2), np.uint8)
    return cv2.morphologyEx(pixels.astype(np.uint8), cv2.MORPH_OPEN, shape) > 0


def _closed(pixels: Array, radius: float) -> Array:
    return cv2.morphologyEx(pixels.astype(np.uint8), cv2.MORPH_CLOSE, _disc(radius)) > 0


def _hull(pixels: Array) -> Array:
    corners = cv2.convexHull(np.argwhere(pixels)[:, ::-1].astype(np.int32))
    return cv2.fillConvexPoly(np.zeros(pixels.shape, np.uint8), corners, (1,)) > 0


def _joined(pixels: Array, seeds: Array) -> Array:
    """The seeds, and the pixels that can be reached from them."""
    labels = cv2.connectedComponents((pixels | seeds).astype(np.uint8))[1]
    return np.isin(labels, np.unique(labels[seeds]))


def _patches(pixels: Array, smallest: float) -> list[Array]:
    count, labels, measures, _ = cv2.connectedComponentsWithStats(pixels.astype(np.uint8))
    return [labels == label for label in range(1, count) if measures[label, cv2.CC_STAT_AREA] >= smallest]
