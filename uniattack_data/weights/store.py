"""The folder that keeps published files, and what is known of their hashes."""

import os
from contextlib import suppress
from pathlib import Path

from uniattack_data.core.files import atomic, key_of, sha256_of, write_bytes


def store_folder() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = os.environ.get("UAD_WEIGHTS") or Path(cache, "uniattack_data", "weights")
    return Path(folder).expanduser().absolute()


def is_offline() -> bool:
    return os.environ.get("UAD_OFFLINE", "").lower() not in ("", "0", "false", "no")


def hash_of(path: Path) -> str:
    """A file's SHA-256, which is worked out again only when the file has changed."""
    status = path.stat()
    stamp = key_of(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = store_folder() / ".hashes" / stamp
    if note.is_file():
        return note.read_text()
    digest = sha256_of(path)
    with suppress(OSError):  # a shared store may be read-only
        write_bytes(note, digest.encode())
    return digest


def keep(file: Path, place: Path, sha256: str) -> None:
    """Move a whole file into the store, with its hash for `weights verify` to compare against."""
    with atomic(_receipt(place)) as partial:
        partial.write_text(sha256)
        file.replace(place)


def hash_on_arrival(path: Path) -> str | None:
    return _receipt(path).read_text() if _receipt(path).is_file() else None


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")
