"""A picture of the build, after the paper's Figure 2: a row a person, a column an attack."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from uniattack_data.dataset import Dataset
from uniattack_data.faces.crops import detector_crop
from uniattack_data.media.decode import read_at
from uniattack_data.media.images import write_png
from uniattack_data.records import FAMILIES, LIVE, Image, Sample
from uniattack_data.stages.cropping import verified_key_frames

TILE = 176
GAP = 4
LINE = 18
MARGIN = 0.2
PAPER_WHITE, INK = 255, (40, 40, 40)


def contact_sheet(dataset: Path | str = "dataset", people: int = 12, caption: str = "") -> Path:
    """Draw the first `people` subjects into DATASET/contact_sheet.png."""
    store = Dataset(dataset)
    samples = [s for s in store.samples() if s.status == "ok" and s.checked]
    columns = sorted(
        {s.method: s for s in samples}.values(), key=lambda s: (FAMILIES.index(s.family), s.method)
    )
    by_subject: dict[str, dict[str, Sample]] = defaultdict(dict)
    for sample in samples:
        by_subject[sample.subject].setdefault(sample.method, sample)
    headings = [_text(["donor"], 2)] + [_text([s.method, _remark(s)], 2) for s in columns]
    rows = [np.hstack([*headings[1:], headings[0]])]
    for own in list(by_subject.values())[:people]:
        donor = next((s.donor_subject for s in own.values() if s.donor_subject), "")
        tiles = [own.get(column.method) for column in columns] + [by_subject.get(donor, {}).get(LIVE)]
        rows.append(np.hstack([_tile(sample) for sample in tiles]))
    if caption:
        rows.insert(0, _text([caption], 1, rows[0].shape[1]))
    write_png(store.contact_sheet, np.vstack(rows))
    return store.contact_sheet


def _remark(sample: Sample) -> str:
    return "simulated" if sample.simulated else f"vs {sample.victim}" if sample.victim else ""


def _tile(sample: Sample | None) -> Image:
    tile = np.full((TILE + GAP, TILE + GAP, 3), PAPER_WHITE, np.uint8)
    if sample is not None and sample.path is not None:
        frames = verified_key_frames(sample)
        result = frames[len(frames) // 4]
        (image,) = read_at(sample.path, [result.pts])
        tile[:TILE, :TILE] = detector_crop(image, np.array(result.box), TILE, MARGIN)
    return tile


def _text(lines: list[str], height: int, width: int = TILE + GAP) -> Image:
    image = np.full((height * LINE + GAP, width, 3), PAPER_WHITE, np.uint8)
    for number, line in enumerate(lines):
        natural = cv2.getTextSize(line, cv2.FONT_HERSHEY_SIMPLEX, 1, 1)[0][0]
        scale = min(0.4 if number else 0.5, (width - 2 * GAP) / max(natural, 1))
        origin = (2, (number + 1) * LINE - GAP)
        cv2.putText(image, line, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, INK, 1, cv2.LINE_AA)
    return image
