"""The shape of a head, as an outline and a height towards the camera, and the light that falls on it."""

from dataclasses import dataclass

import numpy as np

from uniattack_data.core.records import Array
from uniattack_data.drawing.canvas import Canvas, bell, ramp, rgb
from uniattack_data.drawing.traits import Person

CROWN_Y = -60.0
WIDEST_Y = 2.0
SCATTER_RADII = (0.9, 0.5, 0.4)  # red travels furthest under the skin


def skull(canvas: Canvas, person: Person) -> tuple[Array, Array]:
    """Return the coverage and height of the head without its features."""
    down = np.clip((canvas.y - WIDEST_Y) / (person.chin_y - WIDEST_Y), 0, 1.5)
    up = np.clip((canvas.y - WIDEST_Y) / (CROWN_Y - WIDEST_Y), 0, 1.5)
    half_width = person.face_half_width * (1 - person.jaw_taper * down**2) + 1.2 * bell(canvas.y - 9, 12)
    across = np.square(canvas.x / half_width)
    outward = across + down**person.jaw_squareness + up**2.7
    slope_y, slope_x = np.gradient(outward, 1 / canvas.scale)
    coverage = canvas.inside((1 - outward) / (np.hypot(slope_x, slope_y) + 1e-4), 0.4)
    # A face is flatter than the ellipsoid with the same outline, and the chin juts out before it turns.
    rounding = np.minimum(outward, 1) ** (1.25 + 0.9 * down**2)
    return coverage, 36 * np.sqrt(1.04 - rounding)


def lip_lines(x: Array, person: Person) -> tuple[Array, Array, Array]:
    """Return the y of the top of the closed lips, of their seam and of their bottom."""
    across = x / person.mouth_half_width
    fullness = np.clip(1 - across**2, 0, 1)
    seam = person.mouth_y + (2.5 * person.smile + 0.1) * fullness + 0.7 * person.cupids_bow * bell(x, 2.6)
    seam -= 0.5 * person.cupids_bow * bell(np.abs(x) - 5, 3)
    top = seam - person.upper_lip * fullness * (1.08 - 0.3 * person.cupids_bow * bell(x, 2.0))
    return top, seam, seam + person.lower_lip * fullness**0.85


def smile_folds(canvas: Canvas, person: Person) -> tuple[Array, Array]:
    """Return the distance outwards from the nose-to-mouth folds, and their strength."""
    along = (canvas.y - person.nose_y + 1) / (person.mouth_y - person.nose_y + 2)
    reach = person.mouth_half_width + 3.5 - person.nose_half_width
    fold_x = person.nose_half_width + 0.5 + reach * np.sin(np.clip(along, 0, 1.5) * 1.5)
    depth = 0.15 + 0.55 * person.age + 0.4 * person.smile
    return np.abs(canvas.x) - fold_x, depth * ramp(along, -0.15, 0.15) * ramp(along, 1.4, 0.35)


def nose(canvas: Canvas, person: Person) -> Array:
    y = canvas.y
    tip_y = person.nose_y + person.nose_droop
    radius = person.nose_tip_radius
    along = np.clip((y + 4) / (tip_y + 4), 0, 1)
    root = 0.3 + 5 * person.nose_bridge
    rise = (
        (root + (person.nose_projection - root) * along**1.2) * ramp(y, -14, 0) * ramp(y, tip_y + 7.5, tip_y)
    )
    ridge = rise * bell(canvas.x, 6.2 - 1.6 * person.nose_bridge + along * (radius - 2.2))
    tip = 2.6 * canvas.blob(0, tip_y - 0.5, radius, radius * 0.85)
    wings = 4.4 * ramp(nose_wings(canvas, person), 1.5, -0.2)
    return np.hypot(ridge + tip, wings) + 2.5 * canvas.blob(0, tip_y - 4, 12, 11)


def nose_wings(canvas: Canvas, person: Person) -> Array:
    """Squared distance from the centres of the nostril wings; 1 on their rims."""
    across = (np.abs(canvas.x) - person.nose_half_width + 4.6) / 4.8
    return across**2 + ((canvas.y - person.nose_y - 0.8) / 4.6) ** 2


