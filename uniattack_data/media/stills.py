"""Decoding picture files, still or animated, to upright, opaque sRGB."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import av
import cv2
import numpy as np
import PIL.Image
import pillow_heif
from PIL import ImageCms, ImageOps, ImageSequence

from uniattack_data.core.errors import BuildError
from uniattack_data.core.process import without_warnings
from uniattack_data.core.records import Image
from uniattack_data.media.colour import composited, mapped, mapping_for, profile_transform
from uniattack_data.media.limits import MAX_PIXELS, refuse_oversize
from uniattack_data.media.suffixes import ANIMATION_SUFFIXES
from uniattack_data.media.truncation import refuse_unreadable

# A JPEG's, TIFF's or HEIC's further pictures are previews, pages or depth maps.
ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
OPENCV_FORMATS = ("JPEG", "MPO", "PNG", "BMP", "TIFF", "WEBP")
TAGGED_FORMATS = ("HEIF", "AVIF")  # which may describe their colours as videos do
# Browsers show a frame for the usual time if it asks for less than the shortest.
SHORTEST_MILLISECONDS, USUAL_MILLISECONDS = 11, 100

Decoded = tuple[Image, tuple[str, ...]]  # the pixels, and the rare steps that gave them


def open_picture(stream: IO[bytes]) -> PIL.Image.Image:
    """`PIL.Image.open`, and HEIC too. The content decides, whatever the file is called."""
    is_heic = pillow_heif.get_file_mimetype(stream).startswith("image/hei")
    return pillow_heif.HeifImageFile(stream) if is_heic else PIL.Image.open(stream)


def is_animated(path: Path) -> bool:
    if path.suffix.lower() not in ANIMATION_SUFFIXES:
        return False
    try:
        with _opened(path) as picture:
            return _moves(picture)
    except BuildError:  # decoding it will say why
        return False


def may_need_conversion(path: Path) -> bool:
    """Whether its header leaves open that `read_still` names a conversion."""
    with _opened(path) as picture:
        return picture.has_transparency_data or bool(_transform(picture)) or picture.format in TAGGED_FORMATS


def read_still(path: Path) -> Decoded:
    with _opened(path) as picture:
        if _moves(picture):
            raise BuildError(f"{path.name} is an animation, where a single picture is expected.")
        deep = picture.mode.startswith(("I", "F"))  # Pillow would clip these to 8 bits
        if picture.format in OPENCV_FORMATS and (
            deep or not (_transform(picture) or _is_see_through(picture))
        ):
            image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
            if image is None:
                raise ValueError(path)
            return cv2.cvtColor(image, cv2.COLOR_BGR2RGB), ()
        return _converted(picture, _colour_tags(path, picture))


def read_animation(path: Path) -> Iterator[tuple[Image, int]]:
    """Each frame, with the milliseconds for which it is shown."""
    with _opened(path) as animation:
        tags = _colour_tags(path, animation)
        for picture in ImageSequence.Iterator(animation):
            image, _ = _converted(picture, tags)
            asked = round(picture.info.get("duration", 0))
            yield image, asked if asked >= SHORTEST_MILLISECONDS else USUAL_MILLISECONDS


@contextmanager
def _opened(path: Path) -> Iterator[PIL.Image.Image]:
    refuse_unreadable(path)
    try:
        with path.open("rb") as stream:
            with without_warnings():
                picture = open_picture(stream)
            refuse_oversize(path, *picture.size)  # before a small file can ask for gigabytes
            yield picture
    except PIL.Image.DecompressionBombError as error:
        raise BuildError(f"{path.name} is past the limit of {MAX_PIXELS:,} pixels a frame.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, cv2.error) as error:
        raise BuildError(f"{path.name} is damaged, or is not a picture.") from error


def _moves(picture: PIL.Image.Image) -> bool:
    return picture.format in ANIMATED_FORMATS and getattr(picture, "is_animated", False)


def _is_see_through(picture: PIL.Image.Image) -> bool:
    return picture.has_transparency_data and np.asarray(picture.convert("RGBA").getchannel("A")).min() < 255


def _colour_mode(picture: PIL.Image.Image) -> str:
    return {"CMYK": "CMYK", "L": "L", "LA": "L"}.get(picture.mode, "RGB")


def _transform(picture: PIL.Image.Image) -> ImageCms.ImageCmsTransform | None:
    profile = picture.info.get("icc_profile")
    return profile_transform(profile, _colour_mode(picture)) if profile else None


def _colour_tags(path: Path, picture: PIL.Image.Image) -> tuple[int, int] | None:
    """A picture's transfer and primaries, if it has these in place of a profile and they need mapping."""
    if picture.format not in TAGGED_FORMATS or picture.info.get("icc_profile"):
        return None
    with av.open(io.BytesIO(path.read_bytes()), "r", format="mov") as container:
        coded = container.streams.video[0].cctx
        tags = coded.color_trc, coded.color_primaries
    return tags if mapping_for(*tags) else None


def _converted(picture: PIL.Image.Image, tags: tuple[int, int] | None) -> Decoded:
    transform, upright = _transform(picture), ImageOps.exif_transpose(picture)
    conversions: tuple[str, ...] = ()
    with_alpha = upright.convert("RGBA") if _is_see_through(upright) else None
    if transform:
        image, conversions = np.array(transform.apply(upright.convert(_colour_mode(picture)))), ("profile",)
    else:
        image = np.array((with_alpha or upright).convert("RGB"))
    if tags:
        frame = av.VideoFrame.from_ndarray(image)
        frame.color_trc, frame.color_primaries = tags
        image, conversions = np.ascontiguousarray(mapped(frame).to_ndarray()), (mapping_for(*tags),)
    if with_alpha:
        return composited(image, np.asarray(with_alpha.getchannel("A"))), (*conversions, "composited")
    return image, conversions
