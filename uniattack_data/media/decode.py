"""Any source as a stream of upright RGB frames with square pixels and their timestamps."""

from collections.abc import Container, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import dropwhile, islice
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from uniattack_data.core.errors import BuildError
from uniattack_data.core.progress import heartbeat
from uniattack_data.core.records import Image
from uniattack_data.media.display import Display, fitted, has_alpha
from uniattack_data.media.images import frame_files, read_image
from uniattack_data.media.limits import refuse_overlong, refuse_oversize
from uniattack_data.media.stills import is_animated, may_need_conversion, read_animation, read_still
from uniattack_data.media.suffixes import IMAGE_SUFFIXES
from uniattack_data.media.truncation import refuse_missing_bytes, refuse_missing_time, refuse_unreadable

FOLDER_FRAME_RATE = 25
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own leave a WebM's transparency out
PACKETS_BEFORE_JOIN = 2


@dataclass(frozen=True)
class Frame:
    index: int
    image: Image
    pts: int
    duration: int
    time_base: Fraction
    conversions: tuple[str, ...] = ()  # rare steps of decoding


def read_frames(path: Path, wanted: Container[int] | None = None) -> Generator[Frame]:
    """Decode a video, an animation, a folder of frames or a still, all at the size of the first frame.

    Only `wanted` frames are converted and yielded.
    """
    if is_animated(path):
        yield from _animation_frames(path, wanted)
    elif path.is_dir() or is_still(path):
        yield from _picture_frames(path, wanted)
    else:
        yield from _video_frames(path, wanted)


def conversions_of(path: Path) -> tuple[str, ...]:
    """The rare steps that decoding takes on any frame. Keys cover them, so a new step gives a new key."""
    frames: Iterable[Frame] = islice(read_frames(path), 1)
    if path.is_dir():
        frames = read_frames(
            path, {n for n, file in enumerate(frame_files(path)) if may_need_conversion(file)}
        )
    elif not is_still(path):
        with _opened(path) as stream:
            if any(map(has_alpha, islice(_pictures(path, stream), 1))):
                frames = read_frames(path)
    return tuple(dict.fromkeys(step for frame in frames for step in frame.conversions))


def read_at(path: Path, timestamps: Sequence[int]) -> Iterator[Image]:
    """Fetch frames of a sample by seeking, which is quick because key frames are written as intra frames."""
    if is_still(path):
        yield read_image(path)
        return
    with _opened(path) as stream:
        yield from (next(_images_from(path, stream, pts)) for pts in timestamps)


def read_from(path: Path, pts: int) -> Generator[Image]:
    """The frames of a sample from this timestamp on. Asking for one past its end is an error."""
    if is_still(path):
        yield read_image(path)
        return
    with _opened(path) as stream:
        yield from _images_from(path, stream, pts)


def _images_from(path: Path, stream: av.VideoStream, pts: int) -> Iterator[Image]:
    assert isinstance(stream.container, InputContainer)
    stream.container.seek(pts, stream=stream)
    for frame in dropwhile(lambda frame: frame.pts != pts, _pictures(path, stream)):
        yield Display(path, stream, frame).image(frame)[0]
    raise BuildError(f"{path.name} lacks a frame that it was written with.")


