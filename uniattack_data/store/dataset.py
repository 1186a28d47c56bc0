"""The dataset folder: its settings, catalogue, tracks and samples.

Three JSON documents hold the state. The CSV files are views of them for people, and are never read back.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from uniattack_data.core.errors import BuildError, validated
from uniattack_data.core.files import (
    PARTIAL_PREFIX,
    atomic,
    exclusive,
    is_writable,
    read_json,
    resolved,
    write_bytes,
    write_json,
)
from uniattack_data.core.records import SUBJECT_COLUMNS, Sample, Subject, Track, Video
from uniattack_data.core.tables import from_cells, to_cells, write_rows
from uniattack_data.store.home import SETTINGS_NAME, found_from, home_at, rehomed, stored_id
from uniattack_data.store.migrations import Documents, migrated
from uniattack_data.store.sample_files import (
    RECORD_ENDING,
    SAMPLE_FILE,
    TRACK_FILE,
    is_record,
    names_in,
    read_sample,
)
from uniattack_data.store.settings import FORMAT_VERSION, Settings
from uniattack_data.store.track_files import read_track, write_track

SUBJECTS_VIEW = "subjects.csv"


class Dataset:
    OWN_NAMES = (
        SUBJECTS_VIEW,
        "videos.csv",
        "samples.csv",
        "catalogue.json",
        "samples.json",
        "tracks",
        "samples",
    )

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).resolve()
        self.settings_path = self.root / SETTINGS_NAME
        self.contact_sheet = self.root / "contact_sheet.png"
        self.report = self.root / "report.html"
        self.summaries = (self.contact_sheet, self.report, self.root / "audit.json")
        self._locked = False
        self._unsaved: Documents | None = None  # what the migrations gave

    @property
    def exists(self) -> bool:
        return self.settings_path.is_file()

    @property
    def writable(self) -> bool:
        return is_writable(self.root) or not self.root.exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands from changing the dataset. One that is read-only needs no lock."""
        if self._locked or not self.writable:
            yield
            return
        self.root.mkdir(parents=True, exist_ok=True)
        with exclusive(self.root):
            self._locked = True
            try:
                yield
            finally:
                self._locked = False

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lock the dataset, and record its format, its place and its id as they now are."""
        if not self.writable:
            raise BuildError(f"{self.root} is read-only, and this command must write to it.")
        with self.locked():
            if self.exists:
                self._bring_up_to_date()
            yield

    def settings(self) -> Settings:
        if not self.exists:
            raise BuildError(f"{self.root} holds no dataset: run `uad-build ingest SOURCE` first.")
        return rehomed(validated(Settings, self._document("dataset"), str(self.settings_path)), self.root)

    def save_settings(self, settings: Settings) -> None:
        write_json(self.settings_path, settings.model_dump() | {"home": home_at(self.root).model_dump()})

    def owns(self, folder: Path, dataset_id: str | None, link: str) -> bool:
        """Whether a folder of manifests is this dataset's, by the id and the link that its index holds."""
        settings, linked = self.settings(), resolved(link, folder).resolve()
        if linked == self.root:
            return dataset_id in (settings.dataset_id, *settings.copy_of)
        return dataset_id == settings.dataset_id != stored_id(linked)

    def stamp(self) -> list[tuple[int, int]]:
        """Changes whenever the settings or the catalogue are saved."""
        paths = (self.settings_path, self.root / "catalogue.json")
        return [(path.stat().st_ino, path.stat().st_mtime_ns) for path in paths if path.exists()]

    def own_folders(self) -> set[Path]:
        """Folders of forged pictures, which must never be mistaken for a subject's."""
        manifests = self.settings().manifests if self.exists else []
        return {self.root, *(resolved(folder, self.root) for folder in manifests)}

    def subjects(self) -> dict[str, Subject]:
        subjects = self._rows(Subject, self._document("catalogue").get("subjects", []))
        return {subject.subject: subject for subject in subjects}

    def videos(self) -> list[Video]:
        catalogue = self._document("catalogue")
        cells = catalogue.get("videos", [])
        videos = self._rows(Video, cells)
        home = Path(catalogue.get("home", self.root))
        if home == self.root:
            return videos
        return [
            replace(video, **{name: found_from(row[name], self.root, home) for name in ("path", "source")})
            for video, row in zip(videos, cells, strict=True)
        ]

    def save_catalogue(self, subjects: Iterable[Subject], videos: Iterable[Video]) -> None:
        people = [vars(subject) for subject in sorted(subjects, key=lambda subject: subject.subject)]
        rows = [to_cells(video, self.root) for video in sorted(videos, key=lambda video: video.video_id)]
        self._save("catalogue", {"home": str(self.root), "subjects": people, "videos": rows})
        write_rows(self.root / "videos.csv", [field.name for field in fields(Video)], rows)
        self._write_subjects_view(people)

    def samples(self) -> list[Sample]:
        """The rows of samples.csv, as they were last saved."""
        return self._rows(Sample, self._document("samples").get("listed", []))

    def stored_samples(self) -> list[Sample]:
        """Every sample that has a record, superseded or not, and the rows that only say why there is none.

        A record that an interrupted forge never listed counts like any other.
        """
        index = self._document("samples")
        rows = self._rows(Sample, [*index.get("superseded", []), *index.get("listed", [])])
        records = {
            f"{folder}{os.sep}{name}" for folder, name in names_in(self.root, "samples/*") if is_record(name)
        }
        unlisted = sorted(records - {str(sample.record) for sample in rows})
        standing = [sample for sample in rows if sample.record is None or str(sample.record) in records]
        found = [read_sample(Path(path)) for path in unlisted]
        # A user's own copy of a record, in a folder of theirs, describes a sample that lies elsewhere.
        return standing + [s for s in found if s.record and s.record.parent == self.sample_stem(s).parent]

    def save_samples(self, listed: Iterable[Sample], superseded: Iterable[Sample] = ()) -> None:
        rows = [to_cells(sample, self.root) for sample in sorted(listed, key=lambda row: row.sample_id)]
        self._save("samples", {"listed": rows, "superseded": [to_cells(s, self.root) for s in superseded]})
        write_rows(self.root / "samples.csv", [field.name for field in fields(Sample)], rows)

    def track_path(self, key: str) -> Path:
        return self.root / "tracks" / f"{key}.npz"

    def track(self, key: str) -> Track:
        if not self.track_path(key).exists():
            raise BuildError("A face track is missing: run `uad-build ingest` again.")
        return read_track(self.track_path(key))

    def save_track(self, key: str, track: Track) -> None:
        with atomic(self.track_path(key)) as partial:
            write_track(partial, track)

    def sample_stem(self, sample: Sample) -> Path:
        """The path of a sample's files, less their endings. The keys in it keep old and new work apart."""
        name = f"{sample.video_id}.{sample.inputs_key[:8]}.{sample.key[:12]}"
        return self.root / "samples" / sample.method.replace(":", "-") / name

    def unused_files(self, videos: Iterable[Video], samples: Collection[Sample]) -> list[Path]:
        """The tracks that none of `videos` has, and the files of every sample but these."""
        tracks = {video.track_key for video in videos}
        stems = {sample.record.stem for sample in samples if sample.record}
        methods = {"tracks", *(s.method.replace(":", "-") for s in (*samples, *self.stored_samples()))}
        paths = (
            folder / name
            for folders, pattern, used in (("tracks", TRACK_FILE, tracks), ("samples/*", SAMPLE_FILE, stems))
            for folder, name in names_in(self.root, folders)
            if folder.name in methods and (ours := pattern.fullmatch(name)) and ours[1] not in used
        )
        return sorted(paths, key=lambda path: path.suffix != RECORD_ENDING)  # records are deleted first

    def remove_partial_files(self) -> None:
        for folders in ("", "tracks/", "samples/*/"):
            for path in filterfalse(Path.is_dir, self.root.glob(f"{folders}{PARTIAL_PREFIX}*")):
                path.unlink(missing_ok=True)

    def _rows(self, kind: type[Any], cells: Iterable[dict[str, Any]]) -> list[Any]:
        return [from_cells(kind, row, self.root, self.root) for row in cells]

    def _document(self, name: str) -> dict[str, Any]:
        if not self.exists:
            return {}
        if documents := self._migrated():
            return documents[name]
        path = self.root / f"{name}.json"
        return read_json(path) if path.exists() else {}

    def _migrated(self) -> Documents | None:
        """The documents of a dataset of an earlier format, which is read without being changed."""
        settings = read_json(self.settings_path)
        version = settings.get("format_version") if isinstance(settings, dict) else None
        if not isinstance(version, int) or version < 1:
            raise BuildError(f"{self.settings_path} is damaged, or is not a dataset's.")
        if version > FORMAT_VERSION:
            raise BuildError(f"{self.root} was made by a later release: upgrade uniattack-data.")
        if version == FORMAT_VERSION:
            self._unsaved = None
        elif self._unsaved is None:
            self._unsaved = migrated(self.root, {"dataset": settings})
        return self._unsaved

    def _bring_up_to_date(self) -> None:
        if documents := self._migrated():
            for name in sorted(documents, key=lambda name: name == "dataset"):
                self._save(name, documents[name])
        if (settings := self.settings()).home != home_at(self.root):
            if catalogue := self._document("catalogue"):
                rows = [to_cells(video, self.root) for video in self.videos()]
                self._save("catalogue", catalogue | {"home": str(self.root), "videos": rows})
            self.save_settings(settings)

    def _save(self, name: str, document: dict[str, Any]) -> None:
        path = self.root / f"{name}.json"
        content = to_json(document)
        if not path.exists() or path.read_bytes() != content:
            write_bytes(path, content)

    def _write_subjects_view(self, people: list[dict[str, Any]]) -> None:
        """It is also a sheet of consent, so it goes on saying no for those who refused in it."""
        rows = {p["subject"]: p["attributes"] | {name: p[name] for name in SUBJECT_COLUMNS} for p in people}
        for refusal in self.settings().refusals:
            if refusal.sheet == SUBJECTS_VIEW:
                name = next((name for name in refusal.names if name in rows), refusal.names[0])
                rows.setdefault(name, {"subject": name})["consent"] = "no"
        others = sorted({name for row in rows.values() for name in row} - set(SUBJECT_COLUMNS))
        write_rows(self.root / SUBJECTS_VIEW, [*SUBJECT_COLUMNS, *others], rows.values())
