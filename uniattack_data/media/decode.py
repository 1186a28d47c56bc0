"""Any source as a stream of upright RGB frames with square pixels and their timestamps."""

from collections.abc import Container, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from uniattack_data.errors import BuildError
from uniattack_data.media.images import IMAGE_SUFFIXES, frame_files, read_image
from uniattack_data.progress import heartbeat
from uniattack_data.records import Image

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".ts", ".wmv", ".flv", ".3gp"}
)
FOLDER_FRAME_RATE = 25
MAX_PIXELS = 8192 * 8192
HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
# Headers round their length, and MPEG streams only estimate it.
MISSING_SECONDS_ALLOWED = 0.25


@dataclass(frozen=True)
class Frame:
    index: int
    image: Image
    pts: int
    duration: int
    time_base: Fraction
    conversions: tuple[str, ...] = ()  # rare steps of decoding, which the keys of tracks cover


def read_frames(path: Path, wanted: Container[int] | None = None) -> Generator[Frame]:
    """Decode a video, a folder of frames or a still. Only `wanted` frames are converted and yielded."""
    frames = _video_frames if path.is_file() and not is_still(path) else _picture_frames
    shape = None
    for frame in frames(path, wanted):
        shape = shape or frame.image.shape
        if frame.image.shape != shape:
            raise BuildError(f"{path.name} changes size at frame {frame.index}.")
        heartbeat()
        yield frame


def read_at(path: Path, timestamps: Sequence[int]) -> Iterator[Image]:
    """Fetch frames of a sample by seeking, which is quick because key frames are written as intra frames."""
    if is_still(path):
        yield read_image(path)
        return
    with _opened(path) as container:
        stream, reformatter = container.streams.video[0], VideoReformatter()
        for pts in timestamps:
            container.seek(pts, stream=stream)
            frame = next((frame for frame in container.decode(stream) if frame.pts == pts), None)
            if frame is None:
                raise BuildError(f"{path.name} lacks a frame that it was written with.")
            yield _displayed(frame, stream, reformatter)


def is_still(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _picture_frames(path: Path, wanted: Container[int] | None) -> Iterator[Frame]:
    for index, file in enumerate(frame_files(path) if path.is_dir() else [path]):
        if wanted is None or index in wanted:
            image = read_image(file)
            _refuse_oversize(file, image.shape[1], image.shape[0])
            yield Frame(index, image, index, 1, Fraction(1, FOLDER_FRAME_RATE))


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        # An absolute path is never taken for a URL, and a playlist inside a file reaches no network.
        with av.open(
            str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="replace"
        ) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise BuildError(f"{path.name} holds no video that can be decoded.")
            container.streams.video[0].codec_context.thread_count = 1
            yield container
    except av.FFmpegError as error:
        raise BuildError(f"{path.name} is damaged, or is not a video ({error.strerror}).") from error


def _video_frames(path: Path, wanted: Container[int] | None) -> Iterator[Frame]:
    with _opened(path) as container:
        stream, reformatter = container.streams.video[0], VideoReformatter()
        _refuse_oversize(path, stream.width, stream.height)
        time_base = stream.time_base or Fraction(1, FOLDER_FRAME_RATE)
        usual_duration = max(1, round(1 / (time_base * (stream.guessed_rate or FOLDER_FRAME_RATE))))
        first = pts = None
        duration = 0
        for index, frame in enumerate(container.decode(stream)):
            if frame.is_corrupt:
                raise BuildError(f"{path.name} is damaged at frame {index}.")
            if frame.color_trc in HDR_TRANSFERS:
                raise BuildError(f"{path.name} is HDR ({HDR_TRANSFERS[frame.color_trc]}): convert it to SDR.")
            if pts is None:
                first = pts = frame.pts or 0
            else:
                pts = frame.pts if frame.pts is not None and frame.pts > pts else pts + duration
            duration = frame.duration or usual_duration
            if wanted is None or index in wanted:
                yield Frame(index, _displayed(frame, stream, reformatter), pts, duration, time_base)
        if pts is None or first is None:
            raise BuildError(f"{path.name} holds no frames.")
        _refuse_cut_off(path, stream, time_base, float((pts + duration - first) * time_base))


def _displayed(frame: av.VideoFrame, stream: av.VideoStream, reformatter: VideoReformatter) -> Image:
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    image = reformatter.reformat(frame, width=width, format="rgb24", threads=1).to_ndarray()
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))


def _refuse_oversize(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BuildError(f"{path.name} is {width}x{height}, past the limit of {MAX_PIXELS:,} pixels a frame.")


def _refuse_cut_off(path: Path, stream: av.VideoStream, time_base: Fraction, seconds: float) -> None:
    if clock := stream.metadata.get("DURATION"):  # Matroska gives a track's end only in this tag
        end = sum(float(part) * unit for part, unit in zip(clock.split(":"), (3600, 60, 1), strict=True))
        declared = end - float((stream.start_time or 0) * time_base)
    elif stream.container.format.name == "avi":  # where the duration is recounted from what is left
        declared = float(stream.frames * time_base)
    else:
        declared = float((stream.duration or 0) * time_base)
    if declared - seconds > MISSING_SECONDS_ALLOWED:
        raise BuildError(f"{path.name} is cut off: it declares {declared:.1f} s and holds {seconds:.1f} s.")
