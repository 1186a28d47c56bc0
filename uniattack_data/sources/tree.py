"""A source's folders, read once for every layout that wants to look."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import MediaKind
from uniattack_data.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from uniattack_data.sources.outputs import MARK_NAMES, OwnFiles, own_entries

MOST_ENTRIES = 1_000_000  # of files and folders; the pictures in a folder are counted apart
MOST_PICTURES = 200_000  # in one folder
MOST_LEVELS = 32
SYSTEM_NAMES = frozenset(
    {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"}
    | {"$recycle.bin", "system volume information", "lost+found"}
)
_PICTURE_ENDINGS, _VIDEO_ENDINGS = tuple(IMAGE_SUFFIXES), tuple(VIDEO_SUFFIXES)


class SourceClip(NamedTuple):
    """A video, a still or a folder of frames."""

    path: str
    name: str  # the path below the source
    kind: MediaKind

    @property
    def stem_path(self) -> str:
        return self.path if self.kind == "frames" else self.path.rpartition(".")[0]


@dataclass(slots=True)
class Folder:
    path: str
    name: str
    folders: list[Folder] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # all but the pictures, of which there can be millions
    has_pictures: bool = False
    passed_over: Collection[str] = ()  # the entries that uad-build wrote

    @property
    def base(self) -> str:
        return self.name.rpartition("/")[2]

    def name_of(self, file: str) -> str:
        return unicodedata.normalize("NFC", f"{self.name}/{file}" if self.name else file)

    def videos(self) -> list[SourceClip]:
        return [
            SourceClip(f"{self.path}/{file}", self.name_of(file), "video")
            for file in self.files
            if is_video(file)
        ]

    def pictures(self) -> list[SourceClip]:
        """The picture files, each taken for a still without being opened."""
        files = sorted(entry.name for entry in _entries(self.path)) if self.has_pictures else []
        others = {*self.passed_over, *(folder.path.rpartition("/")[2] for folder in self.folders)}
        pictures = (file for file in files if is_picture(file) and file not in others)
        return [SourceClip(f"{self.path}/{file}", self.name_of(file), "still") for file in pictures]

    def stills(self) -> list[SourceClip]:
        """The picture files, each on its own. An animated one is a video."""
        return [clip._replace(kind=picture_kind(clip.path)) for clip in self.pictures()]

    def as_frames(self) -> SourceClip:
        return SourceClip(self.path, self.name or ".", "frames")

    def walk(self) -> Iterator[Folder]:
        yield self
        for folder in self.folders:
            yield from folder.walk()


class Source:
    """What was given to ingest: a folder, or a file that lists videos."""

    def __init__(self, path: Path, leave_out: Collection[Path] = ()) -> None:
        self.path = path
        self._leave_out = set(map(os.path.realpath, leave_out))
        self._seen = 0
        self.own_files = OwnFiles()
        self.own_outputs: list[str] = []  # the folders in which some were found and passed over

    @cached_property
    def root(self) -> Folder:
        if not self.path.is_dir():
            raise BuildError(f"{self.path} is not a folder.")
        return self._read(Folder(self.path.as_posix(), ""), (os.path.realpath(self.path),))

    @cached_property
    def _folders(self) -> list[Folder]:
        return list(self.root.walk())

    @cached_property
    def clips(self) -> list[SourceClip]:
        """Every video, then every folder of pictures."""
        videos = [video for folder in self._folders for video in folder.videos()]
        return videos + [folder.as_frames() for folder in self._folders if folder.has_pictures]

    def files(self, pattern: str, beside: str = "") -> list[Path]:
        """Files whose path ends with the pattern: in the source, or else in its neighbour named `beside`."""
        matches = re.compile(rf"/{pattern}$", re.IGNORECASE).search
        paths = (f"{folder.path}/{file}" for folder in self._folders for file in folder.files)
        found = [Path(path) for path in paths if matches(path)]
        if found or not beside:
            return found
        return sorted(path for path in (self.path.parent / beside).glob("*") if matches(path.as_posix()))

    def _read(self, folder: Folder, above: tuple[str, ...]) -> Folder:
        inner: list[tuple[str, bool]] = []
        pictures = 0
        marks = [name for name in MARK_NAMES if os.access(f"{folder.path}/{name}", os.F_OK)]
        if marks and (own := own_entries(Path(folder.path), marks)):
            folder.passed_over = own
            self.own_outputs.append(folder.name or ".")
        for entry in _entries(folder.path):
            if entry.name in folder.passed_over:
                continue
            if entry.is_dir():
                inner.append((entry.name, entry.is_symlink()))
                self._seen += 1
            elif is_picture(entry.name):
                pictures += 1
            else:
                folder.files.append(entry.name)
                self._seen += 1
            if self._seen > MOST_ENTRIES or pictures > MOST_PICTURES or len(above) > MOST_LEVELS:
                raise BuildError(
                    f"{self.path} is past the limit of {MOST_ENTRIES:,} files and folders, {MOST_PICTURES:,} "
                    f"pictures in a folder or {MOST_LEVELS} levels: ingest a smaller folder."
                )
        folder.has_pictures = bool(pictures)
        folder.files.sort()
        for name, is_link in sorted(inner):
            child = Folder(f"{folder.path}/{name}", folder.name_of(name))
            real = os.path.realpath(child.path) if is_link else f"{above[-1]}{os.sep}{name}"
            if is_link and Path(real) in self.own_files:
                self.own_outputs.append(child.name)
            elif real not in self._leave_out and real not in above:  # a link upwards would never end
                folder.folders.append(self._read(child, (*above, real)))
        return folder


def is_video(name: str) -> bool:
    return name.lower().endswith(_VIDEO_ENDINGS)


def is_picture(name: str) -> bool:
    return name.lower().endswith(_PICTURE_ENDINGS)


def picture_kind(path: str | Path) -> MediaKind:
    from uniattack_data.media.stills import is_animated  # commands that open no picture load no decoder

    return "video" if is_animated(Path(path)) else "still"


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith((".", "~$")) and entry.name.lower() not in SYSTEM_NAMES:
                yield entry
