"""What lies behind a sheet or a screen, and what it mirrors."""

import cv2
import numpy as np

from uniattack_data.core.records import Array
from uniattack_data.methods.physical._paint import Rng, Size, any_colour, clouds, log_uniform

SKETCH_SIDE = 192  # enough for a room that is out of focus


def paint_scene(size: Size, holder_x: float | None, rng: Rng, side: int = SKETCH_SIDE) -> Array:
    """Walls, furniture and perhaps a window, as RGB from 0 to 1 in the frame's shape and `side` pixels long.

    `holder_x` is where the person who holds the attack stands, as a share of the width, if they are in view.
    """
    small = _sketch_size(size, side)
    room = np.full((*small[::-1], 3), any_colour(rng, 0.4, 0.45, 1), np.float32)
    lean = rng.normal(0, 6)
    for _ in range(rng.integers(1, 4)):  # other walls, the ceiling, a door
        _block(room, rng.uniform(-0.3, 1.3, 2), rng.uniform(0.5, 1.2, 2), lean + rng.normal(0, 12), rng)
    for _ in range(int(log_uniform(rng, 1, 60))):
        extent = log_uniform(rng, 0.03, 0.35) * np.exp(rng.normal(0, 0.6, 2))
        _block(room, rng.uniform((0, 0.15), 1), extent, lean + rng.normal(0, 4), rng)
    if holder_x is not None:
        _holder(room, holder_x, rng)
    light = np.exp(0.16 * clouds(small, (3, 3), rng) + 0.02 * clouds(small, (24, 24), rng))
    return cv2.GaussianBlur(room, (0, 0), rng.uniform(0.4, 1.3)) * light[..., None]


def reflection(size: Size, rng: Rng) -> Array:
    """Lamps and windows as a glossy surface mirrors them: RGB from 0 to 1, in a small picture."""
    small = _sketch_size(size, SKETCH_SIDE)
    mirrored = np.zeros(small[::-1], np.float32)
    for _ in range(rng.integers(1, 4)):
        source = np.zeros_like(mirrored)
        centre, angle = rng.uniform(0.1, 0.9, 2) * small, rng.uniform(0, 180)
        shapes = ((0.3, 0.4), (1.2, 0.1), (0.3, 0.03), (0.05, 0.05))  # window, sheen, tube, bulb
        extent = SKETCH_SIDE * np.array(shapes[rng.integers(len(shapes))]) * log_uniform(rng, 0.6, 1.6)
        corners = cv2.boxPoints((centre.tolist(), extent.tolist(), angle))
        cv2.fillConvexPoly(source, np.rint(corners).astype(np.int32), (1,))
        source = cv2.GaussianBlur(source, (0, 0), log_uniform(rng, 1, 12))
        mirrored = np.maximum(mirrored, source * np.float32(rng.uniform(0.3, 1) / max(source.max(), 1e-3)))
    mirrored *= np.clip(0.85 + 0.15 * clouds(small, (8, 8), rng), 0, 1)
    tint = rng.uniform((0.75, 0.85, 0.85), 1).astype(np.float32)
    room = np.minimum(paint_scene(size, 0.5, rng), 1) ** 2 * np.float32(rng.uniform(0, 0.3))
    return np.maximum(mirrored[..., None] * tint, room)


def _sketch_size(size: Size, longer: int) -> Size:
    width, height = (max(2, round(longer * side / max(size))) for side in size)
    return width, height


def _block(room: Array, centre: Array, extent: Array, degrees: float, rng: Rng) -> None:
    colour = rng.uniform(1.1, 1.4, 3) if rng.random() < 0.08 else any_colour(rng, 0.6, 0.08, 1)
    corners = cv2.boxPoints(
        ((centre * room.shape[1::-1]).tolist(), (extent * max(room.shape)).tolist(), degrees)
    )
    cover = np.zeros(room.shape[:2], np.uint8)
    cv2.fillConvexPoly(cover, np.rint(16 * corners).astype(np.int32), (255,), cv2.LINE_AA, shift=4)
    left, top, width, height = cv2.boundingRect(cover)
    if width and height:
        window = np.s_[top : top + height, left : left + width]
        lit = np.exp(0.12 * clouds((width, height), (2, 2), rng))[..., None] * colour
        room[window] += cover[window][..., None] / np.float32(255) * (lit - room[window])


def _holder(room: Array, x: float, rng: Rng) -> None:
    """A torso in creased cloth, whose head is above the frame."""
    height, width = room.shape[:2]
    torso = np.zeros((height, width), np.float32)
    axes = round(rng.uniform(0.4, 0.8) * height), round(rng.uniform(0.8, 1.3) * height)
    centre = round((x + rng.normal(0, 0.1)) * width), round(rng.uniform(0.4, 0.8) * height)
    cv2.ellipse(torso, centre, axes, rng.normal(0, 6), 0, 360, (1,), cv2.FILLED)
    folds = np.abs(clouds((width, height), (int(rng.integers(4, 12)), int(rng.integers(3, 7))), rng))
    shade = (0.7 + 0.3 * np.minimum(folds, 1)) * cv2.blur(torso, (max(width, height) // 6 + 1,) * 2) ** 0.7
    cloth = shade[..., None] * any_colour(rng, 0.8, 0.12, 1)
    if rng.random() < 0.2:
        cloth[clouds((width, height), (int(rng.integers(2, 40)), int(rng.integers(10, 40))), rng) > 0.5] *= (
            0.65
        )
    room[torso > 0] = cloth[torso > 0]
