"""What `evaluate --sweep` does to whole frames.

All but JPEG and CRF 23 are the distortions and levels of DeeperForensics-1.0 (Jiang et al., CVPR 2020).
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from uniattack_data.core.progress import heartbeat
from uniattack_data.core.records import Image
from uniattack_data.media.decode import Frame, read_frames

H264 = "h264"
STUDIO_RANGES = np.array([219, 224, 224], np.float32)  # of Y, Cr and Cb, out of 255
BLOCK_SIDE, BLOCKS_PER = 8, 256


class Distortion(NamedTuple):
    name: str
    level: float


def _jpeg(image: Image, quality: float, rng: np.random.Generator) -> Image:
    _, data = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(quality)])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB))


def _blur(image: Image, side: float, rng: np.random.Generator) -> Image:
    return cv2.GaussianBlur(image, (int(side), int(side)), side / 6)


def _noise(image: Image, variance: float, rng: np.random.Generator) -> Image:
    noise = rng.standard_normal(image.shape, np.float32) * (variance**0.5 * 255 / STUDIO_RANGES)
    noisy = cv2.cvtColor(image / np.float32(255), cv2.COLOR_RGB2YCrCb) + noise
    return np.rint(255 * cv2.cvtColor(noisy, cv2.COLOR_YCrCb2RGB).clip(0, 1)).astype(np.uint8)


def _resize(image: Image, factor: float, rng: np.random.Generator) -> Image:
    height, width = image.shape[:2]
    small = cv2.resize(image, (max(1, int(width // factor)), max(1, int(height // factor))))
    return cv2.resize(small, (width, height))


def _saturation(image: Image, share: float, rng: np.random.Generator) -> Image:
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(image, share, grey, 1 - share, 0)


def _contrast(image: Image, gain: float, rng: np.random.Generator) -> Image:
    return cv2.convertScaleAbs(image, alpha=gain)


def _blocks(image: Image, count: float, rng: np.random.Generator) -> Image:
    covered, shape = image.copy(), np.array(image.shape[:2])
    for _ in range(shape.min() // BLOCKS_PER * int(count)):
        top, left = rng.integers(shape - BLOCK_SIDE)
        covered[top : top + BLOCK_SIDE, left : left + BLOCK_SIDE] = 128
    return covered


class Series(NamedTuple):
    unit: str
    levels: tuple[float, ...]  # from mild to harsh
    apply: Callable[[Image, float, np.random.Generator], Image] | None  # None where it needs the whole video


SERIES = {
    "jpeg": Series("quality", (90, 70, 50, 30, 10), _jpeg),
    H264: Series("CRF", (23, 30, 32, 35, 38, 40), None),
    "blur": Series("kernel side", (7, 9, 13, 17, 21), _blur),
    "noise": Series("variance", (0.001, 0.002, 0.005, 0.01, 0.05), _noise),
    "resize": Series("shrinking factor", (2, 3, 4, 5, 6), _resize),
    "saturation": Series("share kept", (0.4, 0.3, 0.2, 0.1, 0), _saturation),
    "contrast": Series("gain", (0.85, 0.725, 0.6, 0.475, 0.35), _contrast),
    "blocks": Series("per 256 pixels", (16, 32, 48, 64, 80), _blocks),
}
SWEEP = tuple(Distortion(name, level) for name, series in SERIES.items() for level in series.levels)


def distorted(
    path: Path, wanted: Collection[int], distortions: Sequence[Distortion]
) -> Iterator[tuple[int, int, Image]]:
    """Each distortion's place in the list, a wanted frame's index, and that frame so distorted.

    The frames of one distortion come in order. Chance is seeded by the frame, so a sweep repeats.
    """
    for frame in read_frames(path, wanted):
        rng = np.random.default_rng([frame.index, int(frame.image.sum())])
        for number, (name, level) in enumerate(distortions):
            if apply := SERIES[name].apply:
                yield number, frame.index, apply(frame.image, level, rng)
    for number, (name, level) in enumerate(distortions):
        if name == H264:
            yield from ((number, *found) for found in _through_h264(read_frames(path), wanted, level))


def _through_h264(
    frames: Iterator[Frame], wanted: Collection[int], crf: float
) -> Iterator[tuple[int, Image]]:
    """Encode as `ffmpeg -crf` does, and decode again, holding only the frames that the codec needs."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.thread_count = decoder.thread_count = 1
    encoder.pix_fmt, encoder.options = "yuv420p", {"crf": str(crf)}
    height = width = 0

    def decoded(packets: Sequence[av.Packet[Any] | None]) -> Iterator[tuple[int, Image]]:
        for picture in (picture for packet in packets for picture in decoder.decode(packet)):
            if picture.pts is not None and picture.pts in wanted:
                yield picture.pts, picture.to_ndarray(format="rgb24", threads=1)[:height, :width]

    for frame in frames:
        height, width = frame.image.shape[:2]
        even = np.pad(frame.image, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        if not encoder.is_open:
            encoder.height, encoder.width = even.shape[:2]
            encoder.time_base = max(
                (frame.duration * frame.time_base).limit_denominator(30000), Fraction(1, 1000)
            )
            encoder.framerate = 1 / encoder.time_base
        picture = av.VideoFrame.from_ndarray(even).reformat(format="yuv420p", threads=1)
        picture.pts = frame.index
        yield from decoded(encoder.encode(picture))
        heartbeat()
    yield from decoded([*encoder.encode(None), None])