def is_still(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _picture_frames(path: Path, wanted: Container[int] | None) -> Iterator[Frame]:
    files = frame_files(path) if path.is_dir() else [path]
    refuse_overlong(path, len(files))
    if not files:
        raise BuildError(f"{path.name} holds no frames.")
    first = read_still(files[0])
    for index, file in enumerate(files):
        if wanted is None or index in wanted:
            heartbeat()
            image, conversions = read_still(file) if index else first
            image = fitted(image, first[0].shape[1], first[0].shape[0])
            yield Frame(index, image, index, 1, Fraction(1, FOLDER_FRAME_RATE), conversions)


def _animation_frames(path: Path, wanted: Container[int] | None) -> Iterator[Frame]:
    pts = 0
    for index, (image, milliseconds) in enumerate(read_animation(path)):
        heartbeat()
        refuse_overlong(path, index + 1)
        if wanted is None or index in wanted:
            yield Frame(index, image, pts, milliseconds, Fraction(1, 1000), ("animated",))
        pts += milliseconds


@contextmanager
def _opened(path: Path) -> Iterator[av.VideoStream]:
    refuse_unreadable(path)
    try:
        # A Path is never taken for a URL, and a playlist inside a file reaches no network.
        with av.open(path, options={"protocol_whitelist": "file"}) as container:
            streams = (s for s in container.streams.video if not s.disposition & Disposition.attached_pic)
            if (stream := next(streams, None)) is None or stream.cctx is None:
                raise BuildError(f"{path.name} holds no video that can be decoded.")
            stream.cctx.thread_count = 1
            yield stream
    except av.FFmpegError as error:
        raise BuildError(f"{path.name} is damaged, or is not a video ({error.strerror}).") from error


def _video_frames(path: Path, wanted: Container[int] | None) -> Iterator[Frame]:
    with _opened(path) as stream:
        tick = stream.time_base or Fraction(1, FOLDER_FRAME_RATE)
        time_base = Fraction(tick.numerator, tick.denominator)
        rate = stream.guessed_rate
        usual_duration = max(1, round(1 / (time_base * (rate or FOLDER_FRAME_RATE))))
        refuse_oversize(path, stream.cctx.width, stream.cctx.height)
        refuse_overlong(path, stream.frames or _seconds(stream) * float(stream.average_rate or 0))
        refuse_missing_bytes(path, stream)
        pictures = _pictures(path, stream)
        if (first := next(pictures, None)) is None:
            raise BuildError(f"{path.name} holds no frames.")
        display = Display(path, stream, first)
        start = pts = first.pts or 0
        duration = 0
        retimed = ("retimed",) if _lacks_display_times(stream) else ()
        for index, picture in enumerate(display.progressive(pictures)):
            refuse_overlong(path, index + 1)
            pts = picture.pts if picture.pts is not None and picture.pts > pts else pts + duration
            duration = picture.duration if picture.duration > 0 else usual_duration
            if wanted is None or index in wanted:
                image, conversions = display.image(picture)
                yield Frame(index, image, pts, duration, time_base, conversions + retimed)
        refuse_missing_time(path, stream, time_base, float((pts + duration - start) * time_base))


def _pictures(path: Path, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    assert isinstance(stream.container, InputContainer)
    decoder = _decoder(stream)
    retime = _lacks_display_times(stream)
    count = 0
    since_gap = None
    for packet in stream.container.demux(stream):
        heartbeat()
        pictures = decoder.decode(packet)
        # Where two transport streams were joined, packets seem to be missing just before a key frame.
        if packet.is_corrupt or since_gap is not None:
            joined = packet.is_keyframe and not packet.is_corrupt and stream.container.format.name == "mpegts"
            since_gap = None if joined else (since_gap or 0) + 1
        lost = since_gap is not None and (since_gap > PACKETS_BEFORE_JOIN or not packet.size)
        if lost or any(picture.is_corrupt for picture in pictures):
            raise BuildError(f"{path.name} is damaged or cut off at frame {count}.")
        count += len(pictures)
        for picture in pictures:
            if retime:
                picture.pts = picture.dts
            yield picture


def _decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    see_through = {name.lower(): value for name, value in stream.metadata.items()}.get("alpha_mode") == "1"
    if not see_through or stream.cctx.name not in ALPHA_DECODERS:
        return stream.cctx
    decoder = av.CodecContext.create(ALPHA_DECODERS[stream.cctx.name], "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = 1
    return decoder


def _lacks_display_times(stream: av.VideoStream) -> bool:
    """AVI times frames in the order of decoding, which is not the order shown where there are B-frames."""
    codec = stream.cctx
    return stream.container.format.name == "avi" and codec.name in ("h264", "hevc") and codec.has_b_frames


def _seconds(stream: av.VideoStream) -> float:
    assert isinstance(stream.container, InputContainer)
    return (stream.container.duration or 0) / av.time_base
