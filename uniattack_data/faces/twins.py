"""Comparing a fake with the live video that it may have been made from: its twin."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image

SCENE_SIDE = 16
PATCH_SIDE = 48  # so coarse that most of a codec's noise averages out
PATCH_OVER_BOX = 2.0
FACE, NEAR_FACE = np.s_[15:35, 15:33], np.s_[9:41, 9:39]  # of a patch
BLURS = (0.7, 1.2, 1.8, 2.5)  # in a patch's pixels: a copy may have been blurred all over
EDGE = 3  # of a patch's pixels, along the edge of the frame, which scaling spoils
FEWEST_AROUND = 100  # pixels of a patch; a tighter crop cannot show which video it is from
WORST = 95  # the percentile of the change: a fake may alter only the mouth
UNRELATED = 255.0


class Difference(NamedTuple):
    """Between one frame of a fake and the nearest frame of a live video, in grey levels."""

    face: float
    surroundings: float


def scene_of(image: Image) -> Array:
    """A thumbnail of a whole frame, by which copies and fakes of it are found."""
    small = cv2.resize(image, (SCENE_SIDE, SCENE_SIDE), interpolation=cv2.INTER_AREA)
    return small.astype(np.float32).ravel()


def differences(fake: Mapping[int, Image], boxes: Array, live: Iterable[Image]) -> list[Difference]:
    """Compare some frames of a fake with every frame of a live video, which may be longer or of another size.

    Args:
        fake: The frames, by their number.
        boxes: The face in each frame of the fake.
        live: The frames of the live video.
    """
    windows = [_window(boxes[index], image) for index, image in fake.items()]
    patches = list(map(_patch, fake.values(), windows, strict=True))
    nearest = [(np.inf, patch) for patch in patches]
    for image in live:
        for place, (window, patch) in enumerate(zip(windows, patches, strict=True)):
            other = _patch(image, window)
            if (distance := cv2.norm(patch, other, cv2.NORM_L1)) < nearest[place][0]:
                nearest[place] = distance, other
    return list(map(_difference, patches, (other for _, other in nearest), windows, strict=True))


def _window(box: Array, image: Image) -> Array:
    """The face and its surroundings, in shares of the frame."""
    centre = (box[:2] + box[2:]) / 2
    half = (box[2:] - box[:2]) * PATCH_OVER_BOX / 2
    return np.r_[centre - half, centre + half] / np.tile(image.shape[1::-1], 2)


def _patch(image: Image, window: Array) -> Array:
    left, top, right, bottom = window * np.tile(image.shape[1::-1], 2)
    fine = 4 * PATCH_SIDE
    across = (right - left) / fine
    down = (bottom - top) / fine
    matrix = np.array([[across, 0, left + (across - 1) / 2], [0, down, top + (down - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(image, matrix, (fine, fine), flags=flags, borderMode=cv2.BORDER_REFLECT)
    small = cv2.resize(view, (PATCH_SIDE, PATCH_SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    return cv2.GaussianBlur(small, (0, 0), 0.8)


def _difference(patch: Array, other: Array, window: Array) -> Difference:
    places = np.linspace(window[:2], window[2:], PATCH_SIDE)
    margin = EDGE * (window[2:] - window[:2]) / PATCH_SIDE
    columns, rows = ((places > margin) & (places < 1 - margin)).T
    around = np.outer(rows, columns)
    around[NEAR_FACE] = False
    if around.sum() < FEWEST_AROUND:
        return Difference(UNRELATED, UNRELATED)
    versions = [other, *(cv2.GaussianBlur(other, (0, 0), blur) for blur in BLURS)]
    changes = (np.abs(patch - shown).mean(axis=2) for one in versions for shown in (one, _graded(one, patch)))
    change = min(changes, key=lambda change: float(change[around].mean()))
    return Difference(*(round(float(np.percentile(change[part], WORST)), 2) for part in (FACE, around)))


def _graded(other: Array, patch: Array) -> Array:
    """`other` in the colours of `patch`. What another colour matrix does to a frame is no forgery."""
    colours = np.dstack([other, np.ones(other.shape[:2], np.float32)]).reshape(-1, 4)
    return (colours @ np.linalg.lstsq(colours, patch.reshape(-1, 3), rcond=None)[0]).reshape(patch.shape)
