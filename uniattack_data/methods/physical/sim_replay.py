"""A simulated replay attack."""

from typing import NamedTuple

import cv2
import numpy as np
from pydantic import Field

from uniattack_data.core.records import Array, Image
from uniattack_data.methods.base import Camera, Capture, Clip
from uniattack_data.methods.physical._camera import saturation_matrix
from uniattack_data.methods.physical._paint import GAMMA, Rng, any_colour, log_uniform, paint, rounded_box
from uniattack_data.methods.physical._presentation import LEVELS, Presentation

UNTRIMMED = 0.4
FAINTEST_MOIRE = 0.02  # of the grid's contrast, after the lens
BEATING_PITCHES = (1, 2)  # in sensor pixels: the sensor's own grid, and that of its colour filters
NEAR = 0.2  # further from those pitches, the fringes are too fine to see


class ScreenKind(NamedTuple):
    """Each is a range, in millimetres."""

    face: tuple[float, float]  # its height on the screen
    bezel: tuple[float, float]
    corner: tuple[float, float]
    pixel: tuple[float, float]


PHONE = ScreenKind(face=(28, 65), bezel=(2, 5), corner=(5, 11), pixel=(0.05, 0.09))
TABLET = ScreenKind(face=(60, 130), bezel=(6, 16), corner=(6, 14), pixel=(0.09, 0.19))
MONITOR = ScreenKind(face=(90, 200), bezel=(5, 20), corner=(1, 5), pixel=(0.16, 0.3))
SCREEN_KINDS = (PHONE, PHONE, TABLET, MONITOR)


class SimReplay(Capture, frozen=True):
    """Simulated: the video played on a phone, tablet or monitor, and filmed."""

    name = "sim-replay"
    version = 6

    tilt: float = Field(0.07, ge=0, le=0.2, description="How far the screen may lean. At 0 it is square on.")
    glare: float = Field(0.55, ge=0, le=1, description="Brightest glare, as a share of white.")
    moire: float = Field(0.08, ge=0, le=0.4, description="Strongest contrast of the moiré, where it shows.")

    def prepare(self, clip: Clip) -> Camera:
        assert clip.owner is not None
        track = clip.owner.track
        screen: _Screen | None = None

        def camera(image: Image, box: Array | None, seconds: float) -> tuple[Image, Array | None]:
            nonlocal screen
            screen = screen or _Screen(self, image, track.boxes[track.tracked], clip.rng)
            return screen.play(image, box, seconds)

        return camera


