"""A simulated print attack."""

import cv2
import numpy as np
from pydantic import Field

from uniattack_data.core.records import Array, Image
from uniattack_data.methods.base import Camera, Capture, Clip
from uniattack_data.methods.physical._camera import saturation_matrix
from uniattack_data.methods.physical._paint import GAMMA, Rng, clouds, log_uniform, paint, rounded_box
from uniattack_data.methods.physical._presentation import LEVELS, Presentation

SCREEN_DEGREES = (15, 75, 0)  # of the inks that absorb red, green and blue
MM_PER_INCH = 25.4
UNTRIMMED = 0.15  # most prints are portraits


class SimPrint(Capture, frozen=True):
    """Simulated: one frame printed on paper and held before a camera."""

    name = "sim-print"
    version = 7

    tilt: float = Field(0.07, ge=0, le=0.2, description="How far the sheet may lean. At 0 it is square on.")
    glare: float = Field(0.55, ge=0, le=1, description="Brightest glare, as a share of white.")
    halftone: float = Field(0.5, ge=0, le=1, description="Strongest contrast of the dots, where they show.")
    bend: float = Field(0.08, ge=0, le=0.2, description="Deepest curl of the sheet, over its width.")

    def prepare(self, clip: Clip) -> Camera:
        assert clip.owner is not None
        first_box = clip.owner.track.boxes[clip.owner.track.tracked][0]
        sheet: _Sheet | None = None
        has_face = False

        def camera(image: Image, box: Array | None, seconds: float) -> tuple[Image, Array | None]:
            nonlocal sheet, has_face
            # A print neither blinks nor talks: it shows the first frame that has the face.
            if sheet is None or (box is not None and not has_face):
                has_face = box is not None
                sheet = _Sheet(self, image, first_box if box is None else box, clip.rng)
            return sheet.scene.shoot(sheet.canvas, sheet.box if has_face else None, seconds)

        return camera


