"""Telling a video that was cut off from one that ends. FFmpeg reads both without complaint."""

from fractions import Fraction
from pathlib import Path

import av

from uniattack_data.core.errors import BuildError

# Headers round their length.
MISSING_SECONDS_ALLOWED = 0.25
TRANSPORT_PACKETS = (188, 192, 204)
HEADER_BYTES = 65_536
MATROSKA_SEGMENT = bytes.fromhex("18538067")
ASF_FILE_PROPERTIES, ASF_SIZE_FIELD = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365"), slice(24, 32)
LFS_POINTER = b"version https://git-lfs"


def refuse_unreadable(path: Path) -> None:
    """Name the causes that are no damage to the file."""
    try:
        with path.open("rb") as file:
            start = file.read(len(LFS_POINTER))
    except OSError as error:
        raise BuildError(f"{path.name} cannot be read ({error.strerror}).") from error
    if start == LFS_POINTER:
        raise BuildError(f"{path.name} is a Git LFS pointer, not the file itself: run `git lfs pull`.")


def refuse_missing_bytes(path: Path, stream: av.VideoStream) -> None:
    size, container = path.stat().st_size, stream.container.format.name
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    if container.startswith("mov"):
        declared = max((entry.pos + entry.size for entry in stream.index_entries), default=0)
    elif container.startswith("matroska"):
        declared = _matroska_size(header)
    elif container == "avi":
        declared = _riff_size(path)
    elif container == "asf":
        properties = header.partition(ASF_FILE_PROPERTIES)[2]
        declared = int.from_bytes(properties[ASF_SIZE_FIELD], "little")
    elif container == "mpegts":
        declared = size + all(size % packet for packet in TRANSPORT_PACKETS)
    else:
        return
    if declared > size:
        raise BuildError(f"{path.name} is cut off: copy or download it again.")


def refuse_missing_time(path: Path, stream: av.VideoStream, time_base: Fraction, seconds: float) -> None:
    container = stream.container.format.name
    # MPEG streams declare no length, so FFmpeg guesses one. ASF declares only its longest stream's.
    if container in ("mpegts", "mpeg", "asf"):
        return
    if clock := stream.metadata.get("DURATION"):  # Matroska gives a track's end only in this tag
        declared = _seconds(path, clock) - float((stream.start_time or 0) * time_base)
    elif container == "avi":  # whose header also counts the frames that the recorder dropped
        declared = float(max((entry.timestamp + 1 for entry in stream.index_entries), default=0) * time_base)
    else:
        declared = float((stream.duration or 0) * time_base)
    if declared - seconds > MISSING_SECONDS_ALLOWED:
        raise BuildError(f"{path.name} is cut off: it declares {declared:.1f} s and holds {seconds:.1f} s.")


def _riff_size(path: Path) -> int:
    """Where the last part says that it ends. An AVI file of over a gigabyte has several."""
    end = 0
    with path.open("rb") as file:
        while (header := file.read(8)).startswith(b"RIFF"):
            size = int.from_bytes(header[4:], "little")
            if size == 0xFFFFFFFF:  # left by a writer that cannot seek
                break
            end = file.seek(end + end % 2 + 8 + size)
    return end


def _seconds(path: Path, clock: str) -> float:
    try:
        return sum(float(part) * unit for part, unit in zip(clock.split(":"), (3600, 60, 1), strict=True))
    except ValueError as error:
        raise BuildError(f"{path.name} is damaged: its length cannot be read.") from error


def _matroska_size(header: bytes) -> int:
    """Where the segment says that it ends, or 0 for a live recording, which does not say."""
    before, mark, rest = header.partition(MATROSKA_SEGMENT)
    if not rest:
        return 0
    width = 9 - rest[0].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(rest[:width]) & unknown
    return 0 if length == unknown else len(before + mark) + width + length
