"""Builds a stand-in for UniAttackData, with its names and counts, and compares --style paper with Table 2.

    python -m benchmarks.parity.table2 [--lists FOLDER] [--keep FOLDER]

Ingest, forge and protocols run whole on 28,706 folders of frames. Only the faces are stand-ins: each is a
bright square, and the detector is replaced by one that finds such squares. With --lists, the official splits,
partners and gaps come from the authors' gzipped lists in that folder; without, they are drawn.
"""

import argparse
import gzip
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

import uniattack_data as uad
from benchmarks.stand_ins.squares import PATTERN, square_faces
from benchmarks.stand_ins.uniattackdata import REGIONS, TABLE_2, uniattackdata_clips, write_lists
from uniattack_data.core.records import FAMILIES, SPLITS
from uniattack_data.core.tables import read_rows
from uniattack_data.sources.list_names import parse_listed

FRAMES = {"live": 5, "spoof": 3}  # as many as the protocols draw; a fake has one


def drawn_people(source: Path) -> list[tuple[str, str, bool]]:
    names = [f"{group}-{number:03}" for group in REGIONS for number in range(600)]
    write_lists(source, {name: SPLITS[(0, 0, 1, 2, 2, 2)[place % 6]] for place, name in enumerate(names)})
    donors = np.random.default_rng(0).choice(names, len(names))
    return [(name, donors[n], not (n % 6 == 5 and n < 6 * 94)) for n, name in enumerate(names)]


def listed_people(source: Path, lists: Path) -> list[tuple[str, str, bool]]:
    (source / "protocol").mkdir(parents=True)
    for path in lists.glob("UniAttackData@p1_*.gz"):
        shutil.copyfile(path, source / "protocol" / path.name)
    paths = (line.split()[0] for path in lists.glob("*@*.gz") for line in gzip.open(path, "rt"))  # noqa: SIM115
    parsed = [parse_listed(path) for path in paths]
    print(f"Lines understood: {sum(map(bool, parsed)):,} of {len(parsed):,}")
    advdrop = {row.subject for row in parsed if row and row.method == "advdrop"}
    donors = {row.subject: row.donor for row in parsed if row and row.method == "facedancer"}
    return [(name, donor, name in advdrop) for name, donor in sorted(donors.items())]


def write_frames(source: Path, people: list[tuple[str, str, bool]]) -> None:
    rng, image = np.random.default_rng(0), np.zeros((48, 48, 3), np.uint8)
    for clip in (clip for person in people for clip in uniattackdata_clips(*person)):
        (source / "Data" / clip).mkdir(parents=True)
        face = (PATTERN + rng.integers(0, 16, (4, 4, 3))).repeat(8, 0).repeat(8, 1)
        for frame in range(FRAMES.get(clip.partition("/")[0], 1)):
            image[8:40, 8:40] = face + 3 * frame
            cv2.imwrite(str(source / "Data" / clip / f"{frame + 1:04}.jpg"), image)


def build(folder: Path) -> None:
    source, dataset = folder / "UniAttackData", folder / "dataset"
    stages = {
        "ingest": lambda: uad.ingest(source, dataset, faces="mtcnn", no_mesh=True, workers=1),
        "forge": lambda: uad.forge("live", dataset, workers=1),
        "protocols": lambda: uad.protocols(
            dataset, folder / "manifests", style="paper", crop_size=32, workers=1
        ),
    }
    for run in ("first run", "rerun"):
        for name, stage in stages.items():
            started = time.process_time()
            failed = len(getattr(stage(), "failed", ()))
            print(f"{name}, {run}: {time.process_time() - started:.1f} s of CPU, {failed} failed", flush=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=Path)
    parser.add_argument("--keep", type=Path, help="Build here, and resume what is here.")
    arguments = parser.parse_args()
    with square_faces(), tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        if not (source := folder / "UniAttackData").exists():
            write_frames(
                source, listed_people(source, arguments.lists) if arguments.lists else drawn_people(source)
            )
        build(folder)
        wrong = 0
        for protocol, published in TABLE_2.items():
            for split, cells in zip(SPLITS, published, strict=True):
                rows = read_rows(folder / "manifests" / protocol / f"{split}.csv")
                counts = Counter(row["family"] for row in rows)
                found = tuple(counts[family] for family in FAMILIES)
                wrong += found != cells
                print(protocol, split, dict(zip(FAMILIES, found, strict=True)), len(rows), found == cells)
    sys.exit(wrong)


if __name__ == "__main__":
    main()
