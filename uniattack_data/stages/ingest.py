"""Listing a source, tracking its faces, and splitting and pairing its subjects."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from uniattack_data.dataset import Dataset, FacePack, Settings
from uniattack_data.errors import BuildError, some_of
from uniattack_data.faces.packs import DEFAULT_PACK, MTCNN, default_pack, find_pack
from uniattack_data.records import SPLITS, Split, Subject, Video
from uniattack_data.sources.plain import Listing, list_source
from uniattack_data.stages.corpus import Corpus
from uniattack_data.stages.splits import FEWEST_A_SPLIT, assign_splits, pair
from uniattack_data.stages.tracking import track_videos

DEFAULT_KEY_FRAMES = 5
FEWEST_SUBJECTS = FEWEST_A_SPLIT * len(SPLITS)


@dataclass(frozen=True)
class Ingested:
    faces: str
    videos: list[Video]
    subjects: dict[Split, int]
    notes: list[str]

    @property
    def failed(self) -> list[Video]:
        return [video for video in self.videos if video.status == "failed"]


def ingest(
    source: Path | str,
    dataset: Path | str = "dataset",
    *,
    layout: str = "plain",
    faces: str | None = None,
    seed: int | None = None,
    key_frames: int | None = None,
    workers: int | None = None,
) -> Ingested:
    """Bring a folder of videos into a dataset, or bring the dataset up to date with it."""
    if layout != "plain":
        raise BuildError(f"Unknown layout '{layout}': this release reads only 'plain'.")
    if key_frames is not None and key_frames < 1:
        raise BuildError("--key-frames must be at least 1.")
    source, store = Path(source).resolve(), Dataset(dataset)
    if not store.exists and any((store.root / name).exists() for name in store.OWN_NAMES):
        raise BuildError(
            f"{store.root} holds other files that ingest would overwrite: choose another --dataset."
        )
    if source == store.root or store.root / "samples" in (source, *source.parents):
        raise BuildError(f"{source} is the dataset's own folder, so it cannot be a source.")
    listing = list_source(source, leave_out=store.own_folders())
    notes = _listing_notes(listing, source)
    _check_refusals(listing, store)
    is_new = not store.videos()
    check_enough = partial(_check_enough, listing) if is_new else lambda videos: None
    check_enough(listing.videos)
    with store.locked():
        known = store.videos()
        settings = _settings(store, bool(known), listing, faces, seed, key_frames, notes)
        store.save_settings(settings)
        store.remove_partial_files()
        excluded = set(settings.excluded)
        if any(video.subject in excluded for video in known):
            Corpus(store).purge()  # a withdrawal takes effect even if what follows fails
        found = [video for video in listing.videos if video.subject not in excluded]
        others = [v for v in _other_sources(known, source, found) if v.subject not in excluded]
        videos = _fail_copies(others + track_videos(store, settings.faces, found, known, workers), known)
        check_enough(videos)
        subjects = _subjects(store.subjects(), videos, listing, settings)
        videos = [replace(video, split=subjects[video.subject].split) for video in videos]
        store.save_subjects(subjects.values())
        store.save_videos(videos)
        if removed := Corpus(store).purge():
            notes.append(f"Samples removed because their video, donor or subject changed: {removed}.")
    if refused := excluded & {video.subject for video in listing.videos}:
        notes.append(f"Subjects left out for lack of consent: {len(refused)}.")
    sizes = Counter(subject.split for subject in subjects.values() if subject.present)
    return Ingested(settings.faces.name, videos, {split: sizes[split] for split in SPLITS}, notes)


def _listing_notes(listing: Listing, source: Path) -> list[str]:
    notes = []
    if listing.ignored:
        names = (path.relative_to(source).as_posix() for path in listing.ignored)
        notes.append(f"Ignored, as not a subject's video or picture: {some_of(names)}.")
    if strangers := listing.sheet.keys() - {video.subject for video in listing.videos}:
        notes.append(f"subjects.csv names people who have no videos here: {some_of(strangers)}.")
    return notes


def _check_refusals(listing: Listing, store: Dataset) -> None:
    """A refusal under a mistyped name would leave the person in."""
    folders = {video.subject for video in listing.videos}
    known = folders | store.subjects().keys() | set(store.settings().excluded if store.exists else ())
    unmatched = [name for name, row in listing.sheet.items() if row.consent is False and name not in known]
    if unmatched and (unlisted := folders - listing.sheet.keys()):
        raise BuildError(
            f"subjects.csv refuses consent for {some_of(unmatched)}, which names no folder: correct the "
            f"name, or give a line to the folders that have none ({some_of(unlisted)})."
        )


def _check_enough(listing: Listing, videos: list[Video]) -> None:
    refused = {name for name, row in listing.sheet.items() if row.consent is False}
    usable = _with_live_face(videos) - refused
    preset = bool(usable) and all(name in listing.sheet and listing.sheet[name].split for name in usable)
    if len(usable) < FEWEST_SUBJECTS and not preset:
        failed = [video for video in videos if video.status == "failed"]
        cause = (
            f" ({len(failed)} failed, such as {failed[0].name}: {failed[0].reason[:-1]})" if failed else ""
        )
        raise BuildError(
            f"Too few subjects: {len(usable)} have a usable live video{cause}, and three splits of two need "
            f"{FEWEST_SUBJECTS}."
        )


def _with_live_face(videos: list[Video]) -> set[str]:
    return {video.subject for video in videos if video.family == "live" and video.status == "ok"}


def _settings(
    store: Dataset,
    pinned: bool,
    listing: Listing,
    faces: str | None,
    seed: int | None,
    key_frames: int | None,
    notes: list[str],
) -> Settings:
    asked = find_pack(faces) if faces else None
    if pinned:
        settings = store.settings()
        if asked and asked.key != settings.faces.key:
            raise BuildError(
                f"This dataset is pinned to --faces {settings.faces.name}: use another --dataset."
            )
        if seed not in (None, settings.seed):
            raise BuildError(f"This dataset was split with --seed {settings.seed}: use another --dataset.")
        if key_frames not in (None, settings.key_frames):
            raise BuildError(f"This dataset has --key-frames {settings.key_frames}: use another --dataset.")
        settings.faces = asked or settings.faces
    else:
        pack = asked or _default_pack(notes)
        settings = Settings(faces=pack, seed=seed or 0, key_frames=key_frames or DEFAULT_KEY_FRAMES)
        settings.excluded = store.settings().excluded if store.exists else []
    said = {name: row.consent for name, row in listing.sheet.items() if row.consent is not None}
    settings.excluded = sorted(name for name in {*settings.excluded, *said} if not said.get(name))
    return settings


def _default_pack(notes: list[str]) -> FacePack:
    pack = default_pack()
    if pack.name == MTCNN:
        notes.append(
            f"{DEFAULT_PACK} could not be downloaded, so this dataset uses {MTCNN}, with no recogniser."
        )
    return pack


def _other_sources(known: list[Video], source: Path, found: list[Video]) -> list[Video]:
    """The videos that came from other folders stay. A folder that has moved is recognised by its names."""
    names = {video.name for video in found}
    roots = {video.video_id: video.path.parents[video.name.count("/")] for video in known}
    replaced = {source}
    for video in known:
        if video.name in names and roots[video.video_id] not in replaced:
            if video.path.exists():
                raise BuildError(
                    f"{video.name} is already in the dataset from {roots[video.video_id]}: "
                    "ingest that folder, or use another --dataset."
                )
            replaced.add(roots[video.video_id])
    return [video for video in known if roots[video.video_id] not in replaced]


def _fail_copies(videos: list[Video], known: list[Video]) -> list[Video]:
    """The same file twice could put one person in two splits, or give one picture two labels."""
    established = {video.video_id for video in known if video.status == "ok"}
    originals: dict[str, Video] = {}
    checked = []
    for video in sorted(videos, key=lambda video: (video.video_id not in established, video.video_id)):
        if video.status == "ok" and originals.setdefault(video.sha256, video) is not video:
            video = replace(video, status="failed", reason=f"It is a copy of {originals[video.sha256].name}.")
        checked.append(video)
    return checked


def _subjects(
    known: dict[str, Subject], videos: list[Video], listing: Listing, settings: Settings
) -> dict[str, Subject]:
    present, usable, sheet = {video.subject for video in videos}, _with_live_face(videos), listing.sheet
    attributes = {
        name: sheet[name].attributes if name in sheet else known[name].attributes if name in known else {}
        for name in present
    }
    splits = {name: subject.split for name, subject in known.items()}
    splits |= {name: row.split for name, row in sheet.items() if row.split and name in present}
    # Those who can be forged are placed first, so that the minimum of two counts only them.
    for group in (usable, present):
        splits |= assign_splits({name: attributes[name] for name in group}, splits, settings.seed)
    earlier = {name: subject.donor_subject for name, subject in known.items()}
    donors: dict[str, str] = {}
    for split in SPLITS:
        donors |= pair({n: attributes[n] for n in usable if splits[n] == split}, earlier, settings.seed)
    return {
        name: Subject(name, split, donors.get(name, ""), name in present, attributes.get(name, {}))
        for name, split in splits.items()
    }
