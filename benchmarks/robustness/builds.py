"""A small build, and a way to compare two of them, for the benchmarks that disturb one."""

import hashlib
import json
from pathlib import Path

from benchmarks.common import command
from uniattack_data.media.decode import read_frames
from uniattack_data.store.dataset import Dataset

METHODS = ("--method", "landmark-swap", "--method", "self-blend", "--method", "physical")


def commands(source: Path, pack: Path, *runner: str) -> list[list[str]]:
    return [
        ["ingest", str(source.resolve()), "--faces", str(pack.resolve()), *runner],
        ["forge", *METHODS, *runner],
        ["protocols", "--crop-size", "64"],
    ]


def seconds_for(line: list[str], folder: Path) -> float:
    """`forge` also exits with 1 if a sample fails its check. That one has a record, and a crash has none."""
    forging = line[0] == "forge"
    seconds, _ = command(*line, cwd=folder, check=not forging)
    if forging:
        samples = Dataset(folder / "dataset").samples()
        unmade = [(sample.sample_id, sample.reason) for sample in samples if not sample.record]
        assert samples and not unmade, f"forge did not finish: {unmade[:5]}"
    return seconds


def fingerprint(folder: Path) -> dict[str, str]:
    """A hash of every file of the build: of its pixels for a video, and else of its bytes."""
    hashes = {}
    for path in (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"):
        if path.suffix in (".mov", ".mkv", ".mp4"):
            content = b"".join(frame.image.tobytes() for frame in read_frames(path))
        elif path.name in ("dataset.json", "catalogue.json"):  # these also say where the dataset lies
            content = json.dumps(json.loads(path.read_bytes()) | {"home": None, "dataset_id": None}).encode()
        else:
            content = path.read_bytes().replace(
                Dataset(folder / "dataset").settings().dataset_id.encode(), b""
            )
        hashes[path.relative_to(folder).as_posix()] = hashlib.sha256(content).hexdigest()
    return hashes


def differences(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return sorted({name for name, _ in one.items() ^ other.items()})
