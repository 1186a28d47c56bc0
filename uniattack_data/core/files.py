"""Atomic writes, hashes and portable names."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from uniattack_data.core.errors import BuildError

PARTIAL_PREFIX = ".partial-"


def partial_path(path: Path) -> Path:
    """Name a neighbour of `path` to write to first. It keeps the suffix, which picks the format."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{path.suffix}")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    partial = partial_path(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Be the one command that works on a folder."""
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise BuildError(f"Another command is working on {folder}: wait for it to end.") from error
    with lock:
        yield


def is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise BuildError(f"{path} is damaged ({error}).") from error


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def slug(text: str) -> str:
    """Reduce a user's text to a file name that is safe everywhere. Different texts may collide."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:40].strip("-") or "x"


def relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # Windows has no relative path between drives
        return path.absolute().as_posix()


def resolved(text: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / text))
