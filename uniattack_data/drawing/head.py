"""A head that is painted once and then posed."""

import cv2
import numpy as np

from .canvas import Array, Canvas, overlay, ramp, to_layer
from .eyes import Eyes
from .facial_hair import add_beard, add_brows
from .glasses import paint_glasses
from .hair import paint_hair
from .lighting import Light
from .motion import Pose
from .mouth import Mouth
from .skin import paint_skin
from .traits import Person

JAW_TRAVEL = 0.4  # how far the chin drops for each unit of gap between the lips


class Head:
    def __init__(self, person: Person, light: Light, scale: float) -> None:
        self.canvas = canvas = Canvas.covering(66, -80, 108, scale)
        face_canvas, self._face_window = canvas.crop(54, -64, 80)
        face, self._coverage = paint_skin(face_canvas, person, light)
        face = add_beard(add_brows(face, face_canvas, person), face_canvas, person)
        self._face = to_layer(face, self._coverage)
        self._eyes = Eyes(face_canvas, person, light, face)
        self._mouth = Mouth(face_canvas, person, face)
        self._front = paint_hair(canvas, person, light)
        if person.glasses:
            self._front = overlay(paint_glasses(canvas, person), self._front)

        # Parallax uses a smooth stand-in for the relief, so that the warp never folds over.
        self._depth = 34 * canvas.blob(0, 14, 40, 62) + 10 * canvas.blob(0, person.nose_y - 2, 8, 11)
        self._jaw = ramp(canvas.y, person.mouth_y - 10, person.mouth_y + 14) * ramp(np.abs(canvas.x), 48, 14)
        self._jaw *= ramp(canvas.y, 106, person.chin_y + 4)
        self._rows, self._columns = np.indices(canvas.shape, dtype=np.float32)
        eye, mouth, mouth_y = person.eye_x, person.mouth_half_width, person.mouth_y
        points = [(-eye, 0), (eye, 0), (0, person.nose_y), (-mouth, mouth_y), (mouth, mouth_y)]
        self._landmarks = (np.array(points) - canvas.origin) * scale

    def paint(self, pose: Pose) -> Array:
        """Return the head as a layer, facing the camera, with the eyes and lips of `pose`."""
        layer = np.zeros_like(self._front)
        face = layer[self._face_window]
        face[:] = self._face
        for window, picture in (
            (self._eyes.window, self._eyes.paint(pose.eye_closure, pose.gaze)),
            (self._mouth.window, self._mouth.paint(pose.lip_gap)),
        ):
            face[window] = to_layer(picture, self._coverage[window])
        return overlay(layer, self._front)

    def turn(self, pose: Pose) -> tuple[Array, Array]:
        """Return the `cv2.remap` map that turns the head and drops its jaw, and the moved landmarks."""
        scale = self.canvas.scale
        right = self._depth * (pose.yaw * scale)
        down = self._depth * (pose.pitch * scale) + self._jaw * (JAW_TRAVEL * pose.lip_gap * scale)
        source = cv2.merge([self._columns - right, self._rows - down])
        # The map runs from destination to source, so iterate to find where each point ends up.
        points = self._landmarks
        for _ in range(3):
            lookup = points.astype(np.float32)[None]
            points = points + self._landmarks - cv2.remap(source, lookup, None, cv2.INTER_LINEAR)[0]
        return source, points
