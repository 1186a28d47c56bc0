"""Neck, shoulders and clothes, and the hair that hangs behind them."""

import numpy as np

from .canvas import Array, Canvas, bell, mix, ramp, rgb, to_layer
from .hair import ENDS_Y
from .lighting import Light
from .traits import Person


def paint_body(canvas: Canvas, person: Person, light: Light) -> Array:
    """Return everything behind the head as a layer."""
    rng = np.random.default_rng([person.texture_seed, 7])
    x, y, side = canvas.x, canvas.y, np.abs(canvas.x)
    neck = person.face_half_width * (0.63 + 0.14 * person.masculinity + 0.05 * person.cheek_fullness)
    collar_y = person.chin_y + 1
    half_width = neck + 12 * ramp(y, collar_y - 12, collar_y + 22)
    skin_cover = canvas.inside(half_width - side, 0.5) * ramp(y, 5, 10)

    across = np.clip(x / half_width, -1, 1)
    chest = ramp(y, collar_y + 4, collar_y + 22)
    energy = 0.84 + (0.22 * light.x * across - 0.36 * across**2) * (1 - 0.7 * chest)
    jaw_shadow = person.chin_y + 8 - 0.022 * (x + 10 * light.x) ** 2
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
    lit = 0.95 + light.x * x / 330 - 0.3 * arm**2 - 0.18 * ramp(below, 4, 45) + 0.07 * folds
    lit += 0.025 * canvas.noise(rng, 0.7) - 0.2 * bell(below - 4, 0.8) * ramp(side, neck + 14, neck + 6)
    lit -= 0.2 * canvas.blob(-25 * light.x, collar_y + 14, 34, 16)
    if rng.random() < 0.25:
        lit *= 1 - 0.3 * ramp(np.sin(0.7 * (y - 0.002 * x * x) + 0.4 * folds), 0, 0.6)
    lit = mix(lit, 0.7 - 0.2 * arm**2, ramp(y, 115, 138))  # tall frames repeat the last row, so keep it plain
    picture = mix(skin * (1 - 0.3 * bell(below, 2)), rgb(person.clothes) * lit, cloth_cover)
    alpha = np.maximum(skin_cover, cloth_cover)

    if end := ENDS_Y.get(person.hair_style):
        streaks = canvas.noise(rng, 0.8, 40)
        mane = canvas.inside(person.face_half_width + 2 - side, 2) * ramp(y, 5, 10)
        mane = mane * ramp(y + 2 * streaks, end, end - 8)
        picture = mix(rgb(person.hair) * (0.36 + 0.05 * streaks), picture, alpha)
        alpha = np.maximum(alpha, mane)
    return to_layer(picture, alpha)
