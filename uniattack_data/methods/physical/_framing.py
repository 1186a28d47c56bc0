"""Where a presented picture lies in the camera's view.

The picture, its border and the hands are painted flat on a canvas, which is then seen in perspective.
"""

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image
from uniattack_data.methods.physical._paint import Rng, Size, log_uniform

SMALLEST_FACE = 72  # pixels; a face is not shrunk below this, or it would be lost
CLOSE_UPS = 0.07  # a careful attacker keeps the edges out of view
ZOOMS = (0.45, 0.85)  # otherwise a face on paper or a screen is smaller in the view than a live one
# The least and most that is shown left of, above, right of and below the face, in heights of the face.
PORTRAIT = (0.15, 0.25, 0.15, 0.2), (0.4, 0.5, 0.4, 0.8)
UPRIGHT = (0.35, 0.6, 0.35, 0.6), (0.7, 1.5, 0.7, 1.5)
WHOLE = (1, 1, 1, 1), (2.5, 2.5, 2.5, 2.5)
STANDS = 0.12  # the share that rest on something, and do not sway
RADIANS_PER_TILT = np.array([4, 4, 3])  # pitch, yaw, roll
SPREADS = (0.004, 0.009)  # of the face's height: how far ink, or a panel and its glass, blurs a point
SWAY = 0.003  # of the view's shorter side


class Framing:
    """Draws the part of the source that is shown, its size and its pose.

    Attributes:
        size: The canvas's width and height.
        picture: The box of the canvas that the picture fills.
        reach: The box of the canvas in which the face ever is.
        face_height: In pixels of the canvas, which are about those of the view.
        held: Whether it is held by hand.
    """

    def __init__(self, view: Size, faces: Array, tilt: float, untrimmed: float, rng: Rng) -> None:
        """`Presentation` describes the arguments."""
        extent, height = np.array(view), float(np.median(faces[:, 3] - faces[:, 1]))
        reach = np.r_[faces[:, :2].min(axis=0), faces[:, 2:].max(axis=0)].clip(0, np.tile(extent, 2))
        centre, span = (reach[:2] + reach[2:]) / 2, np.maximum(reach[2:] - reach[:2], 1)
        close_up = rng.random() < CLOSE_UPS
        zoom = rng.uniform(1, 1.25) if close_up else log_uniform(rng, *ZOOMS)
        self._zoom = min(max(zoom, min(1, SMALLEST_FACE / height)), *(0.9 * extent / span))
        margins = rng.uniform(*(WHOLE if close_up else UPRIGHT if rng.random() < untrimmed else PORTRAIT))
        shown = (
            np.rint(reach + height * np.multiply(margins, (-1, -1, 1, 1)))
            .clip(0, np.tile(extent, 2))
            .astype(int)
        )
        slack = np.maximum(extent - 1.25 * self._zoom * span, 0) / 2
        place = centre if close_up else extent / 2 + slack * rng.triangular(-1, 0, 1, 2)
        place = np.clip(place, extent / 2 - slack, extent / 2 + slack)
        pose = _shift(place) @ _perspective(tilt * RADIANS_PER_TILT * rng.triangular(-1, 0, 1, 3), max(view))

        corners = np.array([(0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]) * (*view, 1) @ np.linalg.inv(pose).T
        seen = corners[:, :2] / np.maximum(corners[:, 2:], 0.5)  # a steep plane would run to the horizon
        low, high = seen.min(axis=0) - 0.04 * min(view), seen.max(axis=0) + 0.04 * min(view)
        self._pose, self._origin = pose @ _shift(low), centre + low / self._zoom
        self.size: Size = round(high[0] - low[0]), round(high[1] - low[1])
        # What lies beyond the canvas is never seen, so it is not cut from the source.
        visible = np.r_[np.ceil(self._origin), np.floor(self._origin + np.divide(self.size, self._zoom))]
        self._shown = np.r_[np.maximum(shown[:2], visible[:2]), np.minimum(shown[2:], visible[2:])].astype(
            int
        )
        self.picture = np.rint(self.on_canvas(self._shown)).astype(int)
        self.reach, self.face_height = self.on_canvas(reach), height * self._zoom
        self._spread = self.face_height * log_uniform(rng, *SPREADS)
        self.held = rng.random() >= STANDS
        self._hertz, self._phase = rng.uniform((0.2, 0), (1.6, 2 * np.pi), (3, 3, 2)).transpose(2, 0, 1)
        self._hertz[0] /= 5  # the arm drifts slowly and far, while the hand trembles
        sway = self.held * SWAY * log_uniform(rng, 0.3, 1.5)
        self._sway = sway * np.outer((4, 1, 0.5), (min(view), min(view), 3))

    @property
    def window(self) -> tuple[slice, slice]:
        """The picture's rows and columns of the canvas."""
        left, top, right, bottom = self.picture
        return slice(top, bottom), slice(left, right)

    @property
    def picture_size(self) -> Size:
        return int(self.picture[2] - self.picture[0]), int(self.picture[3] - self.picture[1])

    def cut(self, image: Image) -> Image:
        """The part of a source frame that is shown, at its size on the canvas."""
        left, top, right, bottom = self._shown
        picture = cv2.resize(image[top:bottom, left:right], self.picture_size)
        return cv2.GaussianBlur(picture, (2 * round(2 * self._spread) + 1,) * 2, self._spread)

    def on_canvas(self, box: Array) -> Array:
        return (box - np.tile(self._origin, 2)) * self._zoom

    def homography(self, seconds: float) -> Array:
        """From the canvas to the view."""
        x, y, roll = (self._sway * np.sin(2 * np.pi * self._hertz * seconds + self._phase)).sum(axis=0)
        middle = np.divide(self.size, 2)
        turn = cv2.Rodrigues(np.array([0, 0, roll]))[0]
        return self._pose @ _shift(middle + np.array([x, y])) @ turn @ _shift(-middle)


def _shift(offset: Array) -> Array:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]])


def _perspective(angles: Array, longer_side: float) -> Array:
    """A plane that is turned about its origin, through a lens that sees about 50 degrees."""
    rotation = cv2.Rodrigues(angles)[0]
    return np.c_[rotation[:, :2] / [[1], [1], [1.1 * longer_side]], (0, 0, 1)]
