"""Eyebrows and beards, drawn hair by hair onto the skin."""

import numpy as np

from .canvas import Array, Canvas, bell, mix, ramp, rgb
from .relief import lip_lines
from .traits import Person

BROW_HAIRS = 170
BEARD_HAIRS = 3500


def add_brows(picture: Array, canvas: Canvas, person: Person) -> Array:
    rng = np.random.default_rng([person.texture_seed, 3])
    start, length = person.brow_gap, person.eye_x + 12.5 - person.brow_gap

    def centre(along: Array) -> Array:
        arch = person.brow_arch * np.sin(np.pi * np.clip(along, 0, 1) ** 1.4)
        return -person.brow_height - arch - person.brow_slant * (along - 0.5) + 1.2 * along**2

    def thickness(along: Array) -> Array:
        return person.brow_thickness * (1 - 0.7 * np.clip(along, 0, 1) ** 2.5)

    along = rng.random(2 * BROW_HAIRS) * 0.95
    scatter = rng.uniform(-0.5, 0.5, along.size)
    roots = np.stack([start + along * length, centre(along) + scatter * thickness(along) + 0.4], axis=-1)
    # Hairs stand up near the nose and lie down towards the temple.
    angle = -1.3 * np.exp(-5 * along) + 0.7 * (along - 0.55) - 0.5 * scatter + rng.normal(0, 0.15, along.size)
    hairs = np.stack([roots, roots + 2.4 * np.stack([np.cos(angle), np.sin(angle)], axis=-1)], axis=1)
    hairs[::2, :, 0] *= -1
    share = (np.abs(canvas.x) - start) / length
    ground = bell(canvas.y - centre(share), 0.55 * thickness(share))
    ground *= ramp(share, -0.08, 0.15) * ramp(share, 1.08, 0.8)
    cover = (0.45 * ground + 0.6 * canvas.strokes(hairs, tones=3)) * (0.35 + 0.65 * person.brow_density)
    return mix(picture, np.minimum(rgb(person.hair), rgb(person.skin) * 0.8) * 0.55, np.minimum(cover, 0.95))


def add_beard(picture: Array, canvas: Canvas, person: Person) -> Array:
    if person.masculinity <= 0.5:
        return picture
    rng = np.random.default_rng([person.texture_seed, 4])
    side, y = np.abs(canvas.x), canvas.y
    top, _, bottom = lip_lines(canvas.x, person)
    cheek_line = person.mouth_y - 3 - 30 * ramp(side, 14, 48)
    growth = ramp(y - cheek_line, -5, 8)
    if person.beard > 0.4 and rng.random() < 0.35:  # a goatee
        growth = growth * ramp(side, person.mouth_half_width + 7, person.mouth_half_width)
    moustache = ramp(y - person.nose_y - 0.022 * side**2, 5.5, 9.5) * ramp(side, 21, 15)
    growth = np.maximum(growth, moustache) * (1 - 0.7 * canvas.pair(9, person.mouth_y + 8, 6, 4))
    lips = ramp(y - top, -1.2, 0.2) * ramp(y - bottom, 2.5, 0) * ramp(side - person.mouth_half_width, 2, -1)
    growth *= 1 - lips
    roots = rng.uniform((-44, 0), (44, 76), (BEARD_HAIRS, 2))
    lean = rng.normal((0, 1), 0.35, roots.shape) * (0.3 + 2.2 * person.beard)
    hairs = canvas.strokes(np.stack([roots, roots + lean], axis=1), tones=4)
    cover = growth * (0.05 + 0.7 * person.beard + (0.05 + 0.45 * person.beard) * hairs)
    colour = rgb(person.hair) * (0.4 + 0.55 * hairs) * (1 - 0.4 * ramp(y - person.chin_y, -14, 0))
    return mix(picture, colour, np.minimum(cover, 0.94))
