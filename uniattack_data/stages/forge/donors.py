"""Handing a method its donor's face."""

import numpy as np

from uniattack_data.errors import BuildError
from uniattack_data.faces.align import Crop, shapes, transform
from uniattack_data.media.decode import read_frames
from uniattack_data.media.fingerprint import content_hash, stamp
from uniattack_data.methods.base import Faces
from uniattack_data.records import Array, Track, Video
from uniattack_data.stages.forge.plan import Job

OPENING_FRAMES = 250  # a short clip must not pay for decoding a long donor


def check_unchanged(video: Video) -> None:
    if not video.path.exists():
        raise BuildError(f"{video.name} is no longer at {video.path}: run `uad-build ingest` again.")
    if stamp(video.path) != video.stamp and content_hash(video.path) != video.sha256:
        raise BuildError(f"{video.name} has changed since it was tracked: run `uad-build ingest` again.")


class CorpusDonor:
    def __init__(self, job: Job, owner: Track) -> None:
        if not job.donor_videos:
            raise BuildError(f"Nobody else in the {job.video.split} split has a live video to be the donor.")
        self._tracks = [(video, job.dataset.track(video.track_key)) for video in job.donor_videos]
        self._owner = owner
        self.used: list[Video] = []

    def faces(self, crop: Crop, limit: int) -> Faces:
        pose = _mean_shape(self._owner)
        video, track = min(self._tracks, key=lambda pair: float(np.linalg.norm(_mean_shape(pair[1]) - pose)))
        check_unchanged(video)
        self.used = [video]
        opening = track.tracked[:OPENING_FRAMES]
        wanted = set(opening[np.linspace(0, len(opening) - 1, limit).astype(int)].tolist())
        crops, landmarks = [], []
        for _, frame in zip(wanted, read_frames(video.path, wanted), strict=False):
            matrix = crop.matrix(track.landmarks[frame.index])
            crops.append(crop.cut(frame.image, matrix))
            landmarks.append(transform(track.landmarks[frame.index], matrix))
        return Faces(crops, np.stack(landmarks))

    def portraits(self) -> Array:
        self.used = [video for video, _ in self._tracks]
        return np.concatenate([track.portraits for _, track in self._tracks])


def _mean_shape(track: Track) -> Array:
    return shapes(track.landmarks[track.tracked[:OPENING_FRAMES]]).mean(axis=0)
