"""Cutting the verified key frames of samples into the crops that manifests name."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import key_of
from uniattack_data.core.progress import progress
from uniattack_data.core.records import ATTACKED, Array, FrameResult, Image, Sample, Track, Video
from uniattack_data.core.tables import from_cells, read_rows
from uniattack_data.faces.align import NATIVE_CROP
from uniattack_data.faces.controls import Alignment, alignment_of, control_frame
from uniattack_data.faces.crops import crop_window, detector_crop
from uniattack_data.faces.depth import DEPTH, depth_crop
from uniattack_data.media.decode import read_at, read_frames
from uniattack_data.media.images import write_png
from uniattack_data.runners.local import run_jobs
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.manifests import ManifestRow, Manifests

CROP, MASK, CONTROL = ".png", ".mask.png", ".control.png"


class CropSettings(BaseModel, frozen=True):
    size: int
    margin: float


class KeyFrame(NamedTuple):
    frame: int  # in the source
    place: int  # in the sample
    pts: int
    box: tuple[float, ...]
    landmarks: tuple[float, ...] | None
    alignment: Alignment | None = None
    unfooled: bool = False


Drawn = dict[str, list[KeyFrame]]  # by sample


@dataclass
class Lines:
    """Each row as its line of text, which is made once however many protocols hold it."""

    of_rows: dict[tuple[str, int], str] = field(default_factory=dict)
    of_controls: dict[tuple[str, int], list[str]] = field(default_factory=dict)  # by the live sample

    def rows(self, table: Drawn) -> Iterator[str]:
        return (self.of_rows[name, key.frame] for name, keys in table.items() for key in keys)

    def controls(self, table: Drawn) -> Iterator[str]:
        """The control of each edit of the table's live frames."""
        for name, keys in table.items():
            for key in keys:
                yield from self.of_controls.get((name, key.frame), ())


@dataclass(frozen=True)
class _SampleCut:
    sample: Sample
    live: Sample | None  # what an edit's controls are made from
    track_key: str
    folder: Path
    files: dict[KeyFrame, dict[str, str]]  # the name of each kind of picture


def key_frames_of(sample: Sample) -> list[KeyFrame]:
    """The verified key frames, and the perturbed ones that did not fool their victim."""
    if sample.verdicts is None or not sample.verdicts.exists():
        raise BuildError(f"Files of sample {sample.sample_id} are missing: run `uad-build forge` again.")
    frames = []
    for place, row in enumerate(read_rows(sample.verdicts)):
        if row.get("key") == "1" and row.get("verdict") in ATTACKED:
            r = from_cells(FrameResult, row, sample.verdicts, sample.verdicts)
            unfooled = r.verdict == "not_fooled"
            if r.box and (r.linf or not unfooled):
                frames.append(KeyFrame(r.frame, place, r.pts, r.box, r.landmarks, r.alignment, unfooled))
    return frames


def union(tables: Iterable[Drawn]) -> Drawn:
    """Every frame that any of the tables holds, in order."""
    frames: dict[str, set[KeyFrame]] = defaultdict(set)
    for table in tables:
        for name, keys in table.items():
            frames[name].update(keys)
    return {name: sorted(frames[name]) for name in sorted(frames)}


def make_crops(
    corpus: Corpus,
    samples: list[Sample],
    wanted: Drawn,
    manifests: Manifests,
    crop: CropSettings,
    workers: int | None,
) -> Lines:
    """Cut what is wanted and is not there yet, and delete every other crop."""
    lives = {sample.video_id: sample for sample in samples if sample.family == "live"}
    on_disk = manifests.crop_names()
    lines, pending, names = Lines(), [], {}
    track = lru_cache(1)(corpus.dataset.track)
    for sample in samples:
        name = sample.sample_id
        video = corpus.videos[sample.video_id]
        folder = manifests.crops / name
        digest = key_of(sample.key, crop.model_dump())[:10]
        live = lives.get(sample.video_id) if sample.family == "deepfake" and sample.mask else None
        controlled = {key.frame for key in wanted[live.sample_id]} if live else set()
        files = {}
        for key in wanted[name]:
            kinds = [CROP, MASK] if sample.mask else [CROP]
            if sample.family == "live" and corpus.settings.faces.mesh:
                kinds.append(DEPTH)
            if key.frame in controlled:
                kinds.append(CONTROL)
            files[key] = {kind: f"{key.frame:06}-{digest}{kind}" for kind in kinds}
            points = np.reshape(key.landmarks or _tracked(key, track(video.track_key), sample), (5, 2))
            row = _row(sample, key, _in_crop(points, key, video, crop), folder, files[key])
            lines.of_rows[name, key.frame] = manifests.line(row)
            if live and row.control:
                control = replace(
                    row, path=row.control, label=0, family="live", method="control", mask=None, control=None
                )
                lines.of_controls.setdefault((live.sample_id, key.frame), []).append(manifests.line(control))
        names[name] = {file for kinds_of_file in files.values() for file in kinds_of_file.values()}
        if not names[name].issubset(on_disk.get(name, ())):
            pending.append(_SampleCut(sample, live, video.track_key, folder, files))
    manifests.keep_only_crops(names, on_disk)
    jobs = [list(cuts) for _, cuts in groupby(pending, lambda cut: cut.sample.video_id)]
    with progress("Cropping", len(pending)) as advance:
        for cuts, _ in run_jobs(partial(_cut_video, corpus.dataset, crop), jobs, workers, _crashed):
            advance(len(cuts))
    return lines


