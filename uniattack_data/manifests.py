"""The folder of protocols: its tables, its crops and its index."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from uniattack_data.errors import BuildError
from uniattack_data.files import read_json, write_json
from uniattack_data.records import SPLITS, Family
from uniattack_data.tables import read_records, write_records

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

    def __post_init__(self) -> None:
        if self.label != int(self.family != "live"):
            raise ValueError(f"label {self.label} contradicts family {self.family}")


Table = Literal["train", "dev", "test", "controls"]
TABLES: tuple[Table, ...] = (*SPLITS, "controls")


class Manifests:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.index_path = self.root / "index.json"
        self.crops = self.root / "crops"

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
            for name in (self.crops.name, *protocols):
                if (self.root / name).exists():
                    raise BuildError(
                        f"{self.root / name} was not written by uad-build: choose another --out."
                    )
        unfinished = {"missing": "`uad-build protocols` did not finish"}
        self.write_index({"dataset_id": dataset_id, "protocols": dict.fromkeys(protocols, unfinished)})

    def write_index(self, index: dict[str, Any]) -> None:
        write_json(self.index_path, {"manifests_format": FORMAT_VERSION} | index)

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

    def withdraw_all_but(self, sample_ids: Collection[str], dataset_id: str) -> None:
        """Take out the rows and crops of every other sample, if the folder is still this dataset's."""
        if not self.index_path.exists() or self.index()["dataset_id"] != dataset_id:
            return
        for protocol in self.index()["protocols"]:
            for table in TABLES:
                if self.table_path(protocol, table).exists():
                    rows = self.read(protocol, table)
                    if len(kept := [row for row in rows if row.sample_id in sample_ids]) < len(rows):
                        self.write(protocol, table, kept)
        for folder in self.crops.glob("*/"):
            if folder.name not in sample_ids:
                shutil.rmtree(folder)
