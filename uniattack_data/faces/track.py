"""Following one person through a video, and smoothing the track without lag."""

from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache

import cv2
import numpy as np

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import Array, Face, Image, Track
from uniattack_data.faces.align import RECOGNISER_CROP
from uniattack_data.faces.locate import SAME_PLACE, in_frame, in_window, overlap
from uniattack_data.faces.packs import FaceModels
from uniattack_data.faces.recognise import Recogniser
from uniattack_data.media.decode import Frame

VERSION = 2
THOROUGH_EVERY = 12  # frames between the searches for tiny and turned faces, which cost ten times more
PORTRAITS = 4
REMEMBERED_APPEARANCES = 64
# Correlations between thumbnails of aligned faces.
SAME_AS_LAST_FRAME = 0.87
SAME_AS_EARLIER = 0.82
WINDOW_SECONDS = 0.36  # of the smoothing
SHORTEST_WINDOW = 5
# Jitter is small. A larger correction means real motion or a cut, which must not be smeared.
LARGEST_CORRECTION = 0.02  # of the box's width
GAP = np.full(14, np.nan, np.float32)


def track_face(frames: Iterable[Frame], models: FaceModels, person: Sequence[Image] = ()) -> Track:
    """Follow one person through every frame of a video. Frames without them are gaps."""
    follower = Follower(models, person)
    for frame in frames:
        follower.face_in(frame)
    return follower.track()


class Follower:
    """Follows one person from frame to frame.

    Args:
        models: The detector, and the recogniser if there is one.
        person: Aligned crops of whom to follow. By default, the largest face of the first frame that has any.
    """

    def __init__(self, models: FaceModels, person: Sequence[Image] = ()) -> None:
        self._detector = models.detector
        self._identity = Reidentifier(models.recogniser, person)
        self._last: Face | None = None
        self._rows = bytearray()
        self._seconds = 0.0

    def face_in(self, frame: Frame) -> Face | None:
        """The person's face in the next frame, as it is detected."""
        self._last = face = self._found(frame.image, thorough=frame.index % THOROUGH_EVERY == 0)
        row = GAP if face is None else np.append(face.box, face.landmarks)
        self._rows += row.astype(np.float32).tobytes()
        self._seconds += float(frame.duration * frame.time_base)
        return face

    def track(self) -> Track:
        """All the faces so far, smoothed."""
        if not self._identity.portraits:
            raise BuildError("No face was found in any frame.")
        raw = np.frombuffer(self._rows, np.float32).reshape(-1, GAP.size)
        smoothed = smooth(raw, raw[:, 2] - raw[:, 0], len(raw) / self._seconds)
        return Track(smoothed[:, :4], smoothed[:, 4:].reshape(-1, 5, 2), np.stack(self._identity.portraits))

    def _found(self, image: Image, thorough: bool) -> Face | None:
        accept = self._identity.accept
        if (last := self._last) is not None:
            for face in in_window(self._detector, image, last):
                if accept(image, face, continuous=overlap(face.box, last.box) >= SAME_PLACE):
                    return face
        faces = in_frame(self._detector, image, thorough)
        return next((face for face in faces if accept(image, face, continuous=False)), None)


class Reidentifier:
    """Tells the person being followed from anyone else. The recogniser is asked only on abrupt changes."""

    def __init__(self, recogniser: Recogniser | None, person: Sequence[Image] = ()) -> None:
        self._recogniser = recogniser
        self._person = person
        self._appearances = deque(map(appearance_of, person), maxlen=REMEMBERED_APPEARANCES)
        self._last_appearance = self._appearances[0] if person else np.empty(0, np.float32)
        self._template: Array | None = None
        self._seen = 0
        self._stride = 1
        self.portraits: list[Image] = []

    def accept(self, image: Image, face: Face, continuous: bool) -> bool:
        """Say whether this is the person, and if so learn from it. The first face known is the person."""
        crop = RECOGNISER_CROP.align(image, face.landmarks)
        appearance = appearance_of(crop)
        if self._appearances:
            steady = continuous and appearance @ self._last_appearance >= SAME_AS_LAST_FRAME
            if not (steady or self._recognises(crop, appearance)):
                return False
        self._last_appearance = appearance
        if not self._appearances or appearance @ self._appearances[-1] < (1 + SAME_AS_EARLIER) / 2:
            self._appearances.append(appearance)
        self._keep_portrait(crop)
        return True

    def _recognises(self, crop: Image, appearance: Array) -> bool:
        if self._recogniser is None:
            return bool(
                np.max(np.stack([*self._appearances, self._last_appearance]) @ appearance) >= SAME_AS_EARLIER
            )
        if self._template is None:
            self._template = self._recogniser.enrol([*self._person, *self.portraits])
        return bool(self._recogniser.embed(crop) @ self._template >= self._recogniser.threshold)

    def _keep_portrait(self, crop: Image) -> None:
        """Keep a few crops spread over a clip of unknown length, by halving them whenever they fill up."""
        if self._seen % self._stride == 0:
            if len(self.portraits) == PORTRAITS:
                self.portraits = self.portraits[::2]
                self._stride = self._stride * 2
            self.portraits.append(crop)
            self._template = None
        self._seen += 1


def appearance_of(crop: Image) -> Array:
    """A cheap appearance descriptor: a high-passed thumbnail of the face, as a unit vector."""
    small = cv2.resize(crop[16:112, 16:96], (20, 24), interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 2.5)).ravel()
    return detail / (np.linalg.norm(detail) + 1e-6)


def smooth(
    points: Array,
    widths: Array,
    frame_rate: float,
    seconds: float = WINDOW_SECONDS,
    most: float = LARGEST_CORRECTION,
) -> Array:
    """Savitzky-Golay filter the rows of `points` between gaps, which hold NaN."""
    window = max(SHORTEST_WINDOW, round(seconds * min(frame_rate, 240)) | 1)
    smoothed = points.copy()
    edges = np.flatnonzero(np.diff(np.r_[False, ~np.isnan(widths), False]))
    for start, stop in edges.reshape(-1, 2):
        length = min(window, (stop - start - 1) | 1)
        if length >= SHORTEST_WINDOW:
            run = points[start:stop]
            fit = _quadratic_fit(length)
            half = length // 2
            middle = np.lib.stride_tricks.sliding_window_view(run, length, axis=0) @ fit[half]
            fitted = np.r_[fit[:half] @ run[:length], middle, fit[half + 1 :] @ run[-length:]]
            limit = most * widths[start:stop, None]
            smoothed[start:stop] += np.clip(fitted - run, -limit, limit)
    return smoothed


@cache
def _quadratic_fit(length: int) -> Array:
    # scipy.signal has this filter, and takes longer to import than a short clip takes to track.
    basis = np.vander(np.linspace(-1, 1, length), 3)
    return basis @ np.linalg.pinv(basis)
