"""Describing a published file, and finding it on this machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uniattack_data.errors import BuildError
from uniattack_data.files import sha256_of


@dataclass(frozen=True)
class WeightFile:
    role: str  # what its method calls it, such as "generator"
    names: tuple[str, ...]  # as published; the first is the default, the others are variants
    source: str  # where a person gets it
    licence: str
    url: str | None = None  # a direct link, where there is one
    sha256: str | None = None
    optional: bool = False


@dataclass(frozen=True)
class Located:
    path: Path
    sha256: str


def locate(
    method: str, files: Sequence[WeightFile], given: Sequence[Path] = (), download: bool = True
) -> dict[str, Located]:
    """Each of a method's files by role, from the files and folders given."""
    offered = {p.name: p for place in given for p in (place.rglob("*") if place.is_dir() else [place])}
    found = {}
    for file in files:
        if path := next((offered[name] for name in file.names if name in offered), None):
            found[file.role] = Located(path.resolve(), sha256_of(path))
        elif not file.optional:
            raise BuildError(f"{method} needs {file.names[0]}: get it from {file.source}.")
    return found
