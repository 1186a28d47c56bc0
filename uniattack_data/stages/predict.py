"""Scoring pictures and videos with a checkpoint, through the crop that it was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from uniattack_data.dataset import Dataset, FacePack
from uniattack_data.detectors.checkpoint import About, load_checkpoint
from uniattack_data.detectors.placing import placed, working_on
from uniattack_data.detectors.scoring import score_batches
from uniattack_data.devices import resolve_device
from uniattack_data.errors import BuildError
from uniattack_data.faces.crops import detector_crop
from uniattack_data.faces.locate import find_face
from uniattack_data.faces.packs import FaceModels, find_pack, load_models
from uniattack_data.faces.track import track_face
from uniattack_data.media.decode import read_frames
from uniattack_data.progress import progress
from uniattack_data.records import Image, Status
from uniattack_data.stages.forge.selection import key_frames
from uniattack_data.stages.train import CHECKPOINT_NAME, DEFAULT_MODEL, run_name
from uniattack_data.tables import write_records

CROPS_AT_ONCE = 16


@dataclass(frozen=True)
class Prediction:
    path: Path
    status: Status
    score: float | None = None  # the mean over the key frames
    attack: bool | None = None
    threshold: float | None = None
    n_frames: int = 0
    reason: str = ""


@dataclass(frozen=True)
class Predictions:
    checkpoint: Path
    files: list[Prediction]
    notes: list[str]

    @property
    def failed(self) -> bool:
        return any(file.status == "failed" for file in self.files)


def predict(
    files: Sequence[Path | str] | Path | str,
    checkpoint: Path | str | None = None,
    *,
    out: Path | str | None = None,
    faces: str | None = None,
    dataset: Path | str = "dataset",
    device: str = "auto",
) -> Predictions:
    """Score each picture, video or folder of frames. `checkpoint` is a run's folder or its file."""
    paths = [Path(files)] if isinstance(files, Path | str) else list(map(Path, files))
    if out and Path(out).suffix.lower() != ".csv":
        raise BuildError(f"--out {out} is not a .csv file.")
    checkpoint = _checkpoint_file(checkpoint)
    network, about = load_checkpoint(checkpoint)
    pack = find_pack(faces) if faces else _training_pack(about, Dataset(dataset))
    models, place = load_models(pack), torch.device(resolve_device(device))
    results = []
    with working_on(place, "use --device cpu"), progress("Scoring", len(paths)) as advance:
        placed(network, place)
        for path in paths:
            try:
                crops = torch.from_numpy(np.stack(face_crops(path, models, about))).to(place)
            except (BuildError, OSError) as error:
                results.append(Prediction(path, "failed", reason=str(error)))
            else:
                score = float(score_batches(network, crops.split(CROPS_AT_ONCE))[0].mean())
                is_video = len(crops) > 1 and about.video_threshold is not None
                threshold = about.video_threshold if is_video else about.threshold
                assert threshold is not None
                results.append(Prediction(path, "ok", score, score >= threshold, threshold, len(crops)))
            advance(1)
    if out:
        write_records(Path(out), Prediction, [replace(file, path=file.path.resolve()) for file in results])
    same = pack.key == about.pack.key if about.pack else pack.name == about.crop.faces
    note = f"Faces were found with other models than in training ({about.crop.faces}), which shifts scores."
    return Predictions(checkpoint, results, [] if same else [note])


def face_crops(path: Path, models: FaceModels, about: About) -> list[Image]:
    """Track, choose key frames, find the face afresh in each and cut it out, as a build does."""
    if not path.exists():
        raise BuildError(f"{path} does not exist.")
    track = track_face(read_frames(path), models)
    crops = [
        detector_crop(frame.image, face.box, about.crop.size, about.crop.margin)
        for frame in read_frames(path, set(key_frames(track, about.key_frames)))
        if (face := find_face(models.detector, frame.image, track.boxes[frame.index]))
    ]
    if not crops:
        raise BuildError("No face was found in any key frame.")
    return crops


def _checkpoint_file(given: Path | str | None) -> Path:
    if given is None:
        found = sorted(Path("runs").glob(f"*/{CHECKPOINT_NAME}"))
        given = found[0] if len(found) == 1 else Path("runs") / run_name("p1", DEFAULT_MODEL)
    path = Path(given) / CHECKPOINT_NAME if Path(given).is_dir() else Path(given)
    if not path.is_file():
        raise BuildError(f"There is no checkpoint at {path}: give --checkpoint the folder of a finished run.")
    return path


def _training_pack(about: About, dataset: Dataset) -> FacePack:
    packs = [about.pack] if about.pack else []
    if dataset.exists and (pinned := dataset.settings().faces).name == about.crop.faces:
        packs.append(pinned)
    for pack in packs:
        if all(Path(file.path).is_file() for file in (pack.detector, pack.recogniser) if file):
            return pack
    try:
        return find_pack(about.crop.faces)
    except BuildError as error:
        raise BuildError(
            f"The checkpoint needs the face pack '{about.crop.faces}': give --faces its folder."
        ) from error
