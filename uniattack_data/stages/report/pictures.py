"""The report's pictures, each as an address that holds its own bytes."""

import base64
from contextlib import suppress
from dataclasses import dataclass

import cv2

from uniattack_data.core.errors import BuildError
from uniattack_data.core.progress import with_progress
from uniattack_data.core.records import Image, Sample
from uniattack_data.stages.report.contact_sheet import ContactRow, change_of, face_of

GAINS = {"deepfake": 4, "adversarial": 16}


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
