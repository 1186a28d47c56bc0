"""Film a person: paint the body and the room, place the head before them, and add sensor noise."""

import colorsys
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from uniattack_data.core.records import Array
from uniattack_data.drawing.canvas import Canvas, bell, lerp, overlay, ramp, rgb, to_layer
from uniattack_data.drawing.hair import ENDS_Y
from uniattack_data.drawing.head import Head, perform
from uniattack_data.drawing.relief import Light
from uniattack_data.drawing.traits import Person

FRAME_UNITS = 208  # face units across the shorter side; a head is about 130 tall
NECK_Y = 50.0  # the head rolls about this height
OVERSAMPLING = 1.3  # offsets the blur of resampling
MAX_PAINT_SCALE = 4.0
NOISE_LEVELS = 1.6
NOISE_MARGIN = 64
SKETCH_SIZE = 128  # the blur leaves no detail that would need more pixels


@dataclass(frozen=True)
class Shot:
    """One RGB frame and its five (x, y) landmarks: eyes, nose tip, mouth corners, image-left first."""

    image: Array
    landmarks: Array


def film(
    person: Person, frames: int, size: tuple[int, int] = (320, 320), take: int = 0, fps: float = 25.0
) -> Iterator[Shot]:
    """Lazily draw `frames` frames of (width, height) `size`. Takes differ in motion and speech."""
    if frames < 0 or take < 0:
        raise ValueError(f"frames and take must not be negative, got {frames} and {take}")
    if min(size) < 1 or not 0 < fps < math.inf:
        raise ValueError(f"size and fps must be positive, got {size} and {fps}")
    return itertools.islice(_roll(person, size, take, fps), frames)


def _roll(person: Person, size: tuple[int, int], take: int, fps: float) -> Iterator[Shot]:
    width, height = size
    zoom = min(size) / FRAME_UNITS
    scale = min(max(zoom * OVERSAMPLING, 0.8), MAX_PAINT_SCALE)
    setting = np.random.default_rng([person.texture_seed, 8])
    light = Light.random(setting)
    room = _paint_room(size, light, setting)
    head = Head(person, light, scale)
    body_canvas = Canvas.covering(106, 0, 140, scale / OVERSAMPLING)
    body = _paint_body(body_canvas, person, light)

    def placement(canvas: Canvas, roll: float, sway: Array) -> Array:
        """The affine map from the pixels of `canvas` to those of the frame."""
        rotation = np.array([[math.cos(roll), -math.sin(roll)], [math.sin(roll), math.cos(roll)]])
        neck = np.array([0, NECK_Y])
        corner = (rotation @ (canvas.origin - neck) + neck + sway) * zoom + (width / 2, height / 2 - 5 * zoom)
        return np.column_stack([rotation * zoom / canvas.scale, corner])

    sensor = np.random.default_rng([person.texture_seed, 9, take])
    grain = sensor.standard_normal((height + NOISE_MARGIN, width + NOISE_MARGIN), dtype=np.float32)
    noise = cv2.merge([np.rint(grain * NOISE_LEVELS).astype(np.int8)] * 3)

    for pose in perform(np.random.default_rng([person.texture_seed, 10, take]), fps):
        sway = np.array(pose.sway)
        # Repeating the border carries the torso to the bottom of a tall frame.
        to_frame = placement(body_canvas, pose.roll * 0.15, sway * 0.7)
        scene = overlay(room, cv2.warpAffine(body, to_frame, size, borderMode=cv2.BORDER_REPLICATE))

        to_frame = placement(head.canvas, pose.roll, sway)
        source, points = head.turn(pose)
        source = cv2.warpAffine(source, to_frame, size, borderMode=cv2.BORDER_REPLICATE)
        scene = overlay(scene, cv2.remap(head.paint(pose), source, None, cv2.INTER_LINEAR))

        top, left = sensor.integers(NOISE_MARGIN, size=2)
        speckle = noise[top : top + height, left : left + width]
        image = cv2.add(cv2.cvtColor(scene, cv2.COLOR_RGBA2RGB), speckle, dtype=cv2.CV_8U)
        yield Shot(image, (points @ to_frame[:, :2].T + to_frame[:, 2]).astype(np.float32))


