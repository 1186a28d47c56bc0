"""A sheet or a device in a room, before a camera: all that prints and replays share."""

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image
from uniattack_data.methods.physical._camera import Response, Sensor
from uniattack_data.methods.physical._framing import Framing
from uniattack_data.methods.physical._hands import paint_hands
from uniattack_data.methods.physical._paint import GAMMA, Rng, clouds, over, to_bytes
from uniattack_data.methods.physical._room import SKETCH_SIDE, paint_scene, reflection

SHARP_ROOMS, SHARP_SIDE = 0.8, 640  # a small lens keeps the room in focus, and sharper than the picture
GAIN_ONE = 128  # gain maps are 8-bit, for speed
LEVELS = np.linspace(0, 1, 256)[:, None].repeat(3, axis=1)


class Presentation:
    """All that stays the same through a clip is painted once, so that a frame costs little more than a warp.

    Args:
        source: A frame of the video, which gives the view's size and noise.
        faces: The face's box in each frame that will be shown.
        tilt: The method's setting of that name.
        untrimmed: The chance that the surroundings of the face are shown too.
        ambient: How bright a white wall is to the camera, where 1 fills the sensor.
    """

    def __init__(
        self, source: Image, faces: Array, tilt: float, untrimmed: float, ambient: float, rng: Rng
    ) -> None:
        self._view, self._rng = (source.shape[1], source.shape[0]), rng
        self.framing = Framing(self._view, faces, tilt, untrimmed, rng)
        self.response = Response(rng)
        self.sensor = Sensor(source, faces[0], self.framing.face_height, rng)
        self._ambient = self.response.table(ambient * (1.25 * LEVELS) ** GAMMA)
        holder_x = rng.uniform(0.3, 0.7) if self.framing.held and rng.random() < 0.6 else None
        side = min(max(self._view), SHARP_SIDE) if rng.random() < SHARP_ROOMS else SKETCH_SIDE
        self._room = cv2.resize(self._lit(paint_scene(self._view, holder_x, rng, side)), self._view)

    def mount(self, body: Array, outline: Array, pixels_per_mm: float, glare: float, gain: Array) -> None:
        """Put what carries the picture into the scene. Call it once, before `show`.

        Args:
            body: The paper or the device, as a layer of the canvas's size.
            outline: Its box on the canvas.
            pixels_per_mm: Its scale, which sets the size of the fingers.
            glare: The brightest reflection, as a share of white.
            gain: What multiplies each pixel and channel of the picture.
        """
        framing, rng = self.framing, self._rng
        mirrored = cv2.resize(reflection(framing.picture_size, rng), framing.picture_size) * np.float32(glare)
        gain = gain * (1 - mirrored)
        shine = to_bytes(mirrored)
        self._canvas = to_bytes(body)
        if framing.held:
            behind, before = paint_hands(framing.size, outline, framing.reach, pixels_per_mm, rng)
            behind, fingers = self._lit_layer(behind), self._lit_layer(before)
            self._canvas = to_bytes(over(fingers, over(body, behind)))
            bare = 1 - fingers[framing.window][..., 3:]
            shadow = cv2.blur(before[..., 3], (round(8 * pixels_per_mm) + 1,) * 2)[framing.window]
            gain *= bare * (1 - 0.4 * shadow[..., None])
            shine = to_bytes(mirrored * bare + fingers[framing.window][..., :3])
        self._gain, self._shine = to_bytes(gain, GAIN_ONE), shine

    def show(self, picture: Image) -> Image:
        """The canvas, as 8-bit RGBA, with this picture in its place. The next call draws over it."""
        lit = cv2.add(cv2.multiply(picture, self._gain, scale=1 / GAIN_ONE), self._shine)
        self._canvas[self.framing.window] = cv2.cvtColor(lit, cv2.COLOR_RGB2RGBA)
        return self._canvas

    def shoot(self, canvas: Image, box: Array | None, seconds: float) -> tuple[Image, Array | None]:
        """The frame at this moment, and where a box of the canvas lies in it."""
        homography = self.framing.homography(seconds)
        seen = cv2.warpPerspective(canvas, homography, self._view, borderMode=cv2.BORDER_REPLICATE)
        clear = cv2.cvtColor(cv2.bitwise_not(cv2.extractChannel(seen, 3)), cv2.COLOR_GRAY2RGB)
        image = cv2.add(
            cv2.cvtColor(seen, cv2.COLOR_RGBA2RGB), cv2.multiply(self._room, clear, scale=1 / 255)
        )
        if box is not None:
            (x, y), (left, top, right, bottom) = (box[:2] + box[2:]) / 2, box
            sides = np.array([[(left, y), (x, top), (right, y), (x, bottom)]])
            points = cv2.perspectiveTransform(sides, homography)[0]
            box = np.r_[points.min(axis=0), points.max(axis=0)]
        return self.sensor(image, seconds), box

    def uneven_light(self, strength: float) -> Array:
        """A gain over the canvas that drifts slowly about 1."""
        return np.exp(np.float32(strength) * clouds(self.framing.size, (3, 3), self._rng))

    def _lit(self, colours: Array) -> Image:
        """How the camera records things of these colours in the room's light."""
        return cv2.LUT(to_bytes(colours, 255 / 1.25), self._ambient)

    def _lit_layer(self, layer: Array) -> Array:
        alpha = cv2.merge([layer[..., 3]] * 4)
        colours = self._lit(cv2.cvtColor(layer / np.maximum(alpha, 1e-3), cv2.COLOR_RGBA2RGB))
        return cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA) * (alpha / 255)
