"""A row a person and a column an attack, after the paper's Figure 2: as a picture, or the report's tiles."""

import base64
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from uniattack_data.core.errors import BuildError
from uniattack_data.core.progress import with_progress
from uniattack_data.core.records import FAMILIES, LIVE, Image, Sample
from uniattack_data.faces.crops import detector_crop
from uniattack_data.media.decode import read_at
from uniattack_data.media.images import write_png
from uniattack_data.stages.protocols.cropping import KeyFrame, key_frames_of
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.dataset import Dataset

TILE = 176
GAP = 4
LINE = 18
MARGIN = 0.2
PAPER_WHITE, INK = 255, (40, 40, 40)
GAINS = {"deepfake": 4, "adversarial": 16}


@dataclass(frozen=True)
class ContactRow:
    subject: str
    samples: list[Sample | None]  # one for each column
    live: Sample | None
    donor: Sample | None  # the donor's live sample


def contact_sheet(dataset: Path | str = "dataset", people: int = 12, caption: str = "") -> Path:
    """Draw DATASET/contact_sheet.png, with a row for each person and a column for each method.

    Args:
        dataset: The dataset's folder.
        people: How many people to show.
        caption: A line above the pictures.

    Returns:
        The picture's path.
    """
    store = Dataset(dataset)
    columns, sheet = lay_out(Corpus(store).samples(), people)
    rows = [np.hstack([*(_text([s.method, origin_label(s)], 2) for s in columns), _text(["donor"], 2)])]
    rows += [np.hstack([_tile(sample) for sample in (*row.samples, row.donor)]) for row in sheet]
    if caption:
        rows.insert(0, _text([caption], 1, rows[0].shape[1]))
    write_png(store.contact_sheet, np.vstack(rows))
    return store.contact_sheet


def lay_out(samples: list[Sample], people: int) -> tuple[list[Sample], list[ContactRow]]:
    """A sample of each method, to head its column, and the rows. A row keeps to one video where it can."""
    shown = [s for s in samples if s.status == "ok" and s.checked]
    columns = sorted({s.method: s for s in shown}.values(), key=column_order)
    by_subject: dict[str, dict[str, Sample]] = defaultdict(dict)
    for sample in sorted(shown, key=lambda sample: sample.video_id):
        by_subject[sample.subject].setdefault(sample.method, sample)
    rows = []
    for subject, own in list(by_subject.items())[:people]:
        donor = by_subject.get(next((s.donor_subject for s in own.values() if s.donor_subject), ""), {})
        rows.append(ContactRow(subject, [own.get(c.method) for c in columns], own.get(LIVE), donor.get(LIVE)))
    return columns, rows


def column_order(sample: Sample) -> tuple[int, str]:
    return FAMILIES.index(sample.family), sample.method


def origin_label(sample: Sample) -> str:
    if sample.simulated or sample.imported:
        return "simulated" if sample.simulated else "imported"
    return f"vs {sample.victim}" if sample.victim else ""


def face_of(sample: Sample) -> Image:
    key, image = _shown_frame(sample)
    return detector_crop(image, np.array(key.box), TILE, MARGIN)


def change_of(sample: Sample, live: Sample, gain: float) -> Image | None:
    """How far each pixel of `face_of` lies from the live frame's, times `gain`. None without that frame."""
    key, image = _shown_frame(sample)
    twin = next((other for other in key_frames_of(live) if other.frame == key.frame), None)
    if twin is None or live.path is None or live.video_id != sample.video_id:
        return None
    (clean,) = read_at(live.path, [twin.pts])
    change = cv2.convertScaleAbs(cv2.absdiff(image, clean), alpha=gain)
    return detector_crop(change, np.array(key.box), TILE, MARGIN)


def _shown_frame(sample: Sample) -> tuple[KeyFrame, Image]:
    frames = key_frames_of(sample)
    frames = [frame for frame in frames if not frame.unfooled] or frames
    if not (frames and sample.path and sample.path.exists()):
        raise BuildError(f"Files of sample {sample.sample_id} are missing: run `uad-build forge` again.")
    key = frames[len(frames) // 4]
    (image,) = read_at(sample.path, [key.pts])
    return key, image


def _tile(sample: Sample | None) -> Image:
    tile = np.full((TILE + GAP, TILE + GAP, 3), PAPER_WHITE, np.uint8)
    if sample is not None:
        with suppress(BuildError):  # a gap here, and a finding of the audit
            tile[:TILE, :TILE] = face_of(sample)
    return tile


def _text(lines: list[str], height: int, width: int = TILE + GAP) -> Image:
    image = np.full((height * LINE + GAP, width, 3), PAPER_WHITE, np.uint8)
    for number, line in enumerate(lines):
        natural = cv2.getTextSize(line, cv2.FONT_HERSHEY_SIMPLEX, 1, 1)[0][0]
        scale = min(0.4 if number else 0.5, (width - 2 * GAP) / max(natural, 1))
        origin = (2, (number + 1) * LINE - GAP)
        cv2.putText(image, line, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, INK, 1, cv2.LINE_AA)
    return image


@dataclass
class Tile:
    face: str = ""  # empty where there is no sample, or it cannot be read
    change: str = ""


def embedded(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def tiles_of(rows: list[ContactRow]) -> list[list[Tile]]:
    """Each row's samples, and last its donor."""
    return [
        [_embedded_tile(sample, row.live) for sample in (*row.samples, row.donor)]
        for row in with_progress("Drawing the contact sheet", rows)
    ]


def _embedded_tile(sample: Sample | None, live: Sample | None) -> Tile:
    tile = Tile()
    if sample:
        with suppress(BuildError):  # the audit names the file
            tile.face = _jpeg(face_of(sample))
            if live and sample.family in GAINS:
                change = change_of(sample, live, GAINS[sample.family])
                tile.change = "" if change is None else _jpeg(change)
    return tile


def _jpeg(image: Image) -> str:
    quality = [cv2.IMWRITE_JPEG_QUALITY, 92]
    full_colour = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return embedded(cv2.imencode(".jpg", image[..., ::-1], quality + full_colour)[1].tobytes(), "jpeg")
