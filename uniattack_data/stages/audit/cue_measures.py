"""Single numbers for how sharp, how noisy and how restless a face crop is."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image
from uniattack_data.media.noise import noise_level, noise_residue

SHARPNESS, NOISE, MOTION = "sharpness_cue", "noise_cue", "motion_cue"
FINE, COARSE = 1.5, 5  # in pixels: the two blurs between which detail is compared
INNER_FACE, OUTER_FACE = 0.7, 1.1  # of the face's box: what surely is face, and what surely holds all of it
LEAST_SURROUNDINGS = 0.03
ALIGNED_SIDE = 48
FLOOR = 0.01  # grey levels, so that a flat picture has a ratio


class Measure(NamedTuple):
    check: str
    lower: str  # what a method has if its values are lower than live ones
    higher: str


FACE_SHARPNESS = Measure(SHARPNESS, "a softer face", "a sharper face")
RELATIVE_SHARPNESS = Measure(
    SHARPNESS, "a face softer than its surroundings", "a face sharper than its surroundings"
)
FACE_NOISE = Measure(NOISE, "less noise in the face", "more noise in the face")
OUTER_NOISE = Measure(NOISE, "less noise around the face", "more noise around the face")
EXPRESSION = Measure(
    MOTION, "a face that changes less over the clip", "a face that changes more over the clip"
)
FACE_MOTION = Measure(
    MOTION, "a stiller face from frame to frame", "a more restless face from frame to frame"
)
OUTER_MOTION = Measure(MOTION, "stiller surroundings", "more restless surroundings")


def of_picture(crop: Image, margin: float) -> dict[Measure, float]:
    """Sharpness and noise. `margin` is how far the crop reaches past the face's box."""
    grey = _grey(crop)
    face, around = _regions(crop, margin)
    blurred = cv2.GaussianBlur(grey, (0, 0), FINE)
    fine, coarse = np.abs(grey - blurred), np.abs(blurred - cv2.GaussianBlur(grey, (0, 0), COARSE))
    residue = noise_residue(grey)

    def sharpness(region: Array) -> float:
        return float((fine[region].mean() + FLOOR) / (coarse[region].mean() + FLOOR))

    found = {FACE_SHARPNESS: sharpness(face), FACE_NOISE: noise_level(residue[face])}
    if around is not None:
        found[RELATIVE_SHARPNESS] = sharpness(face) / sharpness(around)
        found[OUTER_NOISE] = noise_level(residue[around])
    return found


def of_neighbours(one: Image, following: Image, margin: float) -> dict[Measure, float]:
    """Motion between two frames in a row, which were cut at one place."""
    change = np.abs(_grey(one) - _grey(following))
    face, around = _regions(one, margin)
    found = {FACE_MOTION: float(change[face].mean())}
    return found if around is None else found | {OUTER_MOTION: float(change[around].mean())}


def of_clip(crops: list[Image], margin: float) -> dict[Measure, float]:
    """The most that the face changes from the first crop, once shifts, turns and exposure are taken out."""
    first, *later = (
        cv2.resize(_grey(crop), (ALIGNED_SIDE,) * 2, interpolation=cv2.INTER_AREA) for crop in crops
    )
    window = cv2.boundingRect(_regions(first, margin)[0].astype(np.uint8))
    return {EXPRESSION: round(1 - min(_aligned_correlation(first, other, window) for other in later), 6)}


def _aligned_correlation(one: Array, other: Array, window: Sequence[int]) -> float:
    """Of a window of one picture with where it fits best in the other."""
    left, top, width, height = window
    face = one[top : top + height, left : left + width]
    unmoved = np.array([(1, 0, left), (0, 1, top)], np.float32)
    steps = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-5
    try:
        return cv2.findTransformECC(
            face, other, unmoved, cv2.MOTION_AFFINE, steps, np.ones(other.shape, np.uint8), 1
        )[0]
    except cv2.error:  # they have too little in common to be aligned
        return 0.0


def _grey(crop: Image) -> Array:
    return cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _regions(crop: Array, margin: float) -> tuple[Array, Array | None]:
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) * (1 + 2 * margin) for side in crop.shape[:2])
    radius = np.hypot(x / 0.8, y[:, None])  # a face is narrower than it is high
    around = radius > OUTER_FACE
    return radius < INNER_FACE, around if around.mean() >= LEAST_SURROUNDINGS else None