def _paint_body(canvas: Canvas, person: Person, light: Light) -> Array:
    """Return everything behind the head as a layer."""
    rng = np.random.default_rng([person.texture_seed, 7])
    y = canvas.y
    side = np.abs(canvas.x)
    neck = person.face_half_width * (0.63 + 0.14 * person.masculinity + 0.05 * person.cheek_fullness)
    collar_y = person.chin_y + 1
    half_width = neck + 12 * ramp(y, collar_y - 12, collar_y + 22)
    skin_cover = canvas.inside(half_width - side, 0.5) * ramp(y, 5, 10)

    across = np.clip(canvas.x / half_width, -1, 1)
    chest = ramp(y, collar_y + 4, collar_y + 22)
    energy = 0.84 + (0.22 * light.x * across - 0.36 * across**2) * (1 - 0.7 * chest)
    jaw_shadow = person.chin_y + 8 - 0.022 * (canvas.x + 10 * light.x) ** 2
    energy *= 1 - 0.55 * ramp(y - jaw_shadow, 7, -7)
    tendons = bell(side - 4 - 0.5 * (collar_y + 22 - y), 4) * ramp(y, collar_y + 26, collar_y + 14)
    energy *= 1 + 0.07 * tendons - 0.16 * canvas.blob(0, collar_y + 22, 5, 5) + 0.015 * canvas.noise(rng, 1.2)
    skin = rgb(person.skin) * 0.92 * energy ** rgb((0.6, 0.67, 0.69))

    shoulder = 84 + 16 * person.masculinity
    arm = np.clip((side - shoulder + 26) / 26, 0, 1)
    top = collar_y - 3 + 21 * (1 - np.exp(-np.maximum(side - neck, 0) / 34)) + 34 * (1 - np.sqrt(1 - arm**2))
    scoop = np.clip(1 - (side / (neck + 5)) ** rng.choice([1.2, 2.0, 2.4]).item(), 0, 1) ** 0.75
    below = y - top - scoop * (rng.uniform(19, 26) + 12 * (1 - person.masculinity))
    cloth_cover = canvas.inside(below, 0.6) * canvas.inside(shoulder - side, 0.6)
    folds = canvas.noise(rng, 7, 45) * ramp(below, 0, 35) + 0.6 * canvas.noise(rng, 14, 25)
    lit = 0.95 + light.x * canvas.x / 330 - 0.3 * arm**2 - 0.18 * ramp(below, 4, 45) + 0.07 * folds
    lit += 0.025 * canvas.noise(rng, 0.7) - 0.2 * bell(below - 4, 0.8) * ramp(side, neck + 14, neck + 6)
    lit -= 0.2 * canvas.blob(-25 * light.x, collar_y + 14, 34, 16)
    if rng.random() < 0.25:
        lit *= 1 - 0.3 * ramp(np.sin(0.7 * (y - 0.002 * canvas.x * canvas.x) + 0.4 * folds), 0, 0.6)
    # Tall frames repeat the last row, so keep it plain.
    lit = lerp(lit, 0.7 - 0.2 * arm**2, ramp(y, 115, 138))
    picture = lerp(skin * (1 - 0.3 * bell(below, 2)), rgb(person.clothes) * lit, cloth_cover)
    alpha = np.maximum(skin_cover, cloth_cover)

    if end := ENDS_Y.get(person.hair_style):
        streaks = canvas.noise(rng, 0.8, 40)
        mane = canvas.inside(person.face_half_width + 2 - side, 2) * ramp(y, 5, 10)
        mane = mane * ramp(y + 2 * streaks, end, end - 8)
        picture = lerp(rgb(person.hair) * (0.36 + 0.05 * streaks), picture, alpha)
        alpha = np.maximum(alpha, mane)
    return to_layer(picture, alpha)


def _paint_room(size: tuple[int, int], light: Light, rng: np.random.Generator) -> Array:
    """Return an opaque RGBA background of (width, height) `size`."""

    def colour(saturation: float, low: float, high: float) -> tuple[float, float, float]:
        hue = rng.normal(0.09, 0.04) if rng.random() < 0.75 else rng.random()
        return colorsys.hsv_to_rgb(hue % 1, rng.uniform(0.04, saturation), rng.uniform(low, high))

    sketch = np.full((SKETCH_SIZE, SKETCH_SIZE, 3), colour(0.2, 0.5, 0.85), np.float32)

    def box(left: int, top: int, width: int, height: int, fill: tuple[float, float, float]) -> None:
        cv2.rectangle(sketch, (left, top), (left + width, top + height), fill, cv2.FILLED)

    for left in (int(rng.integers(-16, 4)), int(rng.integers(92, 108))):
        furniture = rng.integers(4)
        top = int(rng.integers(4, 30))
        if furniture == 0:  # a window
            box(left, -1, 36, 58 + top, (0.75, 0.74, 0.72))
            for row in (top - 32, top, top + 28):
                box(left + 3, row, 30, 25, (0.9, 0.95, 0.99))
        elif furniture == 1:  # bookshelves
            box(left, 0, 38, SKETCH_SIZE, (0.27, 0.19, 0.13))
            for row in range(top - 24, SKETCH_SIZE, 25):
                for column in range(left + 2, left + 35, 4):
                    gap = int(rng.integers(0, 7))
                    box(column, row + gap, 2, 19 - gap, colour(0.6, 0.25, 0.75))
        elif furniture == 2:  # a framed picture
            box(left, top, 32, 42, colour(0.4, 0.15, 0.4))
            box(left + 2, top + 2, 28, 38, (0.85, 0.84, 0.8))
            box(left + 7, top + 7, 18, 28, colour(0.6, 0.3, 0.7))
        else:  # a pot plant
            for x, y, angle, green in rng.normal((left + 18, top + 56, 90, 0.36), (9, 17, 45, 0.08), (45, 4)):
                leaf = (green * 0.72, green * 0.95, green * 0.55)
                cv2.ellipse(sketch, (int(x), int(y)), (7, 3), angle, 0, 360, leaf, cv2.FILLED)

    y, x = np.mgrid[-1 : 1 : SKETCH_SIZE * 1j, -1 : 1 : SKETCH_SIZE * 1j]
    falloff = 0.98 + 0.15 * light.x * x - 0.07 * y - 0.08 * (x * x + y * y)
    soft = cv2.GaussianBlur(sketch, (0, 0), rng.uniform(1.4, 2.4)) * falloff[..., None]
    opaque = cv2.cvtColor(cv2.convertScaleAbs(soft, alpha=255), cv2.COLOR_RGB2RGBA)
    return cv2.resize(opaque, size, interpolation=cv2.INTER_LINEAR)
