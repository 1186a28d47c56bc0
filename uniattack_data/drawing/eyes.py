"""Eyes, repainted on every frame so that they can blink and look about."""

import numpy as np

from .canvas import Array, Canvas, bell, mix, ramp, rgb, tint
from .lighting import Light
from .traits import Person

IRIS_RADIUS = 3.35
LASHES = (0.07, 0.05, 0.05)


class Eyes:
    def __init__(self, canvas: Canvas, person: Person, light: Light, face: Array) -> None:
        self._canvas, self.window = canvas.crop(person.eye_x + 12, -9, 7)
        self._person, self._light = person, light
        self._skin = face[:, *self.window].copy()
        x = self._canvas.x
        self._offset = x - np.sign(x) * person.eye_x
        outward = (np.abs(x) - person.eye_x) / person.eye_half_width
        almond = np.clip(1 - outward**2, 0, 1)
        corners = 0.2 + person.lid_droop - person.eye_slant * outward * person.eye_half_width
        self._upper = corners - 0.66 * person.eye_height * almond**0.75 * (1 + person.eye_skew * outward)
        self._lower = corners + 0.34 * person.eye_height * almond**0.9 * (1 + 0.25 * outward)
        self._span = self._canvas.inside((1 - np.abs(outward)) * person.eye_half_width)
        self._lash_span = ramp(outward, -1.1, -0.4) * ramp(outward, 1.2 + 0.12 * person.make_up, 0.9)
        self._lash_lengths = 0.8 + 0.2 * np.sin(x * 5.1) * np.sin(x * 1.7)

        y = self._canvas.y
        crease = corners - (0.66 * person.eye_height + person.lid_height) * (1 - 0.62 * outward**2)
        lids = ramp(np.abs(outward), 1.35, 0.7)
        tint(
            self._skin,
            (0.66, 0.58, 0.57),
            min(1.0, 0.2 + 0.4 * person.lid_height) * lids * bell(y - crease, 0.65),
        )
        tint(self._skin, (0.66, 0.58, 0.57), 0.25 * lids * bell(y - self._lower - 2.2, 0.7))
        tint(self._skin, (0.5, 0.44, 0.44), 0.55 * self._lash_span * bell(y - self._lower - 0.6, 0.5))
        self._exposure = (0.8 - 0.18 * person.darkness) * (1 + light.x * x / 150)
        self._white = rgb((0.95, 0.91, 0.88)) * (1 - 0.38 * np.minimum(outward**2, 1))
        self._white = mix(self._white, rgb((0.72, 0.44, 0.42)), ramp(outward, -0.62, -0.9))

    def paint(self, closure: float, gaze: tuple[float, float]) -> Array:
        """Return the picture for `window`, with the lids shut by a share of `closure`."""
        canvas, y = self._canvas, self._canvas.y
        lid = self._upper + (self._lower - self._upper) * closure
        opening = np.clip(canvas.inside(y - lid) - canvas.inside(y - self._lower), 0, 1) * self._span
        across, down = self._offset - gaze[0], y + 0.45 - gaze[1]
        radius = np.hypot(across, down)
        fibres = 1 + 0.12 * np.sin(np.arctan2(down, across) * 13) + 0.12 * down
        iris = rgb(self._person.iris) * (fibres * (1 - 0.55 * ramp(radius, 2.3, IRIS_RADIUS)))
        iris = iris * (1 - 0.9 * canvas.inside(1.3 - radius))
        ball = mix(self._white, iris, canvas.inside(IRIS_RADIUS - radius, 0.2))
        ball *= self._exposure * (1 - 0.55 * ramp(y - lid, 2.2, 0))
        ball += 0.8 * bell(across - 1.6 * self._light.x, 0.6) * bell(down + 0.9, 0.55)
        weight = (0.62 + 0.45 * self._person.make_up) * self._lash_lengths
        lashes = bell(y - lid + 0.3 - 0.6 * closure, weight + 0.15 / canvas.scale) * self._lash_span
        return mix(mix(self._skin, ball, opening), rgb(LASHES), 0.92 * lashes)
