"""Reading every listed file: whether it is whole, what it shows and how it was encoded."""

import io
import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import xxhash
from PIL import Image, JpegImagePlugin

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import relative
from uniattack_data.core.progress import with_progress
from uniattack_data.media.decode import is_still, read_frames
from uniattack_data.media.stills import open_picture
from uniattack_data.media.suffixes import VIDEO_SUFFIXES
from uniattack_data.runners.local import default_workers
from uniattack_data.stages.audit.inventory import AuditEntry, Inventory, Tables
from uniattack_data.stages.audit.memo import Memo
from uniattack_data.stages.audit.results import Audit, finding_of

CHUNK = 64


class PictureFile(NamedTuple):
    digest: str  # of the pixels, so that no new name, format or tag hides a copy
    size: int
    width: int
    height: int
    format: str
    settings: str
    coarseness: float  # the mean of JPEG's first quantisation table


def check_pictures(
    inventory: Inventory, memo: Memo, workers: int | None, audit: Audit
) -> dict[str, PictureFile]:
    """Add unreadable files and duplicate pictures to `audit`.

    Returns:
        By path, the pictures that could be read, masks among them.
    """
    assert inventory.root
    entries = inventory.distinct()
    paths = dict.fromkeys(path for e in entries + inventory.controls for path in (e.path, e.mask) if path)
    read = _read_all("Reading pictures", inventory.root, paths, _inspect, memo, workers)
    broken = _broken(read)
    audit.findings += finding_of("files", "Listed files that are missing or unreadable", broken)
    pictures = {
        path: PictureFile(*about) for path, about in read.items() if about and not isinstance(about, str)
    }
    if clips := len(read) - len(broken) - len(pictures):
        reason = f"{clips:,} paths are videos or folders, of which only the first frame was read."
        audit.skip(reason, "duplicate_pictures", "format_shortcut", "background_shortcut")
    if side := inventory.crop_size:
        odd = [
            f"{entry.path} is {picture.format}, {picture.width}x{picture.height}"
            for entry in entries
            if (picture := pictures.get(entry.path))
            and (picture.format, picture.width, picture.height) != ("PNG", side, side)
        ]
        audit.findings += finding_of(
            "format_shortcut", f"Crops that are not {side}x{side} PNG like the rest", odd
        )
    for name, tables in inventory.protocols.items():
        _duplicates(name, tables, pictures, audit)
    samples = (sample for sample in inventory.samples.values() if sample.status == "ok")
    files = (path for s in samples for path in (s.path, s.mask, s.verdicts, s.record) if path)
    stored = [relative(path, inventory.root) for path in files]
    read = _read_all("Opening samples", inventory.root, stored, _open_clip, memo, workers)
    audit.findings += finding_of(
        "files", "Files of the dataset that are missing or unreadable", _broken(read)
    )
    return pictures


def _broken(read: dict[str, Any]) -> list[str]:
    return [f"{path} {answer}" for path, answer in read.items() if isinstance(answer, str)]


def _duplicates(name: str, tables: Tables, pictures: dict[str, PictureFile], audit: Audit) -> None:
    first: dict[str, tuple[AuditEntry, str]] = {}
    copies: dict[str, str] = {}
    frozen: dict[str, str] = {}
    for split, table in tables.items():
        for entry in (entry for entry in table if entry.path in pictures):
            other, other_split = first.setdefault(pictures[entry.path].digest, (entry, split))
            if other.path != entry.path:
                same_clip = entry.sample and (entry.sample, split) == (other.sample, other_split)
                case = f"{entry.path} ({split}) repeats {other.path} ({other_split})"
                (frozen if same_clip else copies)[entry.path] = case
    audit.protocols[name].duplicate_pictures = len(copies)
    audit.findings += finding_of(
        "duplicate_pictures", "Pictures with another's pixels", copies.values(), name
    )
    audit.findings += finding_of(
        "duplicate_pictures", "Frames repeated in a clip", frozen.values(), name, "review"
    )


def _read_all(
    title: str,
    root: Path,
    paths: Collection[str],
    read: Callable[[Path], Any],
    memo: Memo,
    workers: int | None,
) -> dict[str, Any]:
    """What `read` says of each file, or the words for what is wrong with it."""
    answers, pending, folder = {}, [], f"{root}{os.sep}"
    for path in paths:
        try:
            stat = os.stat(path if os.path.isabs(path) else folder + path)  # noqa: PTH116, PTH117 (for speed)
        except OSError, ValueError:
            answers[path] = "is missing"
            continue
        stamp = f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        key = xxhash.xxh3_64_hexdigest(stamp.encode())
        answers[path] = memo.get(key)
        if answers[path] is None:
            pending.append((path, key))

    def read_chunk(start: int) -> list[Any]:
        return [_attempt(read, root / path) for path, _ in pending[start : start + CHUNK]]

    with ThreadPoolExecutor(workers or default_workers()) as pool:
        results = chain.from_iterable(pool.map(read_chunk, range(0, len(pending), CHUNK)))
        for (path, key), answer in zip(with_progress(title, pending), results, strict=True):
            answers[path] = answer
            if not isinstance(answer, str):
                memo.put(key, answer)
    return answers


def _attempt(read: Callable[[Path], Any], path: Path) -> Any:
    try:
        return read(path)
    except BuildError, OSError, ValueError, SyntaxError, StopIteration, Image.DecompressionBombError:
        return "cannot be read"


def _open_clip(path: Path) -> tuple[()]:
    if is_still(path):
        with path.open("rb") as stream, open_picture(stream) as image:
            image.verify()  # every checksum of a PNG, at a fraction of the cost of decoding it
    elif path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES:
        next(read_frames(path, {0}))
    elif not path.stat().st_size:
        raise BuildError(f"{path.name} is empty.")
    return ()


def _inspect(path: Path) -> PictureFile | tuple[()]:
    if path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES:
        return _open_clip(path)
    data = path.read_bytes()
    with open_picture(io.BytesIO(data)) as image:
        settings: list[object] = [image.mode, sorted(map(str, image.info))]
        coarseness = 0.0
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            settings += [image.quantization, JpegImagePlugin.get_sampling(image)]
            coarseness = sum(image.quantization.get(0, ())) / 64
        elif image.format == "PNG":
            settings.append(data[data.index(b"IDAT") + 5] >> 6)  # the effort that zlib declares
        digest = xxhash.xxh3_64_hexdigest((image if image.mode == "RGB" else image.convert("RGB")).tobytes())
        code = xxhash.xxh32_hexdigest(repr(settings).encode())
        return PictureFile(digest, len(data), *image.size, image.format or "", code, coarseness)
