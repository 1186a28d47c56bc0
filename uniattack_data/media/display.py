"""From decoded pictures to what a player shows: progressive, upright, opaque RGB with square pixels."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import Array, Image
from uniattack_data.media.colour import buffer_options, composited, mapped, mapping_for
from uniattack_data.media.limits import refuse_oversize
from uniattack_data.media.planes import PLANAR, from_planes

PLAIN_MATRICES = (1, 9)  # BT.709 and BT.2020, which a Dolby Vision stream has if other players can show it


class Display:
    """How one stream is shown, as its first picture says."""

    def __init__(self, path: Path, stream: av.VideoStream, first: av.VideoFrame) -> None:
        self._path, self._stream, self._first = path, stream, first
        self._reformatter = VideoReformatter()
        if first.side_data.get("DOVI_METADATA") is not None and first.colorspace not in PLAIN_MATRICES:
            raise BuildError(f"{path.name} is Dolby Vision with no HLG or PQ layer: convert it to SDR.")
        self._turns, self._mirrored = _orientation(first)
        self._mapping = mapping_for(first.color_trc, first.color_primaries)
        steps = {
            "deinterlaced": first.interlaced_frame,
            "mirrored": self._mirrored,
            self._mapping: self._mapping,
        }
        self._conversions = tuple(step for step, taken in steps.items() if taken)
        self._size = self._width(first), first.height

    def progressive(self, rest: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """The first picture and the rest, one for one."""
        pictures = chain([self._first], rest)
        return (
            _deinterlaced(pictures, self._first, self._stream) if self._first.interlaced_frame else pictures
        )

    def image(self, picture: av.VideoFrame) -> tuple[Image, tuple[str, ...]]:
        """The picture at the size of the first, and the rare steps that it took."""
        width, conversions = self._width(picture), self._conversions
        refuse_oversize(self._path, width, picture.height)
        colours = mapped(picture) if self._mapping else picture
        if colours.format.name == PLANAR and colours.width == width:
            image = from_planes(colours)
        else:
            image = self._reformatter.reformat(colours, width=width, format="rgb24", threads=1).to_ndarray()
        if has_alpha(picture):
            alpha = picture.to_ndarray(width=width, format="rgba", threads=1)[..., 3]
            if alpha.min() < 255:
                image, conversions = composited(image, alpha), (*conversions, "composited")
        image = fitted(image, *self._size)
        upright = np.rot90(image[:, ::-1] if self._mirrored else image, self._turns)
        return np.ascontiguousarray(upright), conversions

    def _width(self, picture: av.VideoFrame) -> int:
        return max(1, round(picture.width * (self._stream.sample_aspect_ratio or 1)))


def has_alpha(picture: av.VideoFrame) -> bool:
    return any(component.is_alpha for component in picture.format.components)


def fitted(image: Image, width: int, height: int) -> Image:
    """Scale a frame to this size. If its shape differs, black bars keep the face from being stretched."""
    if image.shape[:2] == (height, width):
        return image
    scale = min(width / image.shape[1], height / image.shape[0])
    across, down = (max(1, round(side * scale)) for side in image.shape[1::-1])
    scaled = cv2.resize(image, (across, down), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    top, left = (height - down) // 2, (width - across) // 2
    return np.pad(scaled, ((top, height - down - top), (left, width - across - left), (0, 0)))


def _orientation(picture: av.VideoFrame) -> tuple[int, bool]:
    """Quarter turns anticlockwise, and whether left and right change places before them."""
    side_data = picture.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return 0, False
    matrix: Array = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].astype(float)
    mirrored = bool(np.linalg.det(matrix) < 0)
    across = -matrix[0] if mirrored else matrix[0]
    return round(-np.arctan2(across[1], across[0]) / (np.pi / 2)), mirrored


def _deinterlaced(
    pictures: Iterator[av.VideoFrame], first: av.VideoFrame, stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add("buffer", f"{buffer_options(first)}:time_base={stream.time_base}")
    # The filter halves the time base.
    steps = graph.add("bwdif", "mode=send_frame"), graph.add("settb", str(stream.time_base))
    graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
    for picture in chain(pictures, [None]):
        graph.vpush(picture and picture.reformat(first.width, first.height, first.format.name, threads=1))
        with suppress(BlockingIOError, EOFError):
            while True:
                yield graph.vpull()
