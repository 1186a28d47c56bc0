"""Tracking the videos of an ingest, each only once."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from uniattack_data.core.errors import BuildError, reason_for
from uniattack_data.core.files import key_of, write_bytes
from uniattack_data.core.progress import progress
from uniattack_data.core.records import Array, Image, Track, Video
from uniattack_data.faces import track
from uniattack_data.faces.mesh_pack import load_mesh_models
from uniattack_data.faces.mesh_track import track_with_mesh
from uniattack_data.faces.packs import load_models
from uniattack_data.faces.recognise import load_recogniser
from uniattack_data.media.decode import conversions_of, read_frames
from uniattack_data.media.fingerprint import content_hash, stamp
from uniattack_data.media.overlap import ahead
from uniattack_data.runners import runner_for
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.presence import looked_for
from uniattack_data.store.settings import FacePack, ModelFile

SAME_WITHIN = 1  # pixel or grey level, which arithmetic differs by between machines
MEASURED = ("stamp", "sha256", "track_key", "track_version", "n_frames", "n_faces", "width", "height", "face")


def track_videos(
    store: Dataset,
    pack: FacePack,
    videos: list[Video],
    listed: list[Video],
    workers: int | None,
    ray: str | None = None,
    device: str = "cpu",
) -> list[Video]:
    known = {video.path: video for video in listed if video.track_key and video.presence != "replaced"}
    by_content = {video.sha256: video for video in listed if video.track_key}
    done = []
    pending = []
    for video in videos:
        before = known.get(video.path)
        if video.status == "failed":
            done.append(video)
        elif before and _unchanged(store, before, video):
            done.append(replace(video, **{name: getattr(before, name) for name in MEASURED}))
        else:
            pending.append(video)
    with (
        runner_for(ray if pending else None, device if pending else "cpu") as runner,
        progress("Tracking faces", len(pending)) as advance,
    ):
        task = partial(_track_video, store, pack, runner.device)
        for _, video in runner.run_jobs(task, pending, workers, _failed, device=runner.device):
            done.append(_with_earlier_track(store, video, by_content.get(video.sha256)))
            advance(1)
    store.remove_partial_files()  # those of workers that crashed
    return done


def stamp_of(video: Video) -> str:
    """Changes with the file, and with whatever else decides its track."""
    return key_of(stamp(video.path), track.VERSION)


def check_unchanged(video: Video, pack: FacePack) -> None:
    if (source := looked_for(video)).presence != "present":
        raise BuildError(f"{video.name}: {source.reason}")
    if stamp_of(video) == video.stamp:
        return
    if key_for_face(replace(video, sha256=content_hash(video.path)), pack) != video.track_key:
        raise BuildError(f"{video.name} has changed since it was tracked: run `uad-build ingest` again.")


def key_for_face(video: Video, pack: FacePack) -> str:
    key = _track_key(video.path, video.sha256, pack, video.track_version)
    return key_of(key, video.face) if video.face else key


def track_of(path: Path, pack: FacePack, device: str = "cpu", person: Sequence[Image] = ()) -> Track:
    frames, models = ahead(read_frames(path)), load_models(pack, device)
    if pack.mesh:
        return track_with_mesh(frames, track.Follower(models, person), load_mesh_models(pack.mesh))
    return track.track_face(frames, models, person)


def embedding_path(store: Dataset, key: str, recogniser_hash: str) -> Path:
    """Named after its track, so that it is deleted with it when the person withdraws."""
    return store.track_path(key).with_suffix(f".face-{recogniser_hash[:12]}")


def save_embedding(store: Dataset, recogniser: ModelFile, key: str) -> None:
    write_bytes(embedding_path(store, key, recogniser.sha256), _enrolled(store, recogniser, key).tobytes())


def embedding_of(store: Dataset, recogniser: ModelFile, key: str) -> Array:
    """The person in a track, as ingest enrolled them, or else enrolled now."""
    kept = embedding_path(store, key, recogniser.sha256)
    if kept.exists():
        return np.fromfile(kept, np.float32)
    face = _enrolled(store, recogniser, key)
    with suppress(OSError):  # the dataset may be read-only
        write_bytes(kept, face.tobytes())
    return face


def _enrolled(store: Dataset, recogniser: ModelFile, key: str) -> Array:
    return load_recogniser(recogniser).enrol(store.track(key).portraits).astype(np.float32)


def _track_key(path: Path, sha256: str, pack: FacePack, version: int) -> str:
    return key_of(sha256, pack.track_key, version, *conversions_of(path))


def _unchanged(store: Dataset, before: Video, video: Video) -> bool:
    try:
        relabelled = before.face and before.family != video.family  # an attack's face is chosen otherwise
        return (
            not relabelled and before.stamp == stamp_of(video) and store.track_path(before.track_key).exists()
        )
    except OSError:
        return False


def _with_earlier_track(store: Dataset, video: Video, before: Video | None) -> Video:
    """A new tracker that finds the same faces leaves the video's samples as they are."""
    if before is None or video.status == "failed" or not store.track_path(before.track_key).exists():
        return video
    if before.face and before.family == video.family:
        return replace(video, **{name: getattr(before, name) for name in MEASURED if name != "stamp"})
    if before.track_version == video.track_version:
        return video
    old, new = store.track(before.track_key), store.track(video.track_key)
    if not _same_faces(old, new):
        return video
    return replace(video, track_key=before.track_key, track_version=before.track_version)


def _same_faces(old: Track, new: Track) -> bool:
    """Portraits are compared on average: at an edge, the least shift changes a pixel by several levels."""
    places = (old.boxes, new.boxes), (old.landmarks, new.landmarks)
    return (
        all(a.shape == b.shape and np.allclose(a, b, atol=SAME_WITHIN, equal_nan=True) for a, b in places)
        and old.portraits.shape == new.portraits.shape
        and np.abs(old.portraits.astype(int) - new.portraits).mean() <= SAME_WITHIN
    )


def _failed(video: Video, reason: str) -> Video:
    return replace(video, status="failed", reason=reason)


def _track_video(store: Dataset, pack: FacePack, device: str, video: Video) -> Video:
    store.settings()  # on a cluster, this shows that the node sees the dataset
    load_models(pack, device)  # a missing model is no fault of this video, so it stops the command
    if pack.mesh:
        load_mesh_models(pack.mesh)
    try:
        video = replace(video, stamp=stamp_of(video))
        first = next(read_frames(video.path))  # what is past a limit is refused before it is hashed
        video = replace(video, sha256=content_hash(video.path))
        key = _track_key(video.path, video.sha256, pack, track.VERSION)
        if not store.track_path(key).exists():
            store.save_track(key, track_of(video.path, pack, device))
        found = store.track(key)
        height, width = first.image.shape[:2]
    except Exception as error:
        source = looked_for(video)  # a decoder calls a file that it may not open damaged
        return _failed(video, source.reason or reason_for(error))
    if pack.recogniser and not embedding_path(store, key, pack.recogniser.sha256).exists():
        save_embedding(store, pack.recogniser, key)  # here, where the work is spread over a cluster
    return replace(
        video,
        track_key=key,
        track_version=track.VERSION,
        n_frames=len(found.boxes),
        n_faces=len(found.tracked),
        width=width,
        height=height,
    )
