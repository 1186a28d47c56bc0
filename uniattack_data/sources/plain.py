"""The plain layout: SOURCE/<subject>/[live|print|replay|mask/]<video, still or folder of frames>."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from uniattack_data.errors import BuildError
from uniattack_data.files import key_of, slug
from uniattack_data.media.decode import VIDEO_SUFFIXES, is_still
from uniattack_data.media.images import frame_files, is_hidden
from uniattack_data.records import CAPTURED_ATTACKS, COPIED, LIVE, MediaKind, Video
from uniattack_data.sources.subject_sheet import SHEET_NAME, SheetRow, read_sheet

# A folder with such a name is not taken for frames of a live video.
NOT_LIVE = re.compile(r"spoof|fake|attack|print|replay|mask|screen|swap|depth|infrared|^ir$", re.IGNORECASE)
SYSTEM_FILES = ("thumbs.db", "desktop.ini")


@dataclass
class Listing:
    videos: list[Video] = field(default_factory=list)
    sheet: dict[str, SheetRow] = field(default_factory=dict)
    ignored: list[Path] = field(default_factory=list)


def list_source(source: Path, leave_out: set[Path]) -> Listing:
    if not source.is_dir():
        raise BuildError(f"{source} is not a folder.")
    listing, sheet = Listing(), None
    for entry in _entries(source):
        if entry.is_dir():
            if entry.resolve() not in leave_out:
                listing.videos += _list_folder(source, entry, None, listing.ignored)
        elif entry.name.lower() == SHEET_NAME:
            sheet = entry
        elif entry.stem.lower() == Path(SHEET_NAME).stem:
            # Passing over it could pass over a refusal of consent.
            if not any(other.name.lower() == SHEET_NAME for other in _entries(source)):
                raise BuildError(f"{entry} cannot be read: save it as {SHEET_NAME}, in UTF-8.")
        else:
            listing.ignored.append(entry)
    if not listing.videos:
        raise BuildError(f"{source} holds no videos or pictures in the form <subject>/<file>.")
    if sheet is not None:
        listing.sheet = read_sheet(sheet, {video.subject for video in listing.videos})
    return listing


def _entries(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not is_hidden(p) and p.name.lower() not in SYSTEM_FILES)


def _list_folder(source: Path, folder: Path, method: str | None, ignored: list[Path]) -> Iterator[Video]:
    """List a subject's folder, or one of its kind folders."""
    for entry in _entries(folder):
        if not entry.is_dir():
            if is_still(entry) or entry.suffix.lower() in VIDEO_SUFFIXES:
                yield _video(source, entry, method, "still" if is_still(entry) else "video")
            else:
                ignored.append(entry)
        elif method is None and entry.name.lower() in COPIED:
            yield from _list_folder(source, entry, entry.name.lower(), ignored)
        elif inside := _entries(entry):
            nested = any(path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES for path in inside)
            if nested or (method in (None, LIVE) and NOT_LIVE.search(entry.name)):
                problem = (
                    f"Folder '{entry.name}' is not understood: use {', '.join(COPIED)} or a folder of frames."
                )
                yield _video(source, entry, method, "frames", problem)
            elif frame_files(entry):
                yield _video(source, entry, method, "frames")
            else:
                ignored.append(entry)


def _video(source: Path, path: Path, method: str | None, kind: MediaKind, problem: str = "") -> Video:
    name = unicodedata.normalize("NFC", path.relative_to(source).as_posix())
    if not name.isprintable():
        raise BuildError(f"The name {name!a} holds characters that are not text: rename it.")
    subject = name.partition("/")[0]
    return Video(
        video_id=f"{slug(subject)}_{slug(path.stem)}_{key_of(name)[:8]}",
        path=path,
        subject=subject,
        family="physical" if method in CAPTURED_ATTACKS else "live",
        method=method or LIVE,
        kind=kind,
        name=name,
        status="failed" if problem else "ok",
        reason=problem,
    )
