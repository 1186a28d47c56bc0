"""Writing an export into a folder, beside other people's files and never over them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import RootModel
from xxhash import xxh3_64_hexdigest

from uniattack_data.core.errors import BuildError, some_of, validated
from uniattack_data.core.files import PARTIAL_PREFIX, read_json, resolved, write_bytes, write_json
from uniattack_data.core.progress import with_progress
from uniattack_data.sources.outputs import EXPORT_LEDGER

OWNER = ""  # the ledger's entry for what the export was made from

Files = Mapping[str, Path | bytes]  # by path below the export: a file to copy, or the content


def write_export(out: Path, files: Files, owner: str, replace: bool) -> None:
    """Make `out` hold these files, and none that an earlier export left.

    A ledger keeps the digests of what was written. A file that does not match it is somebody else's.
    It also keeps the `owner`, and an export of another dataset or detector gives way only to `replace`.
    """
    if out.exists() and not out.is_dir():
        raise BuildError(f"{out} is not a folder: choose another --out.")
    out = out.resolve()
    ours = _ledger(out)
    earlier_owner = ours.pop(OWNER, None)
    wanted = {name: _digest(files[name]) for name in with_progress("Checking files", files)}
    # A ledger of release 0.2.0 names no owner, but its pictures tell.
    pictures = {digest for name, digest in wanted.items() if name.endswith(".png")}
    same = earlier_owner == [owner] if earlier_owner else any(pictures.intersection(d) for d in ours.values())
    if ours and not (same or replace):
        raise BuildError(
            f"{out} holds the export of another dataset or detector: choose another --out, or give --replace."
        )
    present = {name: _digest(out / name) for name in {*files, *ours} if (out / name).exists()}
    if theirs := [n for n in files if n in present and present[n] not in (wanted[n], *ours.get(n, ()))]:
        raise BuildError(
            f"{out} holds files that export did not write, or that were edited since ({some_of(theirs)}): "
            "move them, or choose another --out."
        )
    # Old and new digests both count until the end, so that an interrupted export can be finished.
    both = {name: [*ours.get(name, ()), wanted[name]] for name in files}
    write_json(out / EXPORT_LEDGER, {OWNER: [owner]} | ours | both)
    for name in present.keys() - files.keys():
        if present[name] in ours[name]:
            (out / name).unlink()
    _tidy(out, {(out / name).parent for name in ours})
    for name in with_progress("Exporting", [name for name in files if present.get(name) != wanted[name]]):
        write_bytes(out / name, _bytes(files[name]))
    write_json(out / EXPORT_LEDGER, {OWNER: [owner]} | {name: [digest] for name, digest in wanted.items()})


def _ledger(out: Path) -> dict[str, list[str]]:
    path = out / EXPORT_LEDGER
    if not path.exists():
        return {}
    ledger = validated(RootModel[dict[str, list[str]]], read_json(path), str(path)).root
    return {name: own for name, own in ledger.items() if name == OWNER or out in resolved(name, out).parents}


def _bytes(content: Path | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.read_bytes()


def _digest(content: Path | bytes) -> str:
    is_folder = isinstance(content, Path) and content.is_dir()
    return "a folder" if is_folder else xxh3_64_hexdigest(_bytes(content))


def _tidy(out: Path, folders: set[Path]) -> None:
    for folder in folders:
        for partial in folder.glob(f"{PARTIAL_PREFIX}*"):
            partial.unlink()
        with suppress(OSError):  # it stops at the first folder that is not empty
            while folder != out:
                folder.rmdir()
                folder = folder.parent
