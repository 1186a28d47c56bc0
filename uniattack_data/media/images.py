"""Stills and folders of frames."""

import os
import re
from pathlib import Path

import cv2

from uniattack_data.core.files import write_bytes
from uniattack_data.core.records import Array, Image
from uniattack_data.media.stills import read_still
from uniattack_data.media.suffixes import FRAME_SUFFIXES

DIGITS = re.compile(r"\d+")


def read_image(path: Path) -> Image:
    """Decode a still to upright, opaque sRGB."""
    return read_still(path)[0]


def png_bytes(pixels: Array) -> bytes:
    ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(".png", ordered)[1].tobytes()


def write_png(path: Path, pixels: Array) -> None:
    write_bytes(path, png_bytes(pixels))


def frame_files(folder: Path) -> list[Path]:
    """List a folder's pictures in numeric order, so that 2.png comes before 10.png."""
    return [folder / entry.name for entry in frame_entries(folder)]


def frame_entries(folder: Path) -> list[os.DirEntry[str]]:
    """`frame_files` without making paths, which would take longer than listing them."""
    suffixes = tuple(FRAME_SUFFIXES)
    pictures = (e for e in os.scandir(folder) if e.name.lower().endswith(suffixes) and e.name[0] != ".")
    return sorted(pictures, key=lambda entry: DIGITS.sub(lambda digits: digits[0].zfill(20), entry.name))
