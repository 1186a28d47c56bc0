"""The folder of protocols: its tables, its crops and its index."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import PARTIAL_PREFIX, key_of, read_json, sha256_of, write_json
from uniattack_data.core.records import SPLITS, Family, Subject
from uniattack_data.core.tables import line_of, read_records, read_rows, write_lines, write_rows
from uniattack_data.sources.subject_sheet import harmless

FORMAT_VERSION = 1
PROTOCOL_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,99}")
REFUSED = "refused"  # in the index
SAMPLE_ID = re.compile(r"_[0-9a-f]{8}_")
CROP_FILE = re.compile(rf"\d{{6,}}-[0-9a-f]{{10}}[\w.-]*\.png|{re.escape(PARTIAL_PREFIX)}.*")
OWN_NAMES = ("crops", "index.json", "subjects.csv", "audit.json")


@dataclass(frozen=True)
class ManifestRow:
    """A crop. A column that is annotated with its meaning is exported too."""

    path: Path
    label: Annotated[int, "0 for a live face, 1 for an attack."]
    family: Annotated[Family, "live, physical, deepfake or adversarial."]
    method: Annotated[str, "The attack's method."]
    subject: Annotated[str, "Whose video it is."]
    donor_subject: Annotated[str, "Who else went into it, if anybody."]
    sample_id: Annotated[str, "The clip that the frame is from."]
    frame: Annotated[int, "The frame's index in the source video."]
    victim: Annotated[str, "The model that an adversarial frame was made against."] = ""
    simulated: Annotated[bool, "Whether it is a rendered print or replay, and not a filmed one."] = False
    video_id: str = ""
    imported: Annotated[bool, "Whether it is another corpus's fake."] = False
    landmarks: tuple[float, ...] | None = None  # x and y of five points, in the crop's pixels
    mask: Path | None = None  # the forged region, cut like the crop
    control: Path | None = None  # of an edit: the live frame through the same crop, size and mask
    attack_category: Annotated[str, "The attack's class in UniAttackData+'s taxonomy."] = ""
    unfooled: Annotated[bool, "Whether it is an adversarial frame that did not fool its victim."] = False
    not_checked: Annotated[str, "What could not be confirmed of its label: identity, change or both."] = ""

    def __post_init__(self) -> None:
        if self.label != int(self.family != "live"):
            raise ValueError(f"label {self.label} contradicts family {self.family}")


Table = Literal["train", "dev", "test", "controls"]
TABLES: tuple[Table, ...] = (*SPLITS, "controls")
ExpectedCheck = Literal[
    "shared_subjects",
    "duplicate_rows",
    "duplicate_pictures",
    "holes",
    "same_person",
    "format_shortcut",
    "background_shortcut",
    "labels",
]


class Manifests:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.index_path = self.root / "index.json"
        self.crops = self.root / "crops"
        self.subjects_path = self.root / "subjects.csv"
        self._any_protocol = self.root / "_"

    @property
    def exists(self) -> bool:
        return self.index_path.is_file() and b"manifests_format" in self.index_path.read_bytes()

    def index(self) -> dict[str, Any]:
        if not self.index_path.is_file():
            raise BuildError(f"{self.root} holds no manifests: run `uad-build protocols` first.")
        index = read_json(self.index_path)
        if not isinstance(index, dict) or index.get("manifests_format") != FORMAT_VERSION:
            raise BuildError(f"{self.index_path} was not written by this release of uad-build.")
        entries = index.get("protocols")
        if not isinstance(entries, dict) or not all(
            PROTOCOL_NAME.fullmatch(name) and isinstance(entry, dict) for name, entry in entries.items()
        ):
            raise BuildError(f"{self.index_path} is damaged: its protocols cannot be read.")
        return index

    def holds(self, index: dict[str, Any]) -> bool:
        """Whether the folder was finished with these entries in its index, and still has the same files."""
        found = self.index() if self.index_path.exists() else {}
        same = all(found.get(name) == value for name, value in index.items())
        return same and found.get("files_key") == self._files_key(found["protocols"])

    def claim(self, protocols: Collection[str], entries_so_far: dict[str, Any]) -> list[str]:
        """Empty the folder of tables, unless it holds somebody else's files, and start a new index.

        Returns the protocols that it held besides these.
        """
        index = self.index() if self.index_path.exists() else {}
        earlier = index.get("protocols", {})
        names = [name for name in protocols if name not in earlier]
        for name in names if index else (self.crops.name, self.subjects_path.name, *names):
            if (self.root / name).exists():
                raise BuildError(f"{self.root / name} was not written by uad-build: choose another --out.")
        unfinished = {"missing": "`uad-build protocols` did not finish"}
        entries = dict.fromkeys([*protocols, *earlier], unfinished)
        self.write_index(entries_so_far | {"protocols": entries})
        for name in earlier:
            self.remove(name)
        return [name for name in earlier if name not in protocols and "rows" in earlier[name]]

    def finish(self, index: dict[str, Any]) -> None:
        self.write_index(index | {"files_key": self._files_key(index["protocols"])})

    def write_index(self, index: dict[str, Any]) -> None:
        write_json(self.index_path, {"manifests_format": FORMAT_VERSION} | index)

    def note_refused(self, names: list[str]) -> None:
        """Name those whose rows are still to be dropped. With nobody, the index keeps no trace of them."""
        index = self.index()
        if index.pop(REFUSED, []) != names:
            self.write_index(index | ({REFUSED: names} if names else {}))

    def subjects(self) -> dict[str, dict[str, str]]:
        """The split and attributes of each person, or nothing if the folder has no such table."""
        rows = read_rows(self.subjects_path) if self.subjects_path.exists() else []
        return {
            row.pop("subject"): harmless({name: cell for name, cell in row.items() if cell}) for row in rows
        }

    def write_subjects(self, subjects: Iterable[Subject]) -> None:
        rows = [s.attributes | {"subject": s.subject, "split": s.split} for s in subjects]
        attributes = sorted({name for row in rows for name in row} - {"subject", "split"})
        write_rows(self.subjects_path, ["subject", "split", *attributes], rows)

    def table_path(self, protocol: str, table: Table) -> Path:
        return self.root / protocol / f"{table}.csv"

    def read(self, protocol: str, table: Table) -> list[ManifestRow]:
        return read_records(self.table_path(protocol, table), ManifestRow)

    def write(self, protocol: str, table: Table, rows: Iterable[ManifestRow]) -> None:
        self.write_lines(protocol, table, map(self.line, rows))

    def line(self, row: ManifestRow) -> str:
        """The row as it stands in a table of any protocol."""
        return line_of(vars(row).values(), self._any_protocol)

    def write_lines(self, protocol: str, table: Table, lines: Iterable[str]) -> None:
        write_lines(self.table_path(protocol, table), [field.name for field in fields(ManifestRow)], lines)

    def remove(self, protocol: str) -> None:
        folder = self.root / protocol
        for path in (*(self.table_path(protocol, t) for t in TABLES), *folder.glob(f"{PARTIAL_PREFIX}*")):
            path.unlink(missing_ok=True)
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()

    def crop_names(self) -> dict[str, list[str]]:
        """The crops of each sample that has a folder. A user's own files are no crops."""
        if not self.crops.is_dir():
            return {}
        with os.scandir(self.crops) as entries:
            return {
                entry.name: list(filter(CROP_FILE.fullmatch, os.listdir(entry)))  # noqa: PTH208
                for entry in entries
                if entry.is_dir()
            }

    def keep_only_crops(self, wanted: Mapping[str, Collection[str]], found: dict[str, list[str]]) -> None:
        for sample_id, names in found.items():
            folder = self.crops / sample_id
            for name in set(names).difference(wanted.get(sample_id, ())):
                (folder / name).unlink()
            # A kill may have left one of ours empty.
            is_ours = names or SAMPLE_ID.search(sample_id)
            if is_ours and sample_id not in wanted and not any(folder.iterdir()):
                folder.rmdir()

    def drop_rows(self, unwanted: Callable[[str, str, str], bool], sweep: bool = False) -> None:
        """Take out the rows that are unwanted, by subject, donor and sample id, and their crops.

        Crops that no table names, and an audit's results, could be anybody's: `sweep` deletes those too.
        """
        named: set[str] = set()
        dropped: set[str] = set()
        for path in filter(Path.exists, self._tables(self.index()["protocols"])):
            rows, kept = read_rows(path), []
            for row in rows:
                sample_id = row.get("sample_id", "")
                if unwanted(row.get("subject", ""), row.get("donor_subject", ""), sample_id):
                    dropped.add(sample_id)
                else:
                    named.add(sample_id)
                    kept.append(row)
            if len(kept) < len(rows):
                write_rows(path, list(rows[0]), kept)
        found = self.crop_names()
        staying = (named & found.keys() if sweep else found.keys()) - dropped
        self.keep_only_crops({sample_id: found[sample_id] for sample_id in staying}, found)
        if sweep:
            partial = (path for level in ("", "*/") for path in self.root.glob(f"{level}{PARTIAL_PREFIX}*"))
            for path in (self.root / "audit.json", *self.root.glob(".audit-*.json"), *partial):
                path.unlink(missing_ok=True)
            self.note_refused([])

    def _tables(self, protocols: Iterable[str]) -> list[Path]:
        return [self.subjects_path, *(self.table_path(name, table) for name in protocols for table in TABLES)]

    def _files_key(self, protocols: Iterable[str]) -> str:
        crops = {sample_id: sorted(names) for sample_id, names in self.crop_names().items()}
        return key_of([path.exists() and sha256_of(path) for path in self._tables(protocols)], crops)


def check_protocol_name(name: str) -> None:
    """It becomes a folder beside the crops."""
    if not PROTOCOL_NAME.fullmatch(name) or name in OWN_NAMES:
        raise BuildError(
            f"A protocol cannot be named '{name}': use up to 100 Latin letters, digits, dots and dashes, "
            f"and none of {', '.join(OWN_NAMES)}."
        )
