"""Bringing pictures to opaque sRGB: colour profiles, wide gamuts, HDR and transparency."""

import io
import threading
from functools import lru_cache

import av
import av.filter
import numpy as np
import PIL.Image
from PIL import ImageCms

from uniattack_data.core.records import Array, Image

# Numbered as in ITU-T H.273.
HDR_TRANSFERS = (16, 18)  # PQ and HLG
WIDE_PRIMARIES = (9, 11, 12)  # BT.2020, DCI-P3 and Display P3
SRGB_LEVELS_ALLOWED = 2  # the many profiles that all describe sRGB differ by their rounding
BACKDROP = 255

_graph_lock = threading.Lock()


def composited(image: Image, alpha: Array) -> Image:
    """The picture on white, so that what its transparency hides is gone."""
    weight = alpha[..., None].astype(np.uint16)
    return ((image * weight + BACKDROP * (255 - weight) + 127) // 255).astype(np.uint8)


@lru_cache(16)
def profile_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """From an ICC profile to sRGB. None if it is sRGB already, or is one that viewers ignore as unusable."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    colours = np.stack(np.meshgrid(*[np.arange(0, 256, 15, dtype=np.uint8)] * 3), axis=-1).reshape(1, -1, 3)
    trial = PIL.Image.fromarray(colours).convert(mode)
    moved = np.abs(np.asarray(transform.apply(trial), int) - np.asarray(trial.convert("RGB"))).max()
    return transform if moved > SRGB_LEVELS_ALLOWED else None


def mapping_for(transfer: int, primaries: int) -> str:
    """The conversion that a video's colour tags call for, or an empty string."""
    return "tone-mapped" if transfer in HDR_TRANSFERS else "gamut-mapped" * (primaries in WIDE_PRIMARIES)


def mapped(picture: av.VideoFrame) -> av.VideoFrame:
    """An HDR or wide-gamut picture as 8-bit RGB with BT.709's primaries, by FFmpeg's colour management."""
    with _graph_lock:
        graph = _graph(buffer_options(picture), picture.color_trc, picture.color_primaries)
        graph.vpush(picture)
        return graph.vpull()


def buffer_options(picture: av.VideoFrame) -> str:
    """How a filter graph is told of the pictures that it will get."""
    return (
        f"video_size={picture.width}x{picture.height}:pix_fmt={picture.format.name}"
        f":colorspace={picture.colorspace}:range={picture.color_range}"
    )


@lru_cache(4)
def _graph(options: str, transfer: int, primaries: int) -> av.filter.Graph:
    """Kept between videos, since its colour table takes seconds to fill."""
    hdr = transfer in HDR_TRANSFERS
    target = "intent=perceptual:out_transfer=bt709" if hdr else "intent=relative_colorimetric"
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add("buffer", f"{options}:time_base=1/25"),
        graph.add("scale", f"{target}:out_primaries=bt709"),
        graph.add("format", "rgb24"),
        graph.add("buffersink"),
    ).configure()
    return graph
