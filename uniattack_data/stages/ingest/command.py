"""Listing sources, tracking their faces, and splitting and pairing their subjects."""

from dataclasses import dataclass, replace

from uniattack_data.core.errors import BuildError
from uniattack_data.core.options import takes
from uniattack_data.core.records import Split, Subject, Video
from uniattack_data.sources.listing import Listing
from uniattack_data.stages.ingest.checking import (
    checked_and_placed,
    checked_key,
    reissued,
    remarks,
    reopened,
    with_findings,
)
from uniattack_data.stages.ingest.evidence import Evidence
from uniattack_data.stages.ingest.intake import Intake, screened
from uniattack_data.stages.ingest.matching import follow_renames, match, with_free_ids
from uniattack_data.stages.ingest.options import IngestOptions
from uniattack_data.stages.ingest.people import described, shortage, splits_of
from uniattack_data.stages.ingest.pinning import pinned_settings, trusting, with_face_pack
from uniattack_data.stages.ingest.tracking import track_videos
from uniattack_data.stages.ingest.unnamed import alone, named_as, refuse_too_many, splits_of_groups
from uniattack_data.store.consent import Consent, ask, follow_moved_source
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.presence import looked_for
from uniattack_data.store.settings import Settings
from uniattack_data.store.splits import people_by_split
from uniattack_data.store.withdrawal import current_corpus


@dataclass(frozen=True)
class Ingested:
    faces: str  # empty after a dry run of a new dataset
    videos: list[Video]  # of the whole dataset
    subjects: dict[Split, int]
    notes: list[str]
    listings: list[Listing]  # what each source holds, with the names that were not understood

    @property
    def missing(self) -> list[Video]:
        """The videos whose source is missing or unreadable. Their samples stay usable."""
        return [video for video in self.videos if video.presence != "present"]

    @property
    def failed(self) -> list[Video]:
        """The videos that cannot be used, and those of these sources that can no longer be read."""
        sources = {listing.source for listing in self.listings}
        return [
            v
            for v in self.videos
            if v.status == "failed" or (v.presence != "present" and v.source in sources)
        ]


@takes(IngestOptions)
def ingest(options: IngestOptions) -> Ingested:
    """Add sources to a dataset, or bring it up to date with them. A dry run only reads names.

    Returns:
        Every video of the dataset, the people in each split, and what each source held.
    """
    store = Dataset(options.dataset)
    if not store.exists and any((store.root / name).exists() for name in store.OWN_NAMES):
        raise BuildError(
            f"{store.root} holds other files that ingest would overwrite: choose another --dataset."
        )
    stamp = store.stamp()
    intake = Intake(store, [path.resolve() for path in options.source], options.layout)
    settings = pinned_settings(store, intake, options.seed, options.key_frames)
    trusting(settings, options.trust, intake)
    refuse_too_many(intake.listed)
    consent = ask(store, settings, intake.known_subjects, intake.known, at_ingest=True)
    found = intake.admitted(consent)
    lack = "" if intake.known else shortage(found, intake)
    if options.dry_run:
        intake.notes += [lack] if lack else []
        return _previewed(found, intake, settings, consent)
    intake.refuse_empty()
    if lack:
        raise BuildError(lack)
    with store.locked():
        if store.stamp() != stamp:
            raise BuildError(f"Another command changed {store.root} meanwhile: run ingest again.")
        with store.writing():
            return _ingested(store, found, intake, with_face_pack(settings, options, intake.notes), options)


def _ingested(
    store: Dataset, found: list[Video], intake: Intake, settings: Settings, options: IngestOptions
) -> Ingested:
    barred = Consent(settings.refusals).files
    found = screened(found, intake, settings.refusals)
    settings.withdrawal_pending |= Consent(settings.refusals).files != barred
    store.save_settings(settings)
    store.remove_partial_files()
    current_corpus(store)  # a withdrawal takes effect even if what follows fails
    known = list(map(reopened, store.videos()))
    tracked = track_videos(store, settings.faces, found, known, options.workers, options.ray, options.device)
    by_content = {video.sha256: video for video in known if video.track_key}
    tracked = [with_findings(video, by_content.get(video.sha256)) for video in tracked]
    settings = current_corpus(store).settings  # a sheet may have been edited meanwhile
    consent = Consent(settings.refusals)
    known = [video for video in known if not consent.bars(video)]
    matched = match([video for video in tracked if not consent.bars(video)], known, intake.sources)
    earlier, videos = follow_renames(matched, known, store.subjects())
    evidence = Evidence(store, settings.faces, options.workers)
    videos, subjects = checked_and_placed(videos, earlier, intake, settings, evidence)
    videos = reissued(videos, known)
    intake.notes[:0] = remarks(videos, settings)
    videos = _in_splits(videos, subjects)
    for old, new in {(was.source, now.source) for was, now in matched.moves if was.source != now.source}:
        follow_moved_source(settings, store.root, old, new)
        store.save_settings(settings)
    store.save_catalogue(subjects.values(), videos)
    if (key := checked_key(videos, intake, settings)) != settings.checked_key:
        store.save_settings(settings.model_copy(update={"checked_key": key}))
    if stored := store.stored_samples():
        before = {sample.record for sample in store.samples() if sample.status == "ok"}
        listed = Corpus(store, subjects, videos, settings).save_samples(stored)
        if count := len(before - {sample.record for sample in listed}):
            intake.notes.append(
                f"Samples no longer used, as their label, their face or their donor changed: {count}. "
                "`uad-build prune` lists them."
            )
    return Ingested(settings.faces.name, videos, people_by_split(subjects), intake.notes, intake.listings)


def _previewed(found: list[Video], intake: Intake, settings: Settings, consent: Consent) -> Ingested:
    paths = {video.path for video in found}
    kept = [
        looked_for(v) for v in intake.known if v.track_key and v.path not in paths and not consent.bars(v)
    ]
    by_path = {video.path: video for video in intake.known if video.track_key}
    videos = kept + [looked_for(by_path[v.path]) if v.reason and v.path in by_path else v for v in found]
    videos = list(with_free_ids(videos, set()))
    if unnamed := sum(v.unnamed and v.path not in by_path for v in videos):
        intake.notes.append(f"Clips of unknown people, whose splits their faces will decide: {unnamed:,}.")
    videos = [
        v if v.subject else named_as(v, by_path[v.path].subject) if v.path in by_path else alone(v)
        for v in videos
    ]
    splits = splits_of(videos, intake.known_subjects, intake, settings.seed)
    splits |= splits_of_groups(videos, splits, None, settings.seed)
    subjects = described(videos, splits, intake.known_subjects, intake, settings.seed)
    videos = _in_splits(videos, subjects)
    return Ingested(settings.faces.name, videos, people_by_split(subjects), intake.notes, intake.listings)


def _in_splits(videos: list[Video], subjects: dict[str, Subject]) -> list[Video]:
    placed = (
        v if v.split == (split := subjects[v.subject].split) else replace(v, split=split) for v in videos
    )
    return sorted(placed, key=lambda video: video.video_id)
