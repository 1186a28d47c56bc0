"""The folder of protocols: its tables, its crops and its index."""

import shutil
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from uniattack_data.errors import BuildError
from uniattack_data.files import read_json, write_json
from uniattack_data.records import SPLITS, Family, Subject
from uniattack_data.tables import read_records, read_rows, write_records, write_rows

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ManifestRow:
    path: Path
    label: int
    family: Family
    method: str
    subject: str
    donor_subject: str
    sample_id: str
    frame: int
    victim: str = ""
    simulated: bool = False
    video_id: str = ""
    imported: bool = False
    landmarks: tuple[float, ...] | None = None  # x and y of five points, in the crop's pixels
    mask: Path | None = None  # the forged region, cut like the crop

    def __post_init__(self) -> None:
        if self.label != int(self.family != "live"):
            raise ValueError(f"label {self.label} contradicts family {self.family}")


Table = Literal["train", "dev", "test", "controls"]
TABLES: tuple[Table, ...] = (*SPLITS, "controls")
Finding = Literal["shared_subjects", "duplicate_rows", "duplicate_pictures", "holes"]


class Manifests:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.index_path = self.root / "index.json"
        self.crops = self.root / "crops"
        self.subjects_path = self.root / "subjects.csv"

    def index(self) -> dict[str, Any]:
        if not self.index_path.is_file():
            raise BuildError(f"{self.root} holds no manifests: run `uad-build protocols` first.")
        index = read_json(self.index_path)
        if not isinstance(index, dict) or index.get("manifests_format") != FORMAT_VERSION:
            raise BuildError(f"{self.index_path} was not written by this release of uad-build.")
        return index

    def claim(self, protocols: Collection[str], dataset_id: str) -> None:
        """Mark the folder as this dataset's, and unfinished, unless it holds somebody else's files."""
        if self.index_path.exists():
            self.index()
        else:
            for name in (self.crops.name, self.subjects_path.name, *protocols):
                if (self.root / name).exists():
                    raise BuildError(
                        f"{self.root / name} was not written by uad-build: choose another --out."
                    )
        unfinished = {"missing": "`uad-build protocols` did not finish"}
        self.write_index({"dataset_id": dataset_id, "protocols": dict.fromkeys(protocols, unfinished)})

    def write_index(self, index: dict[str, Any]) -> None:
        write_json(self.index_path, {"manifests_format": FORMAT_VERSION} | index)

    def subjects(self) -> dict[str, dict[str, str]]:
        """The split and attributes of each person, or nothing if the folder has no such table."""
        rows = read_rows(self.subjects_path) if self.subjects_path.exists() else []
        return {row.pop("subject"): {name: cell for name, cell in row.items() if cell} for row in rows}

    def write_subjects(self, subjects: Iterable[Subject]) -> None:
        rows = [s.attributes | {"subject": s.subject, "split": s.split} for s in subjects]
        attributes = sorted({name for row in rows for name in row} - {"subject", "split"})
        write_rows(self.subjects_path, ["subject", "split", *attributes], rows)

    def table_path(self, protocol: str, table: Table) -> Path:
        return self.root / protocol / f"{table}.csv"

    def read(self, protocol: str, table: Table) -> list[ManifestRow]:
        return read_records(self.table_path(protocol, table), ManifestRow)

    def write(self, protocol: str, table: Table, rows: list[ManifestRow]) -> None:
        write_records(self.table_path(protocol, table), ManifestRow, rows)

    def remove(self, protocol: str) -> None:
        for table in TABLES:
            self.table_path(protocol, table).unlink(missing_ok=True)
        folder = self.root / protocol
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()

    def withdraw_all_but(self, sample_ids: Collection[str], people: Collection[str], dataset_id: str) -> None:
        """Take out the rows and crops of every other sample, if the folder is still this dataset's."""
        if not self.index_path.exists() or self.index()["dataset_id"] != dataset_id:
            return
        listed = read_rows(self.subjects_path) if self.subjects_path.exists() else []
        if len(staying := [row for row in listed if row["subject"] in people]) < len(listed):
            write_rows(self.subjects_path, list(listed[0]), staying)
        for protocol in self.index()["protocols"]:
            for table in TABLES:
                if self.table_path(protocol, table).exists():
                    rows = self.read(protocol, table)
                    if len(kept := [row for row in rows if row.sample_id in sample_ids]) < len(rows):
                        self.write(protocol, table, kept)
        for folder in self.crops.glob("*/"):
            if folder.name not in sample_ids:
                shutil.rmtree(folder)
