"""The layout and the score file of the CVPR 2024 challenge."""

import io
import math
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.files import read_json, resolved
from uniattack_data.core.records import SPLITS, Split
from uniattack_data.core.tables import line_of, read_rows
from uniattack_data.stages.detect.run_folder import METRICS_NAME, files_of_runs
from uniattack_data.stages.export.folder import Files
from uniattack_data.stages.export.selection import Selected
from uniattack_data.store.manifests import ManifestRow

SCORES = "scores.txt"
KEY_COLUMNS = ("label", "family", "method", "subject", "donor_subject", "sample_id", "frame", "simulated")
ABOUT = """Label 0 is a live face and 1 is an attack. A higher score means an attack.
Paths in the lists start at phase1/ (train and dev) or phase2/ (test).
The pictures are PNG, since JPEG would weaken the adversarial attacks that were checked.
answers/ holds the test labels and what each picture is: keep it from entrants.
"""


def challenge_files(protocols: list[Selected], runs: Sequence[Path]) -> Files:
    files: dict[str, Path | bytes] = {"README.txt": ABOUT.encode()}
    key = [line_of(("path", *KEY_COLUMNS), Path())]
    for protocol in protocols:
        for split in SPLITS:
            rows = _named(protocol, split)
            phase = "phase2" if split == "test" else "phase1"
            files |= {f"{phase}/{path}": row.path for path, row in rows.items()}
            labelled = _text(f"{path} {row.label}" for path, row in rows.items())
            files[f"{'answers' if split == 'test' else phase}/{protocol.name}/{split}_label.txt"] = labelled
            if split != "train":
                files[f"{phase}/{protocol.name}/{split}.txt"] = _text(rows)
            key += [
                line_of((path, *(getattr(row, c) for c in KEY_COLUMNS)), Path()) for path, row in rows.items()
            ]
    files["answers/key.csv"] = "".join(key).encode()
    if runs:
        scores = _score_file(protocols, runs)
        files |= {SCORES: scores, "scores.zip": _zipped(scores)}
    return files


def _named(protocol: Selected, split: Split) -> dict[str, ManifestRow]:
    return {f"{protocol.name}/{split}/{name}": row for name, row in protocol.splits[split].items()}


def _text(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _score_file(protocols: list[Selected], folders: Sequence[Path]) -> bytes:
    """Each protocol's dev lines and then its test lines."""
    runs = []
    for folder in folders:
        found = files_of_runs(folder, METRICS_NAME)
        if not found:
            raise BuildError(f"{folder} holds no finished run of `uad-build train-detector`.")
        runs += [(read_json(path).get("protocol"), path.parent) for path in found]
    lines = []
    for protocol in protocols:
        own = list(dict.fromkeys(run for name, run in runs if name == protocol.name))
        if not own:
            raise BuildError(f"No run is of {protocol.name}: train on it, or choose with --protocol.")
        if len(own) > 1:
            raise BuildError(
                f"Several runs are of {protocol.name} ({some_of(map(str, own))}): give --runs one."
            )
        for split in SPLITS[1:]:
            scores = _scores(own[0] / f"scores_{split}.csv")
            rows = _named(protocol, split)
            if not all((row.path, row.label) in scores for row in rows.values()):
                raise BuildError(f"{own[0]} was not scored on these manifests: train it again.")
            lines += [f"{path} {scores[row.path, row.label]}" for path, row in rows.items()]
    return _text(lines)


def _scores(path: Path) -> dict[tuple[Path, int], float]:
    """By path and label: a robust run also scores each live dev crop with a clue added, as an attack."""
    folder = path.parent.resolve()
    try:
        scores = {
            (resolved(row["path"], folder), int(row["label"])): float(row["score"]) for row in read_rows(path)
        }
    except (KeyError, ValueError) as error:
        raise BuildError(f"{path} needs a path, a label and a number as the score in every row.") from error
    if not all(map(math.isfinite, scores.values())):
        raise BuildError(f"{path} has scores that are not finite numbers.")
    return scores


def _zipped(scores: bytes) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(SCORES), scores, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
