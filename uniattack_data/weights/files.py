"""Describing a published file, and finding it on this machine."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from uniattack_data.core.errors import BuildError
from uniattack_data.core.progress import console
from uniattack_data.weights.download import DownloadError, download_to
from uniattack_data.weights.store import hash_of, store_folder

SECOND_DOWNLOAD = re.compile(r" ?\(\d+\)(?=\.)")  # as browsers mark it


@dataclass(frozen=True)
class WeightFile:
    """A published file that a generator needs."""

    role: str  # what its method calls it, such as "generator"
    names: tuple[str, ...]  # as published; the first is the default, the others are variants
    source: str  # where a person gets it
    licence: str
    url: str | None = None  # a direct link to the default, or to a zip archive that holds it
    sha256: str | None = None  # of the default
    optional: bool = False
    variant_urls: tuple[str, ...] = ()  # in the order of the other names
    also_in: str | None = None  # a folder where another program keeps it
    crc32_url: str | None = None  # a link to the default's CRC-32, where nothing stronger is published
    folder: str | None = None  # in the store, if it is not its method's: methods may share a file
    path: str | None = None  # where a user's own file lies; it is then not kept in the store
    common_name: bool = False  # other models' files have it too, so an import goes by the hash
    gated: bool = False  # the hub gives it only to accounts that its authors have approved

    def place_of(self, method: str, name: str) -> Path:
        """Where it is kept."""
        return Path(self.path) if self.path else store_folder() / (self.folder or method) / name

    def name_of(self, path: Path) -> str | None:
        """The published name that this path bears, if any."""
        plain = SECOND_DOWNLOAD.sub("", path.name).lower()
        return next((name for name in self.names if name.lower() == plain), None)

    def url_of(self, name: str) -> str | None:
        return dict(zip(self.names, (self.url, *self.variant_urls), strict=False)).get(name)

    def sha256_of(self, name: str) -> str | None:
        return self.sha256 if name == self.names[0] else None


@dataclass(frozen=True)
class Located:
    path: Path
    sha256: str


def locate(
    method: str,
    files: Sequence[WeightFile],
    given: Sequence[Path] = (),
    download: bool = True,
    others: Sequence[WeightFile] | None = None,
) -> dict[str, Located]:
    """Find a method's files: among the files given, in the folders given, in the store, or at their links.

    Args:
        method: The method's name, which is its folder in the store.
        files: What it needs.
        given: The paths of --weights. A variant's bare name asks for that variant.
        download: Whether to fetch what is missing.
        others: The files of all methods. With them, a file given under a name of its own stands for
            the method's first.

    Returns:
        Each file's path and hash, by role.

    Raises:
        BuildError: If one cannot be had. The message says where to get it and where to put it.
    """
    given = [Path(path).expanduser() for path in given]
    paths = _from_given(files, given, others)
    wanted: dict[WeightFile, str] = {}
    for file in files:
        variant = next((path.name for path in given if _is_variant(file, path)), None)
        names = [variant] if variant else file.names
        if path := paths.get(file.role) or next(filter(None, (stored(method, file, n) for n in names)), None):
            paths[file.role] = path
        elif variant or not file.optional:
            wanted[file] = names[0]
    if not (download and all(file.url_of(name) for file, name in wanted.items())) and wanted:
        raise _missing(method, wanted)
    for file, name in list(wanted.items()):
        paths[file.role] = fetch(method, file, name, wanted)
        del wanted[file]
    found = {role: Located(path.absolute(), hash_of(path)) for role, path in paths.items()}
    for file in files:
        if download and (own := found.get(file.role)):
            name = file.name_of(own.path) or file.names[0]
            if file.sha256_of(name) not in (None, own.sha256):
                if file.path:
                    raise BuildError(f"{own.path} does not have the SHA-256 that {file.source} gives.")
                _warn_once(f"Note: {own.path} is not the published {name}: its SHA-256 differs.")
    return found


def stored(method: str, file: WeightFile, name: str) -> Path | None:
    place = file.place_of(method, name)
    if file.path:
        return place if place.is_file() else None
    folders = [place.parent, store_folder() / method]
    if file.also_in:
        folders.append(Path(file.also_in).expanduser())
    return next(filter(None, (_only_one(file, name, files_in(folder)) for folder in folders)), None)


def fetch(method: str, file: WeightFile, name: str, wanted: dict[WeightFile, str] | None = None) -> Path:
    """Download a file into the store. If that fails, the message names all that is `wanted`."""
    place = file.place_of(method, name)
    url = file.url_of(name)
    if url is None:
        raise _missing(method, {file: name})
    try:
        download_to(place, url, file.sha256_of(name), file.crc32_url)
    except DownloadError as error:
        raise _missing(method, wanted or {file: name}, f", and a download failed ({error})") from error
    return place


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _from_given(
    files: Sequence[WeightFile], given: Sequence[Path], others: Sequence[WeightFile] | None
) -> dict[str, Path]:
    known = [*files, *(others or ())]
    for path in given:
        if not path.exists() and not any(_is_variant(file, path) for file in known):
            raise BuildError(f"--weights {path} does not exist.")
        if path.suffix.lower() == ".zip":
            raise BuildError(f"--weights {path} is an archive: give it to `uad-build weights import` first.")
    named = [path for path in given if path.is_file()]
    listings = [named, *(files_in(folder) for folder in given if folder.is_dir())]
    paths = {}
    for file in files:
        names = [path.name for path in given if _is_variant(file, path)] or file.names
        found = (_only_one(file, name, listing) for listing in listings for name in names)
        if match := next(filter(None, found), None):
            paths[file.role] = match
    if others is not None and files and paths.get(files[0].role) not in named:
        suffix = Path(files[0].names[0]).suffix
        for path in reversed(named):
            if path.suffix.lower() == suffix and not any(file.name_of(path) for file in known):
                paths[files[0].role] = path
    return paths


def _is_variant(file: WeightFile, path: Path) -> bool:
    """A variant's bare name asks for it from wherever it is."""
    return str(path) in file.names[1:] and not path.exists()


def _only_one(file: WeightFile, name: str, paths: Iterable[Path]) -> Path | None:
    matches = [path for path in paths if file.name_of(path) == name]
    for other in matches[1:]:
        if hash_of(other) != hash_of(matches[0]):
            raise BuildError(
                f"{matches[0]} and {other} differ, and either could be {name}: give --weights one."
            )
    return matches[0] if matches else None


def _missing(method: str, wanted: dict[WeightFile, str], cause: str = "") -> BuildError:
    if own := next((file for file in wanted if file.path), None):
        return BuildError(f"{own.path} does not exist, and {own.source} names it.")
    needs = " and ".join(f"{name} from {file.url_of(name) or file.source}" for file, name in wanted.items())
    if gated := next((file for file in wanted if file.gated), None):
        needs += f" (ask for access at {gated.source}, then set HF_TOKEN or run `hf auth login`)"
    zipped = any((file.url_of(name) or "").endswith(".zip") for file, name in wanted.items())
    return BuildError(
        f"{method} needs {needs}{cause}, so put {'it' if len(wanted) == 1 else 'them'}"
        f"{', unzipped,' if zipped else ''} in {store_folder() / method} or give --weights PATH."
    )


@cache
def _warn_once(text: str) -> None:
    console.print(text)
