"""Listing, downloading, importing and verifying the published files of the generators and the face mesh."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from uniattack_data import methods as registry
from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import PARTIAL_PREFIX, sha256_of
from uniattack_data.core.options import takes
from uniattack_data.core.progress import with_progress
from uniattack_data.faces.mesh_pack import MeshWeights
from uniattack_data.methods.base import Generator
from uniattack_data.stages.weights.options import DownloadOptions, ImportOptions, WeightsOptions
from uniattack_data.weights import WeightsError
from uniattack_data.weights.download import extract, opened_zip
from uniattack_data.weights.files import WeightFile, fetch, files_in, stored
from uniattack_data.weights.formats import check_whole
from uniattack_data.weights.store import hash_of, hash_on_arrival, keep, store_folder


@dataclass(frozen=True)
class WeightInfo:
    """One published file, or one variant of it, and how it stands on this machine."""

    method: str
    name: str
    file: WeightFile
    path: Path | None  # None if it is not on this machine
    problem: str = ""  # empty if there is none
    remark: str = ""
    generator: Generator | MeshWeights | None = field(default=None, repr=False, compare=False)

    @property
    def place(self) -> Path:
        """Where the store keeps it. Methods that share a file have one place for it."""
        return self.file.place_of(self.method, self.name)

    @property
    def needed(self) -> bool:
        return self.name == self.file.names[0] and not self.file.optional


def _holders(names: Sequence[str]) -> list[Generator | MeshWeights]:
    """The generators, and the face mesh's models, which go by the name `mesh`."""
    others = [name for name in names if name.lower() != MeshWeights.name]
    mesh = [MeshWeights()] * (len(others) < len(names) or not names)
    return [*(generators(others) if others or not names else []), *mesh]


def generators(names: Sequence[str]) -> list[Generator]:
    """The methods named that have files, or all that do. A name may be a family, or `paper`."""
    if found := [kind() for kind in registry.generator_classes(names or registry.method_names("deepfake"))]:
        return found
    raise BuildError(f"{' and '.join(names)} needs no weights from here: see `uad-build weights`.")


@takes(WeightsOptions)
def list_weights(options: WeightsOptions) -> list[WeightInfo]:
    """List the published files of these methods. Nothing is downloaded.

    Returns:
        One entry for each file and variant. Its `path` is None if it is not on this machine.
    """
    return [
        WeightInfo(method.name, name, file, stored(method.name, file, name), generator=method)
        for method in _holders(options.methods)
        for file in method.files
        for name in file.names
    ]


@takes(DownloadOptions)
def download_weights(options: DownloadOptions) -> list[WeightInfo]:
    """Fetch the files that these methods lack.

    Returns:
        The files that were here or were tried. One that cannot be had has a `problem`; the rest still come.
    """
    known = list_weights(options.methods)
    results = []
    for info in known:
        if info.path:
            results.append(replace(info, remark="already here"))
        elif _is_lacking(info, known) or (options.variants and info.file.url_of(info.name)):
            try:
                path = fetch(info.method, info.file, info.name)
                results.append(replace(info, path=path, remark="downloaded"))
            except BuildError as error:
                results.append(replace(info, problem=str(error)))
    return results


@takes(ImportOptions)
def import_weights(options: ImportOptions) -> list[WeightInfo]:
    """Load published files, and copy them into the store: all of them, or none if one is wrong.

    Returns:
        The files that were stored. Each `remark` says whether it has the published hash.
    """
    known = list_weights()
    store_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=store_folder()) as folder:
        copies: dict[WeightInfo, Path] = {}
        origins: dict[Path, str] = {}
        digests: dict[WeightInfo, str] = {}
        sha256_once = cache(sha256_of)
        for info, copy, origin in _copies(options.paths, known, Path(folder)):
            digest = sha256_once(copy)
            place = info.place
            if digests.setdefault(info, digest) != digest:
                raise BuildError(
                    f"{origins[copies[info]]} and {origin} differ: import the one that you mean."
                )
            if place.exists() and hash_of(place) != digest and not options.replace:
                raise BuildError(f"{place} is already there and differs from {origin}: give --replace.")
            copies[info] = copy
            origins[copy] = origin
        if not copies:
            raise BuildError(
                "Nothing there has a published file's name: `uad-build weights` lists the names."
            )
        for error in _errors(known, copies).values():
            # Name the user's file, not our copy.
            if isinstance(error, WeightsError) and error.path in origins:
                raise WeightsError(origins[error.path], error.problem)
            raise error
        results: dict[Path, WeightInfo] = {}
        for info, copy in copies.items():
            if info.place not in results:
                keep(copy, info.place, digests[info])
                results[info.place] = replace(info, path=info.place, remark=_hash_remark(info, digests[info]))
    return list(results.values())


