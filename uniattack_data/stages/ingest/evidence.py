"""What the checks of people measure on videos. Each result is kept beside its track, and goes with it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter

from uniattack_data.core.errors import BuildError, is_disk_full
from uniattack_data.core.files import key_of, write_bytes
from uniattack_data.core.progress import with_progress
from uniattack_data.core.records import Array, Video
from uniattack_data.faces.align import RECOGNISER_CROP
from uniattack_data.faces.onnx_files import open_session
from uniattack_data.faces.packs import load_models
from uniattack_data.faces.survey import Sightings, movement, survey, surveyed_frames
from uniattack_data.faces.twins import Difference, differences, scene_of
from uniattack_data.media.decode import read_frames
from uniattack_data.runners.local import run_jobs
from uniattack_data.stages.ingest.tracking import (
    check_unchanged,
    embedding_path,
    key_for_face,
    save_embedding,
    track_of,
)
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.settings import FacePack

VERSION = 1  # of what is measured, and of what the checks make of it
COMPARED_FRAMES = 5
LEAST_SHARE, ENOUGH_FRAMES = 0.25, 25  # a track needs one or the other
Arguments = tuple[Any, ...]  # of one task


class Sighted(BaseModel):
    """Somebody whom a survey saw. The first of a survey is whoever the track follows."""

    landmarks: dict[int, list[tuple[float, float]]]  # in the surveyed frames that show them
    movement: float
    embedding: list[float] | None


_SURVEY, _DIFFERENCES = TypeAdapter(list[Sighted]), TypeAdapter(list[Difference])


@dataclass(frozen=True)
class Evidence:
    """Each method gives its results by `track_key`, and none for a video that cannot be read now."""

    store: Dataset
    pack: FacePack
    workers: int | None

    def embeddings(self, videos: Collection[Video]) -> dict[str, Array]:
        if (file := self.pack.recogniser) is None:
            return {}
        paths = {v.track_key: embedding_path(self.store, v.track_key, file.sha256) for v in videos}
        if not all(map(Path.exists, paths.values())):  # a model that has moved is no fault of any video
            open_session(file)
        jobs = {key: (key, path) for key, path in paths.items()}
        return self._gathered(
            "Recognising", lambda key, _: save_embedding(self.store, file, key), jobs, _vector
        )

    def scenes(self, videos: Collection[Video]) -> dict[str, Array]:
        jobs = {video.track_key: (video, self._path(video, "scene")) for video in videos}
        return self._gathered("Looking for twins", self._save_scene, jobs, _vector)

    def surveys(self, videos: Collection[Video]) -> dict[str, list[Sighted]]:
        recogniser = self.pack.recogniser and self.pack.recogniser.sha256
        jobs = {video.track_key: (video, self._path(video, "survey", recogniser)) for video in videos}
        return self._gathered("Looking for other faces", self._save_survey, jobs, _SURVEY.validate_json)

    def differences(self, pairs: Iterable[tuple[Video, Video]]) -> dict[str, list[Difference]]:
        """Between each fake and the live video beside it."""
        jobs = {fake.track_key: (fake, live, self._path(fake, "twin", live.sha256)) for fake, live in pairs}
        return self._gathered("Comparing fakes", self._save_differences, jobs, _DIFFERENCES.validate_json)

    def following(self, choices: Collection[tuple[Video, Sighted]]) -> dict[str, Video]:
        """Each video with a track of that person, unless they are only fleetingly in it."""
        done = self._run("Tracking other faces", self._retracked, choices)
        return {before.track_key: video for (before, _), video in done if video and not is_fleeting(video)}

    def _gathered(
        self,
        title: str,
        task: Callable[..., None],
        jobs: Mapping[str, Arguments],
        parse: Callable[[bytes], Any],
    ) -> dict[str, Any]:
        """Read the file that each job names last. `task` first writes those that are lacking."""
        self._run(title, task, [job for job in jobs.values() if not job[-1].exists()])
        return {key: parse(path.read_bytes()) for key, (*_, path) in jobs.items() if path.exists()}

    def _run(
        self, title: str, task: Callable[..., Any], jobs: Collection[Arguments]
    ) -> list[tuple[Any, Any]]:
        done = run_jobs(partial(_if_readable, task), jobs, self.workers, lambda *_: None)
        return list(with_progress(title, done, len(jobs))) if jobs else []

    def _path(self, video: Video, kind: str, *parts: object) -> Path:
        return self.store.track_path(video.track_key).with_suffix(f".{kind}-{key_of(VERSION, *parts)[:12]}")

    def _save_scene(self, video: Video, path: Path) -> None:
        check_unchanged(video, self.pack)
        write_bytes(path, scene_of(next(read_frames(video.path)).image).tobytes())

    def _save_survey(self, video: Video, path: Path) -> None:
        check_unchanged(video, self.pack)
        frames = read_frames(video.path, surveyed_frames(video.n_frames))
        people = survey(frames, self.store.track(video.track_key), load_models(self.pack))
        write_bytes(path, _SURVEY.dump_json(list(map(self._described, people))))

    def _described(self, seen: Sightings) -> Sighted:
        recogniser = load_models(self.pack).recogniser
        return Sighted(
            landmarks={index: face.landmarks.round(1).tolist() for index, face in seen.faces.items()},
            movement=movement(seen.crops) if seen.crops else 0,
            embedding=recogniser.enrol(seen.crops).tolist() if recogniser and seen.crops else None,
        )

    def _save_differences(self, fake: Video, live: Video, path: Path) -> None:
        for video in (fake, live):
            check_unchanged(video, self.pack)
        track = self.store.track(fake.track_key)
        wanted = track.tracked[np.linspace(0, fake.n_faces - 1, COMPARED_FRAMES).round().astype(int)]
        frames = {frame.index: frame.image for frame in read_frames(fake.path, set(wanted.tolist()))}
        found = differences(frames, track.boxes, (f.image for f in read_frames(live.path)))
        write_bytes(path, _DIFFERENCES.dump_json(found))

    def _retracked(self, video: Video, person: Sighted) -> Video:
        check_unchanged(video, self.pack)
        video = replace(video, face=key_of(person.landmarks)[:8])
        key = key_for_face(video, self.pack)
        if not self.store.track_path(key).exists():
            crops = [
                RECOGNISER_CROP.align(frame.image, np.array(person.landmarks[frame.index]))
                for frame in read_frames(video.path, person.landmarks)
            ]
            self.store.save_track(key, track_of(video.path, self.pack, person=crops))
        return replace(video, track_key=key, n_faces=len(self.store.track(key).tracked))


def is_fleeting(video: Video) -> bool:
    return video.n_faces < min(LEAST_SHARE * video.n_frames, ENOUGH_FRAMES)


def _if_readable(task: Callable[..., Any], job: Arguments) -> Any:
    try:
        return task(*job)
    except (BuildError, OSError) as error:  # ingest reports the video as missing or unreadable
        if is_disk_full(error):
            raise
        return None


def _vector(content: bytes) -> Array:
    return np.frombuffer(content, np.float32)
