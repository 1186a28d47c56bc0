"""Spectacles."""

import numpy as np

from .canvas import Array, Canvas, bell, ramp, rgb, to_layer
from .traits import Person

FRAME_COLOURS = ((0.08, 0.07, 0.07), (0.26, 0.14, 0.08), (0.45, 0.42, 0.38))


def paint_glasses(canvas: Canvas, person: Person) -> Array:
    """Return frames, their shadow and a faint glare as a layer."""
    rng = np.random.default_rng([person.texture_seed, 6])
    squareness, rim, half_height = rng.uniform(2.3, 4.0), rng.uniform(0.35, 0.8), rng.uniform(8.5, 10.5)
    side, y = np.abs(canvas.x), canvas.y
    centre, half_width = person.eye_x + 0.8, person.eye_x - 3.6
    across = np.abs(side - centre) / (half_width - 0.08 * np.clip(y, -10, 10))
    radius = (across**squareness + np.abs((y - 1.5) / half_height) ** squareness) ** (1 / squareness)
    frame = canvas.inside(rim - np.abs(radius - 1) * half_height)
    bars = canvas.inside(rim * 1.1 - np.abs(y + 3 - 0.06 * np.minimum(side, 5) ** 2 + side / 22))
    frame = np.maximum(frame, bars * (radius > 1) * canvas.inside(person.face_half_width + 1.5 - side))
    glare = 0.07 * ramp(radius, 1, 0.9) * bell(y + 0.6 * (side - centre) + 3, 5)
    shadow = 0.25 * canvas.blur(canvas.shift(frame, 0, 2.2), 1.0)
    alpha = np.minimum(frame + glare + shadow, 1)
    colour = rgb(FRAME_COLOURS[rng.integers(len(FRAME_COLOURS))]) * frame + glare
    return to_layer(colour / (alpha + 1e-4), alpha)