def _copies(
    places: list[Path], known: list[WeightInfo], folder: Path
) -> Iterator[tuple[WeightInfo, Path, str]]:
    """Copy out each file that has a published name, and say what it is and where it came from."""

    def copied(
        path: Path, write: Callable[[Path], Path], origin: str
    ) -> Iterator[tuple[WeightInfo, Path, str]]:
        copies: dict[Path, Path] = {}
        for info in known:
            if info.file.name_of(path) != info.name:
                continue
            if info.file.common_name and not (path.is_file() and hash_of(path) == info.file.sha256):
                continue
            if info.place not in copies:
                copies[info.place] = write(Path(tempfile.mkdtemp(dir=folder), info.name))
            yield info, copies[info.place], origin

    for place in places:
        if not place.exists():
            raise BuildError(f"{place} does not exist.")
        for path in files_in(place) if place.is_dir() else [place]:
            yield from copied(path, partial(shutil.copyfile, path), str(path))
            if path.suffix.lower() == ".zip":
                with opened_zip(path) as archive:
                    for member in archive.namelist():
                        yield from copied(
                            Path(member), partial(extract, archive, member), f"{member} in {path}"
                        )


@takes(WeightsOptions)
def verify_weights(options: WeightsOptions) -> list[WeightInfo]:
    """Hash the stored files afresh and load them. A method that is named must have all its files.

    Returns:
        The files that are here or should be. One that is changed, wrong or missing has a `problem`.
    """
    known = list_weights(options.methods)
    errors = _errors(known, {info: info.path for info in known if info.path})
    results = []
    sha256_once = cache(sha256_of)
    for info in known:
        digest = sha256_once(info.path) if info.path else None
        problem = str(errors.get(info, ""))
        if info.path is None:
            if not (options.methods and _is_lacking(info, known)):
                continue
            problem = f"{info.method} lacks {info.name}: get it from {info.file.source}."
        elif hash_on_arrival(info.path) not in (None, digest):
            problem = f"{info.path} has changed since it arrived: delete it, and get it again."
        elif info.file.sha256_of(info.name) not in (None, digest):
            problem = problem or f"{info.path} is not the published file: its SHA-256 differs."
        results.append(replace(info, problem=problem, remark=_hash_remark(info, digest)))
    return results


def _is_lacking(info: WeightInfo, known: list[WeightInfo]) -> bool:
    """Whether its method needs this file, and has no variant of it."""
    return info.needed and not any(o.path for o in known if (o.method, o.file) == (info.method, info.file))


def _hash_remark(info: WeightInfo, digest: str | None) -> str:
    published = info.file.sha256_of(info.name)
    if published is None:
        return "no published hash to compare"
    return "has the published hash" if digest == published else "does not have the published hash"


def _errors(known: list[WeightInfo], files: dict[WeightInfo, Path]) -> dict[WeightInfo, BuildError]:
    """Load each file in its method. Where the method's other files are missing, only read it through."""
    partners: dict[str, dict[str, Path]] = defaultdict(dict)
    for info, path in [*files.items(), *((info, info.path) for info in known if info.path)]:
        partners[info.method].setdefault(info.file.role, path)
    loaded: set[frozenset[Path]] = set()
    errors: dict[Path, BuildError] = {}
    check_once = cache(check_whole)
    for info, path in with_progress("Loading weights", files.items()):
        method = info.generator
        assert method is not None
        paths = partners[info.method] | {info.file.role: path}
        complete = all(file.optional or file.role in paths for file in method.files)
        try:
            check_once(path)
            if complete and (group := frozenset(paths.values())) not in loaded:
                loaded.add(group)
                method.load(paths, "cpu")
        except BuildError as error:
            errors.setdefault(error.path if isinstance(error, WeightsError) else path, error)
    return {info: errors[path] for info, path in files.items() if path in errors}