class _Screen:
    """A device in its scene."""

    def __init__(self, settings: SimReplay, image: Image, faces: Array, rng: Rng) -> None:
        self._settings, self._rng = settings, rng
        self._kind = SCREEN_KINDS[rng.integers(len(SCREEN_KINDS))]
        self._scene = scene = Presentation(
            image, faces, settings.tilt, UNTRIMMED, log_uniform(rng, 0.2, 1), rng
        )
        self._pixels_per_mm = scene.framing.face_height / rng.uniform(*self._kind.face)
        self._gamut = saturation_matrix(rng.uniform(0.7, 1.25))
        self._tone = scene.response.table(self._emission())
        self._bloom = rng.uniform(0, 0.25)
        gain = scene.uneven_light(rng.uniform(0.01, 0.07))[scene.framing.window][..., None] * self._fringes()
        scene.mount(*self._body(), self._pixels_per_mm, settings.glare * rng.random(), gain)

    def play(self, image: Image, box: Array | None, seconds: float) -> tuple[Image, Array | None]:
        framing = self._scene.framing
        picture = cv2.LUT(cv2.transform(framing.cut(image), self._gamut), self._tone)
        # The lens scatters the screen's light, so that bright parts glow over dark ones.
        glow = cv2.resize(cv2.blur(cv2.resize(picture, (48, 48)), (7, 7)), framing.picture_size)
        picture = cv2.addWeighted(picture, 1 - self._bloom, cv2.max(picture, glow), self._bloom, 0)
        box = None if box is None else framing.on_canvas(box)
        return self._scene.shoot(self._scene.show(picture), box, seconds)

    def _emission(self) -> Array:
        """The light of each level and channel, to a camera that is set for the room, not the screen."""
        rng = self._rng
        # Backlights are bluer than rooms, and their narrow primaries look green or magenta to a camera.
        coolness, magenta = rng.uniform(0, 0.5), rng.normal(0.12, 0.18)
        white = log_uniform(rng, 0.7, 2) * np.exp([-coolness, -magenta, coolness])
        black = log_uniform(rng, 0.02, 0.12) * np.exp(rng.normal((0, -0.1, 0.1), 0.15))
        gamma = GAMMA * log_uniform(rng, 0.75, 1.3) * np.exp(rng.normal(0, 0.04, 3))  # it shifts off axis
        return white * (black + (1 - black) * LEVELS**gamma)

    def _body(self) -> tuple[Array, Array]:
        """The device as a layer, and its box: rim, bezel, and the player's bars beside the picture."""
        rng, framing, mm = self._rng, self._scene.framing, self._pixels_per_mm
        outwards, size = np.array([-1, -1, 1, 1]), framing.size
        bars = (
            rng.uniform(0, 0.5, 4)
            * framing.face_height
            * np.tile(rng.permutation([0, int(rng.integers(2))]), 2)
        )
        panel = framing.picture + bars * outwards
        outline = panel + rng.uniform(*self._kind.bezel) * mm * outwards
        corner, dark = rng.uniform(*self._kind.corner) * mm, self._tone[0, 0] / 255
        bezel = rng.uniform(0.6, 0.9) + dark / 10 if rng.random() < 0.12 else dark * rng.uniform(0.3, 0.9)
        layer = np.zeros((*size[::-1], 4), np.float32)
        paint(layer, rounded_box(size, outline + mm * outwards, corner), any_colour(rng, 0.3, 0.05, 0.6))
        paint(layer, rounded_box(size, outline, corner), bezel, self._scene.uneven_light(0.2))
        paint(layer, rounded_box(size, panel), self._tone[0, rng.choice((0, 0, 30, 240))] / 255)
        if bars[1] > 6 * mm:  # a line of icons and words
            x, y = panel[:2] + 3 * mm
            while (x := x + rng.exponential(3) * mm) < panel[2] - 5 * mm:
                end = x + rng.uniform(0.8, 2) * mm
                colour = (*(self._tone[0, 200] / 255).tolist(), 1)
                cv2.rectangle(layer, (int(x), int(y)), (int(end), int(y + 2 * mm)), colour, cv2.FILLED)
                x = end
        return layer, outline

    def _fringes(self) -> Array:
        """Moiré: the beat of the panel's grid with the sensor's, if they are alike and the lens is sharp."""
        rng, framing = self._rng, self._scene.framing
        # A frame is often scaled down from a sensor with more pixels.
        pitch = rng.uniform(*self._kind.pixel) * self._pixels_per_mm * log_uniform(rng, 1, 4)
        passed = self._scene.sensor.contrast_at(1 / pitch)
        if passed < FAINTEST_MOIRE or min(abs(pitch / beating - 1) for beating in BEATING_PITCHES) > NEAR:
            return np.ones(3, np.float32)
        strength = self._settings.moire * min(1, 4 * passed)
        left, top, right, bottom = framing.picture.tolist()
        x, y = np.meshgrid(np.arange(left, right, dtype=np.float32), np.arange(top, bottom, dtype=np.float32))
        seen = cv2.perspectiveTransform(np.dstack([x, y]), framing.homography(0))
        # Where the pitches nearly agree, what is left of the perspective and a small turn sets the fringes.
        turn = float(rng.choice((-1, 1))) * log_uniform(rng, 0.04, 0.2)
        columns, rows = 2 * np.pi * (seen[..., 0] - x + turn * y), 2 * np.pi * (seen[..., 1] - y - turn * x)
        # Columns are striped red, green and blue, so their fringes are coloured. Rows' fringes are grey.
        grey = 1 + strength * rng.uniform(0.2, 0.8) * np.cos(rows)
        return cv2.merge([grey + strength * np.cos(columns + 2 * np.pi * third / 3) for third in range(3)])


METHOD = SimReplay
