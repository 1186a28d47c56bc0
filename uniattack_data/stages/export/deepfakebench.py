"""The layout of DeepfakeBench: its aligned crops, and the JSON files that its loader reads."""

import json
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import slug
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.progress import with_progress
from uniattack_data.core.records import ATTACKED, Split
from uniattack_data.core.tables import line_of
from uniattack_data.faces.align import Crop
from uniattack_data.media.decode import read_at, read_frames
from uniattack_data.media.images import write_png
from uniattack_data.runners.local import run_jobs
from uniattack_data.sources.outputs import EXPORT_LEDGER
from uniattack_data.stages.export.folder import Files
from uniattack_data.stages.export.selection import Selected
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.manifests import ManifestRow
from uniattack_data.training.aligned import TrackedSample, tracked_samples, widened_template

PICTURES, LISTS = "datasets/rgb", "preprocessing/dataset_json"
CROP = Crop(widened_template(256, 1.3), 256)
LABELS = ("roop_Real", "roop_Fake")  # its configurations already know these as 0 and 1
SPLIT_NAMES: dict[Split, str] = {"train": "train", "dev": "val", "test": "test"}
KEY_COLUMNS = ("label", "family", "method", "subject", "donor_subject", "sample_id", "simulated")

Clips = dict[str, list[ManifestRow]]  # by the name of their folder


class _Job(NamedTuple):
    tracked: TrackedSample
    frames: set[int]
    folder: Path


def deepfakebench_files(
    protocols: list[Selected], dataset: Dataset, title: str, scratch: Path, workers: int | None
) -> Files:
    """The files of a DeepfakeBench checkout. The crops are cut into `scratch`."""
    _cut(dataset, [row for protocol in protocols for row in protocol.rows()], scratch, workers)
    files: dict[str, Path | bytes] = {}
    for protocol in protocols:
        # The loader finds masks by replacing every "frames" of a path.
        name = f"{slug(title)}-{protocol.name}".replace("frames", "frame")
        home = f"{PICTURES}/{name}"
        splits = {split: _clips(split, rows.values()) for split, rows in protocol.splits.items()}
        key = [line_of(("clip", "split", *KEY_COLUMNS), Path())]
        for split, clips in splits.items():
            for clip, rows in clips.items():
                key.append(line_of((clip, split, *(getattr(rows[0], c) for c in KEY_COLUMNS)), Path()))
                for row, kind in product(rows, ("frames", "masks")):
                    if (picture := scratch / row.sample_id / kind / _file(row.frame)).exists():
                        files[f"{home}/{kind}/{clip}/{picture.name}"] = picture
        files |= {
            f"{home}/key.csv": "".join(key).encode(),
            f"{home}/{EXPORT_LEDGER}": json.dumps({"frames": [], "masks": []}).encode(),
            f"{LISTS}/{name}.json": _listing(name, home, splits),
            # Its training picks checkpoints by the `test` split, so dev is offered in that place too.
            f"{LISTS}/{name}-dev.json": _listing(f"{name}-dev", home, splits | {"test": splits["dev"]}),
        }
    return files


def _clips(split: Split, rows: Iterable[ManifestRow]) -> Clips:
    """Scores are grouped by a frame's folder alone, so each clip has a name of its own."""
    by_sample = lists_by_key((row.sample_id, row) for row in rows)
    return {f"{split}{number:06}": own for number, own in enumerate(by_sample.values(), 1)}


def _file(frame: int) -> str:
    return f"{frame:03}.png"


def _listing(name: str, home: str, splits: dict[Split, Clips]) -> bytes:
    groups: dict[str, Any] = {label: {word: {} for word in SPLIT_NAMES.values()} for label in LABELS}
    for split, clips in splits.items():
        for clip, rows in clips.items():
            # Only a path that starts with a dot is left as it is.
            frames = [f"./{home}/frames/{clip}/{_file(frame)}" for frame in sorted(r.frame for r in rows)]
            label = LABELS[rows[0].label]
            groups[label][SPLIT_NAMES[split]][clip] = {"label": label, "frames": frames}
    return json.dumps({name: groups}).encode()


def _cut(dataset: Dataset, rows: list[ManifestRow], scratch: Path, workers: int | None) -> None:
    jobs = {name: _Job(one, set(), scratch / name) for name, one in tracked_samples(dataset, rows).items()}
    for row in rows:
        jobs[row.sample_id].frames.add(row.frame)
    list(with_progress("Aligning faces", run_jobs(_cut_sample, jobs.values(), workers, _crashed), len(jobs)))


def _cut_sample(job: _Job) -> None:
    sample = job.tracked.sample
    results = job.tracked.results()
    places = [n for n, r in enumerate(results) if r.frame in job.frames and r.verdict in ATTACKED]
    if len(places) < len(job.frames):
        raise BuildError(f"Sample {sample.sample_id} has changed: run `uad-build protocols` again.")
    assert sample.path
    pictures: dict[str, Iterable[Any]] = {"frames": read_at(sample.path, [results[n].pts for n in places])}
    if sample.mask:
        pictures["masks"] = (
            np.ascontiguousarray(f.image[..., 0]) for f in read_frames(sample.mask, set(places))
        )
    landmarks = job.tracked.landmarks(results)
    for kind, images in pictures.items():
        for place, image in zip(places, images, strict=False):
            write_png(job.folder / kind / _file(results[place].frame), CROP.align(image, landmarks[place]))


def _crashed(job: _Job, reason: str) -> None:
    raise BuildError(f"Sample {job.tracked.sample.sample_id} could not be cropped. {reason}")