def _tracked(key: KeyFrame, track: Track, sample: Sample) -> Array:
    """The landmarks of a frame whose verdict holds only a box. A simulated capture has moved the face."""
    points = track.landmarks[key.frame]
    if not sample.simulated:
        return points
    was, box = track.boxes[key.frame], np.array(key.box)
    return (points - was[:2]) / (was[2:] - was[:2]) * (box[2:] - box[:2]) + box[:2]


def _in_crop(points: Array, key: KeyFrame, video: Video, crop: CropSettings) -> tuple[float, ...]:
    left, top, side = crop_window(np.array([video.width, video.height]), np.array(key.box), crop.margin)
    scaled = (points.astype(float) - (left - 0.5, top - 0.5)) * (crop.size / side) - 0.5
    return tuple(scaled.round(1).ravel().tolist())


def _row(
    sample: Sample, key: KeyFrame, landmarks: tuple[float, ...], folder: Path, files: dict[str, str]
) -> ManifestRow:
    return ManifestRow(
        path=folder / files[CROP],
        label=int(sample.family != "live"),
        family=sample.family,
        method=sample.method,
        subject=sample.subject,
        donor_subject=sample.donor_subject,
        sample_id=sample.sample_id,
        frame=key.frame,
        victim=sample.victim,
        simulated=sample.simulated,
        video_id=sample.video_id,
        imported=sample.imported,
        not_checked=" ".join(sample.not_checked),
        landmarks=landmarks,
        mask=folder / files[MASK] if MASK in files else None,
        control=folder / files[CONTROL] if CONTROL in files else None,
        attack_category=sample.category,
        unfooled=key.unfooled,
    )


def _cut_video(dataset: Dataset, crop: CropSettings, cuts: list[_SampleCut]) -> None:
    track = cache(partial(dataset.track, cuts[0].track_key))  # most crops need none
    for cut in cuts:
        _cut(cut, crop, track)


def _cut(cut: _SampleCut, crop: CropSettings, track: Callable[[], Track]) -> None:
    path, mask = _clip_of(cut.sample), cut.sample.mask
    live_frames = _live_frames(cut)
    masks = read_frames(mask, {key.place for key in cut.files}) if mask else None
    for (key, files), image in zip(cut.files.items(), read_at(path, [k.pts for k in cut.files]), strict=True):
        pictures = {CROP: image}
        if masks:
            if (frame := next(masks, None)) is None:
                raise BuildError(f"{mask} is cut off: delete it and run `uad-build forge` again.")
            pictures[MASK] = np.ascontiguousarray(frame.image[..., 0])
        if CONTROL in files:
            alignment = key.alignment or _usual_alignment(track(), key.frame)
            pictures[CONTROL] = control_frame(next(live_frames), pictures[MASK], alignment)
        box = np.array(key.box)
        for kind, picture in pictures.items():
            write_png(cut.folder / files[kind], detector_crop(picture, box, crop.size, crop.margin))
        if DEPTH in files:
            depth = depth_crop(track(), key.frame, np.array(image.shape[1::-1]), box, crop.size, crop.margin)
            write_png(cut.folder / files[DEPTH], depth)


def _clip_of(sample: Sample) -> Path:
    if sample.path is None or not sample.path.exists() or (sample.mask and not sample.mask.exists()):
        raise BuildError(f"Sample {sample.sample_id} is missing: run `uad-build forge` again.")
    return sample.path


def _live_frames(cut: _SampleCut) -> Iterator[Image]:
    """The live frame of each control, in order."""
    assert cut.live is not None
    path = _clip_of(cut.live)
    pts = {key.frame: key.pts for key in key_frames_of(cut.live)}
    yield from read_at(path, [pts[key.frame] for key, files in cut.files.items() if CONTROL in files])


def _usual_alignment(track: Track, frame: int) -> Alignment:
    """For samples that 0.2.0 forged, which did not record theirs."""
    return alignment_of(NATIVE_CROP.sized_for(track.landmarks[track.tracked]), track.landmarks[frame])


def _crashed(cuts: list[_SampleCut], reason: str) -> None:
    raise BuildError(f"The samples of video {cuts[0].sample.video_id} could not be cropped. {reason}")
