"""Cutting the verified key frames of samples into the crops that manifests name."""

import shutil
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from uniattack_data.dataset import Dataset
from uniattack_data.errors import BuildError, invalid
from uniattack_data.faces.align import NATIVE_CROP
from uniattack_data.faces.crops import detector_crop
from uniattack_data.files import key_of
from uniattack_data.manifests import ManifestRow, Manifests
from uniattack_data.media.decode import read_at, read_frames
from uniattack_data.media.images import write_png
from uniattack_data.progress import progress
from uniattack_data.records import SPLITS, Array, FrameResult, Sample, Split, Track, Video
from uniattack_data.runners.local import run_jobs
from uniattack_data.stages.corpus import Corpus
from uniattack_data.stages.forge.renderers import control_frame
from uniattack_data.tables import from_cells, read_rows


class CropSettings(BaseModel, frozen=True):
    size: int = Field(default=224, ge=32, le=1024)
    margin: float = Field(default=0.1, ge=0, le=2)

    @classmethod
    def checked(cls, size: int, margin: float) -> "CropSettings":
        try:
            return cls(size=size, margin=margin)
        except ValidationError as error:
            raise invalid("The crop", error) from error


@dataclass(frozen=True)
class _Cut:
    dataset: Dataset
    sample: Sample
    track_key: str
    crop: CropSettings
    frames: dict[int, FrameResult]
    rows: list[ManifestRow]
    controls: list[ManifestRow]

    @property
    def files(self) -> list[Path]:
        return [path for row in self.rows + self.controls for path in (row.path, row.mask) if path]


def verified_key_frames(sample: Sample) -> list[FrameResult]:
    return list(_verified(sample).values())


def _verified(sample: Sample) -> dict[int, FrameResult]:
    """Verified key frames, by their place in the sample."""
    if sample.verdicts is None or not sample.verdicts.exists():
        raise BuildError(f"Files of sample {sample.sample_id} are missing: run `uad-build forge` again.")
    return {
        place: from_cells(FrameResult, row, sample.verdicts.parent, sample.verdicts)
        for place, row in enumerate(read_rows(sample.verdicts))
        if row.get("key") == "1" and row.get("verdict") == "verified"
    }


def make_crops(
    corpus: Corpus, samples: list[Sample], manifests: Manifests, crop: CropSettings, workers: int | None
) -> tuple[dict[Split, list[ManifestRow]], list[ManifestRow]]:
    """Return the rows of each split, and the controls made from the test split's live frames."""
    frames = {sample.sample_id: _verified(sample) for sample in samples}
    live: dict[str, set[int]] = defaultdict(set)
    for sample in samples:
        if sample.family == "live":
            live[sample.video_id] = {result.frame for result in frames[sample.sample_id].values()}
    cuts = []
    for sample in sorted(samples, key=lambda sample: sample.sample_id):
        video = corpus.videos[sample.video_id]
        # A forged frame is drawn only where its live twin is.
        drawn = {
            place: r
            for place, r in frames[sample.sample_id].items()
            if video.family != "live" or r.frame in live[video.video_id]
        }
        track = corpus.dataset.track(video.track_key)
        rows = [
            _row(sample, r.frame, _landmarks(r, track, sample, video, crop), manifests, crop)
            for r in drawn.values()
        ]
        has_controls = sample.family == "live" and sample.split == "test"
        controls = [
            replace(r, method="control", path=r.path.with_suffix(".control.png"))
            for r in rows
            if has_controls
        ]
        cuts.append(_Cut(corpus.dataset, sample, video.track_key, crop, drawn, rows, controls))
    pending = [cut for cut in cuts if not all(path.exists() for path in cut.files)]
    with progress("Cropping", len(pending)) as advance:
        for _ in run_jobs(_cut, pending, workers, _crashed):
            advance(1)
    _remove_others(manifests, {path for cut in cuts for path in cut.files})
    by_split = {
        split: [row for cut in cuts if cut.sample.split == split for row in cut.rows] for split in SPLITS
    }
    return by_split, [row for cut in cuts for row in cut.controls]


def _landmarks(result: FrameResult, track: Track, sample: Sample, video: Video, crop: CropSettings) -> Array:
    box, points = np.array(result.box), track.landmarks[result.frame]
    if result.landmarks:
        points = np.reshape(result.landmarks, (5, 2))
    elif sample.simulated:  # its verdicts hold only the box, and the capture has moved the face
        was = track.boxes[result.frame]
        points = (points - was[:2]) / (was[2:] - was[:2]) * (box[2:] - box[:2]) + box[:2]
    extent = np.array([video.width, video.height])
    side = max(1, min(round(float(max(box[2:] - box[:2])) * (1 + 2 * crop.margin)), *extent))
    corner = np.clip(np.rint((box[:2] + box[2:] - side) / 2), 0, extent - side)
    return (points - corner + 0.5) * crop.size / side - 0.5


def _row(sample: Sample, frame: int, points: Array, manifests: Manifests, crop: CropSettings) -> ManifestRow:
    path = manifests.crops / sample.sample_id / f"{frame:06}-{key_of(sample.key, crop.model_dump())[:10]}.png"
    return ManifestRow(
        path=path,
        label=int(sample.family != "live"),
        family=sample.family,
        method=sample.method,
        subject=sample.subject,
        donor_subject=sample.donor_subject,
        sample_id=sample.sample_id,
        frame=frame,
        victim=sample.victim,
        simulated=sample.simulated,
        video_id=sample.video_id,
        imported=sample.imported,
        landmarks=tuple(points.astype(float).round(1).ravel().tolist()),
        mask=path.with_suffix(".mask.png") if sample.mask else None,
    )


def _cut(cut: _Cut) -> None:
    path, mask = cut.sample.path, cut.sample.mask
    if path is None or not path.exists() or (mask and not mask.exists()):
        raise BuildError(f"Sample {cut.sample.sample_id} is missing: run `uad-build forge` again.")
    track = cut.dataset.track(cut.track_key) if cut.controls else None
    images = read_at(path, [result.pts for result in cut.frames.values()])
    masks = read_frames(mask, cut.frames) if mask else None
    for place, (result, image) in enumerate(zip(cut.frames.values(), images, strict=True)):
        row = cut.rows[place]
        pictures = [(row.path, image)]
        if masks and row.mask:
            pictures.append((row.mask, np.ascontiguousarray(next(masks).image[..., 0])))
        if track is not None:
            aligned = NATIVE_CROP.sized_for(track.landmarks[track.tracked])
            control = control_frame(image, track.landmarks[result.frame], aligned)
            pictures.append((cut.controls[place].path, control))
        for file, picture in pictures:
            write_png(file, detector_crop(picture, np.array(result.box), cut.crop.size, cut.crop.margin))


def _crashed(cut: _Cut, reason: str) -> None:
    raise BuildError(f"Sample {cut.sample.sample_id} could not be cropped. {reason}")


def _remove_others(manifests: Manifests, wanted: set[Path]) -> None:
    folders = {path.parent for path in wanted}
    for folder in manifests.crops.glob("*/"):
        if folder not in folders:
            shutil.rmtree(folder)
    for path in manifests.crops.glob("*/*"):
        if path not in wanted:
            path.unlink()