def _lips(canvas: Canvas, person: Person) -> Array:
    y = canvas.y
    top, seam, bottom = lip_lines(canvas.x, person)
    span = ramp(np.abs(canvas.x), person.mouth_half_width + 2, person.mouth_half_width * 0.3)
    upper = 1.5 * bell(y - top - 0.6, np.where(y < top + 0.6, 4.5, person.upper_lip * 0.8).astype(np.float32))
    lower = 1.9 * bell(y - 0.45 * seam - 0.55 * bottom, person.lower_lip * 0.55)
    philtrum = 0.55 * canvas.blob(0, person.mouth_y - person.upper_lip - 3, 2.0, 4.5)
    corners = 1.2 * canvas.pair(person.mouth_half_width + 0.6, person.mouth_y, 2.6, 2.8)
    return span * (upper + lower - 0.6 * bell(y - seam, 1.0)) - philtrum - corners


def features(canvas: Canvas, person: Person) -> Array:
    """Return the height that bone, fat and features add to the skull."""
    rng = np.random.default_rng([person.texture_seed, 1])
    fullness = person.cheek_fullness
    height = nose(canvas, person) + _lips(canvas, person)
    height += (1 + 2 * person.masculinity) * canvas.pair(15, -person.brow_height - 1.5, 15, 6)
    height -= (3.2 + 3.8 * person.eye_depth) * canvas.pair(person.eye_x - 1.5, -0.8, 11.5, 7.8)
    height += (2.2 + 1.5 * person.eye_depth) * canvas.pair(person.eye_x, -0.4, 7.0, 4.8)
    height += 0.9 * person.eye_bags * canvas.pair(person.eye_x, 5.6, 6.5, 2.2)
    height += (2.2 + 1.5 * person.smile) * canvas.pair(26 - 4 * fullness, 14 + 6 * fullness, 11, 10)
    height += (4 * fullness - 2.6) * canvas.pair(28, 35, 9, 12)
    height -= 1.5 * canvas.pair(36, -15, 6, 10)
    height += 3.5 * canvas.blob(0, person.mouth_y - 2, 17, 12)
    height -= 1.3 * canvas.blob(0, person.mouth_y + person.lower_lip + 4, 9, 3)
    height += 3.2 * canvas.blob(0, person.chin_y - 10, 9 + 4 * person.masculinity, 7.5)
    outside, strength = smile_folds(canvas, person)
    height += 1.1 * strength * np.tanh(outside / 1.8) * bell(outside, 8)
    # Nobody is an average: lumps, mostly mirrored, make each bone structure its own.
    lumps = canvas.noise(rng, 11)
    return height + 0.24 * lumps + 0.2 * lumps[:, ::-1]


@dataclass(frozen=True)
class Light:
    """A soft key light; `x` and `y` point towards it, for one unit towards the camera."""

    x: float
    y: float
    warmth: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Light:
        return cls(rng.uniform(-0.85, 0.85), rng.uniform(-0.55, -0.25), rng.uniform(-0.035, 0.02))

    def shade(self, canvas: Canvas, height: Array) -> tuple[Array, Array]:
        """Return the factor for a surface's colour, and its gloss."""
        slope_y, slope_x = np.gradient(height, 1 / canvas.scale)
        frontal = 1 / np.sqrt(1 + slope_x**2 + slope_y**2)

        def facing(x: float, y: float) -> Array:
            return np.maximum((1 - x * slope_x - y * slope_y) * frontal / (1 + x * x + y * y) ** 0.5, 0)

        lit = 1 - 0.6 * self._shadow(canvas, height)
        openness = 1 - np.clip(0.15 * (canvas.blur(height, 3.5) - height), 0, 0.5)
        ambient = 0.1 + 0.17 * frontal + 0.13 * facing(-2 * self.x, 0.2)
        energy = (0.72 * facing(self.x, self.y) * lit + ambient) * openness
        scattered = np.stack([canvas.blur(energy, radius) for radius in SCATTER_RADII])
        # The exponents encode for display, and leave shadows warm rather than grey.
        diffuse = scattered ** rgb((0.55, 0.61, 0.63)) * rgb((1 + self.warmth, 1, 1 - self.warmth))
        return diffuse, np.exp(26 * (np.maximum(facing(self.x * 0.45, self.y * 0.45), 0.3) - 1)) * lit

    def _shadow(self, canvas: Canvas, height: Array) -> Array:
        blocked = np.zeros_like(height)
        for rise in (2.5, 5.0, 8.0):
            towards_light = canvas.shift(height, -self.x * rise, -self.y * rise)
            blocked = np.maximum(blocked, towards_light - height - rise * 0.75)
        return canvas.blur(ramp(blocked, 0, 3), 1.3)
