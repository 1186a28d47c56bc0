"""Handing a method the faces of its owner and its donor."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import Array, Track, Video
from uniattack_data.faces.align import Crop, shapes, transform
from uniattack_data.media.decode import read_frames
from uniattack_data.methods.base import OPENING_FRAMES, Faces
from uniattack_data.stages.forge.plan import Job
from uniattack_data.stages.forge.selection import best_frames
from uniattack_data.stages.ingest.tracking import check_unchanged


class VideoFootage:
    def __init__(self, video: Video, track: Track, batch_size: int) -> None:
        self.video = video
        self.track = track
        self._batch_size = batch_size
        self.path = video.path
        self.is_still = video.kind == "still"

    def faces(self, crop: Crop, limit: int) -> Faces:
        opening = best_frames(self.track)[:OPENING_FRAMES]
        frames = np.unique(opening[np.linspace(0, len(opening) - 1, limit).astype(int)]).tolist()
        return next(self._batches(crop, frames, len(frames)))

    def stream(self, crop: Crop, frames: Sequence[int]) -> Iterator[Faces]:
        return self._batches(crop, frames, self._batch_size)

    def _batches(self, crop: Crop, frames: Sequence[int], size: int) -> Iterator[Faces]:
        wanted = set(map(int, frames))
        aligned = (
            (crop.cut(frame.image, matrix), transform(landmarks, matrix), frame.index)
            for frame in islice(read_frames(self.video.path, wanted), len(wanted))
            for landmarks in [self.track.landmarks[frame.index]]
            for matrix in [crop.matrix(landmarks)]
        )
        while batch := list(islice(aligned, size)):
            crops, points, indices = zip(*batch, strict=True)
            yield Faces(list(crops), np.stack(points), indices)


class CorpusDonor:
    def __init__(self, job: Job, videos: list[Video], owner: Track) -> None:
        if not videos:
            raise BuildError(
                f"Nobody else in the {job.video.split} split has a readable live video to be the donor."
            )
        self._job = job
        self._owner = owner
        tracks = {video: job.dataset.track(video.track_key) for video in videos}
        self._tracks = {video: track for video, track in tracks.items() if len(track.usable)}
        if not self._tracks:
            raise BuildError("The donor's face is turned, covered, upside down or smeared in every frame.")
        self.used: list[Video] = []

    @property
    def video(self) -> Video:
        return self._nearest.video

    @property
    def track(self) -> Track:
        return self._nearest.track

    @property
    def path(self) -> Path:
        return self._nearest.path

    @property
    def is_still(self) -> bool:
        return self._nearest.is_still

    def faces(self, crop: Crop, limit: int) -> Faces:
        return self._nearest.faces(crop, limit)

    def stream(self, crop: Crop, frames: Sequence[int]) -> Iterator[Faces]:
        return self._nearest.stream(crop, frames)

    def portraits(self) -> Array:
        self.used = list(self._tracks)
        return np.concatenate([track.portraits for track in self._tracks.values()])

    @cached_property
    def _nearest(self) -> VideoFootage:
        pose = _mean_shape(self._owner)
        video = min(self._tracks, key=lambda v: float(np.linalg.norm(_mean_shape(self._tracks[v]) - pose)))
        check_unchanged(video, self._job.settings.faces)
        self.used = self.used or [video]
        return VideoFootage(video, self._tracks[video], self._job.batch_size)


def _mean_shape(track: Track) -> Array:
    return shapes(track.landmarks[best_frames(track)[:OPENING_FRAMES]]).mean(axis=0)