class _Sheet:
    """A glossy photograph or a page from an office printer, in its scene."""

    def __init__(self, settings: SimPrint, image: Image, box: Array, rng: Rng) -> None:
        self._settings, self._rng = settings, rng
        self._glossy = rng.random() < 0.65
        exposure = log_uniform(rng, 0.35, 1.2)
        self.scene = scene = Presentation(
            image, box[None], settings.tilt, UNTRIMMED, exposure * rng.uniform(0.3, 1.1), rng
        )
        framing = scene.framing
        face_mm = log_uniform(rng, 35, 110) if self._glossy else rng.uniform(90, 200)
        pixels_per_mm = framing.face_height / face_mm

        tone = scene.response.table(exposure * self._reflectance())
        light = scene.uneven_light(rng.uniform(0.02, 0.12))
        outline = framing.picture + self._border() * framing.face_height * (-1, -1, 1, 1)
        paper = np.zeros((*framing.size[::-1], 4), np.float32)
        paint(paper, rounded_box(framing.size, outline), tone[0, -1] / 255, light)
        glare = settings.glare * rng.random() * (1 if self._glossy else 0.35)
        picture = self._within_gamut(cv2.transform(framing.cut(image), self._inks()))
        gain = self._ink_pattern(picture, pixels_per_mm) * light[framing.window][..., None]
        scene.mount(paper, outline, pixels_per_mm, glare, gain)
        flat = scene.show(cv2.LUT(picture, tone))
        self.canvas, self.box = self._bent(flat, outline, framing.on_canvas(box))

    def _border(self) -> Array:
        """The bare paper on each side, in heights of the face."""
        rng = self._rng
        if rng.random() < 0.35:
            return np.zeros(4)
        return np.full(4, rng.uniform(0.03, 0.12)) if self._glossy else rng.uniform(0.03, 0.25, 4)

    def _inks(self) -> Array:
        """Inks are impure, so colours fade and shift. Some printers have only black."""
        rng = self._rng
        if rng.random() < 0.06:
            return saturation_matrix(0)
        impurity = rng.normal(0, 0.06, (3, 3))
        return saturation_matrix(rng.uniform(0.6, 1.1)) + impurity - impurity.mean(axis=1, keepdims=True)

    def _within_gamut(self, picture: Image) -> Image:
        """No ink is as vivid as a screen or a lit backdrop. Skin is within reach, and changes little."""
        most = self._rng.uniform(*((55, 90) if self._glossy else (40, 65)))  # grey levels away from grey
        grey = cv2.transform(picture, saturation_matrix(0)).astype(np.float32)
        chroma = picture - grey
        excess = np.square(chroma).sum(axis=2, keepdims=True) / most**2
        return np.rint(grey + chroma / (1 + excess**2) ** 0.25).astype(np.uint8)

    def _reflectance(self) -> Array:
        """For each level and channel. Paper has far less range than a face: shadows block up and go grey."""
        rng = self._rng
        level = LEVELS ** (log_uniform(rng, 0.85, 1.35) * np.exp(rng.normal(0, 0.04, 3)))  # dot gain
        level += rng.uniform(0.1, 0.8) * level * (1 - level) * (2 * level - 1)
        level = np.minimum(level * rng.uniform(1, 1.1), 1)  # the lightest tones get no ink at all
        black = log_uniform(rng, *((0.003, 0.025) if self._glossy else (0.02, 0.08)))
        blacks = black * np.exp(rng.normal((-0.05, 0, 0.1), 0.12))
        brighteners = np.exp(rng.uniform(0, 0.22) * np.array([-1, 0, 1]))
        return brighteners * (blacks + (1 - blacks) * level**GAMMA)

    def _ink_pattern(self, picture: Image, pixels_per_mm: float) -> Array:
        """An office printer's mottle and bands, and its dots if the camera can resolve them."""
        rng, (height, width) = self._rng, picture.shape[:2]
        if self._glossy:
            return np.ones((height, width, 3), np.float32)
        cells = max(2, round(width / max(2, pixels_per_mm))), max(2, round(height / max(2, pixels_per_mm)))
        mottle = rng.uniform(0, 0.02) * clouds((width, height), cells, rng)
        bands = rng.uniform(0, 0.025) * rng.integers(2) * clouds((width, height), (1, cells[1] // 3 + 1), rng)
        pattern = [mottle + bands] * 3
        period = pixels_per_mm * MM_PER_INCH / rng.uniform(60, 150)  # from the lines per inch
        if period > 2:
            contrast = self._settings.halftone * self.scene.sensor.contrast_at(1 / period) / 2
            dots = (_screen((width, height), period, np.radians(degrees)) for degrees in SCREEN_DEGREES)
            pattern = [flaws + contrast * screen for flaws, screen in zip(pattern, dots, strict=True)]
        return np.maximum(1 + cv2.merge(pattern) * (1 - picture / np.float32(255)), 0)

    def _bent(self, canvas: Image, outline: Array, box: Array) -> tuple[Image, Array]:
        """Curl the sheet about one axis: its edges bow, and it darkens as it turns from the light."""
        rng = self._rng
        axis = int(rng.random() < 0.3)  # the one along which the depth changes
        middle, half = (outline[:2] + outline[2:]) / 2, (outline[2:] - outline[:2]) / 2
        sag, swell, dimming = self._settings.bend * rng.uniform(-1, 1, 3) * (2 * half[axis], 1, 1.5)

        def depth(along: Array) -> Array:
            return np.minimum(((along - float(middle[axis])) / float(half[axis])) ** 2, 2)

        grid = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in canvas.shape[1::-1]))
        curl, centre = depth(grid[axis]), float(middle[1 - axis])
        maps: list[Array] = list(grid)
        maps[1 - axis] = centre + (grid[1 - axis] - centre - float(sag) * curl) / (1 + float(swell) * curl)
        bent = cv2.remap(canvas, maps[0], maps[1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        shade = 1 - abs(float(dimming)) * curl
        bent = cv2.multiply(bent, cv2.merge([shade, shade, shade, np.ones_like(shade)]), dtype=cv2.CV_8U)
        corners = box.reshape(2, 2).copy()
        at_face = depth(np.asarray(corners[:, axis].mean()))
        corners[:, 1 - axis] = (
            centre + (corners[:, 1 - axis] - centre) * (1 + swell * at_face) + sag * at_face
        )
        return bent, corners.ravel()


def _screen(size: tuple[int, int], period: float, angle: float) -> Array:
    """A rotated lattice of round dots, from -2 to 2."""
    x, y = (np.arange(side, dtype=np.float32) * np.float32(2 * np.pi / period) for side in size)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return np.cos(x * cos + y[:, None] * sin) + np.cos(y[:, None] * cos - x * sin)


METHOD = SimPrint
