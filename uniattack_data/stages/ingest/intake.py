"""What the sources list, and which of it may come in: nothing of those who refused, under any name."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.records import Video
from uniattack_data.media.fingerprint import content_hash
from uniattack_data.sources.layouts import list_source
from uniattack_data.sources.listing import NOBODY, NOT_TEXT, Listing
from uniattack_data.sources.spellings import refuse_two_spellings
from uniattack_data.sources.subject_sheet import SheetRow, loose_spelling
from uniattack_data.stages.ingest.tracking import stamp_of
from uniattack_data.store.consent import Consent, cover
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.settings import Refusal

MOST_VIDEOS = 1_000_000  # in a dataset
BARRED = "It is a copy of a file of somebody who refused consent or was removed."


class Intake:
    def __init__(self, store: Dataset, sources: list[Path], layout: str | None) -> None:
        self.known, self.known_subjects = store.videos(), store.subjects()
        self._refused_before = Consent(store.settings().refusals if store.exists else [])
        self._earlier_layouts = {v.source: v.layout for v in self.known if v.status == "ok"}
        self.listings = [self._list(store, source, layout) for source in dict.fromkeys(sources)]
        self.notes = [note for listing in self.listings for note in listing.notes]
        self.official: dict[str, SheetRow] = {}
        self.sheet: dict[str, SheetRow] = {}
        self.disregard(())
        self.sources = {listing.source for listing in self.listings}
        self.listed = [video for listing in self.listings for video in listing.videos]
        self.others = [video for video in self.known if video.source not in self.sources]
        self.people = {name for video in self.listed for name in (video.subject, video.donor_subject)} - {""}
        if len(self.listed) + len(self.others) > MOST_VIDEOS:
            raise BuildError(f"The dataset would be past the limit of {MOST_VIDEOS:,} videos: make several.")
        self._refuse_mistyped_refusals()

    def admitted(self, consent: Consent) -> list[Video]:
        """The videos of these sources, less those that are listed under the name of somebody who refused."""
        self._compare_names(consent)
        if refused := {name for name in self.people if consent.refuses(name)}:
            self.notes.append(f"Subjects left out for lack of consent: {len(refused)}.")
        if overruled := {name for name in refused if name in self.sheet and self.sheet[name].consent}:
            self.notes.append(
                f"A yes for {some_of(overruled)} changes nothing: they were removed, or another sheet "
                "refused, and only that one can say yes. If it has moved here, ingest it once with its no."
            )
        if strangers := {name for name in self.sheet.keys() - self.people if not consent.refuses(name)}:
            self.notes.append(f"subjects.csv names people who have no videos here: {some_of(strangers)}.")
        return [video for video in self.listed if refused.isdisjoint((video.subject, video.donor_subject))]

    def disregard(self, namesakes: Collection[tuple[Path, str]]) -> None:
        """Merge what the sources say of people, but not what one says of another person of the same name."""
        self.official, self.sheet = {}, {}
        for listing in self.listings:
            for merged, rows in ((self.official, listing.official), (self.sheet, listing.sheet)):
                merged |= {
                    name: merged[name].over(row) if name in merged else row
                    for name, row in rows.items()
                    if (listing.source, name) not in namesakes
                }

    def refuse_empty(self) -> None:
        for listing in self.listings:
            if not listing.videos and listing.source not in self._earlier_layouts:
                why = [f"{name}: {reason.removesuffix('.')}" for name, reason in listing.unknown.items()]
                why += [f"it has only {kind}" for kind in listing.set_aside]
                form = f" ({why[0]})" if why else ""
                raise BuildError(
                    f"{listing.source} holds no videos or pictures in the {listing.layout} layout{form}."
                )

    def _list(self, store: Dataset, source: Path, layout: str | None) -> Listing:
        if source == store.root or store.root / "samples" in (source, *source.parents):
            raise BuildError(f"{source} is the dataset's own folder, so it cannot be a source.")
        if NOT_TEXT.search(str(source)):
            raise BuildError(f"The name {str(source)!a} holds characters that are not text: rename it.")
        # A folder was also given, if the list inside it was what ingest read.
        for earlier, its_layout in self._earlier_layouts.items():
            if source in (earlier, earlier.parent) and _is_unmounted(source):
                return Listing(earlier, its_layout)
        before = self._earlier_layouts.get(source)
        listing = list_source(source, store.own_folders(), layout or before)
        if before and before.partition(":")[0] != listing.layout.partition(":")[0]:
            raise BuildError(f"{source} was ingested with --layout {before}: use another --dataset.")
        return listing

    def _compare_names(self, consent: Consent) -> None:
        """One name is one person in every source. A source that has gone may just have moved here."""
        mounted = {source for source in {video.source for video in self.others} if not _is_unmounted(source)}
        sources = defaultdict(set)
        for video in (*(video for video in self.others if video.source in mounted), *self.listed):
            sources[video.subject].add(video.source)
        refuse_two_spellings(name for name in (*sources, *sorted(self.people)) if not consent.refuses(name))
        if numbers := [name for name in self.people if name.isdecimal() and len(sources.get(name, ())) > 1]:
            self.notes.append(
                f"Taken for the same people in several sources, by their numbers: {some_of(numbers)}. "
                "If they are other people, rename them in one source."
            )

    def _refuse_mistyped_refusals(self) -> None:
        """A refusal under a mistyped name would leave the person in."""
        former = (name for subject in self.known_subjects.values() for name in subject.former_names)
        refusals = {name for name, row in self.sheet.items() if row.consent is False}
        known = set(map(loose_spelling, (*self.people, *self.known_subjects, *former))) if refusals else set()
        unmatched = {
            n for n in refusals if loose_spelling(n) not in known and not self._refused_before.refuses(n)
        }
        if unmatched and (unlisted := self.people - self.sheet.keys()):
            raise BuildError(
                f"subjects.csv refuses consent for {some_of(unmatched)}, which names no folder: correct the "
                f"name, or give a line to the folders that have none ({some_of(unlisted)})."
            )


def _is_unmounted(source: Path) -> bool:
    return not os.path.exists(source) or (source.is_dir() and not any(source.iterdir()))  # noqa: PTH110


def screened(admitted: list[Video], intake: Intake, refusals: list[Refusal]) -> list[Video]:
    """Add the hashes of what is listed under their names to the `refusals`, and bar those files elsewhere."""
    if not refusals:
        return admitted
    seen = {stamp: sha256 for refusal in refusals for sha256, stamp in refusal.files.items()}
    seen |= {video.stamp: video.sha256 for video in intake.known}
    with ThreadPoolExecutor() as pool:
        hashed = list(pool.map(lambda video: _hashed(video, seen), intake.listed))
    cover(refusals, intake.known_subjects, hashed)
    files = Consent(refusals).files
    barred = {video.path: video.sha256 for video in hashed if video.sha256 in files}
    # A newcomer with the files of somebody whose own folder has gone is that person, renamed.
    gone = Consent([refusal for refusal in refusals if not Consent([refusal]).refuses(*intake.people)])
    established = {video.subject for video in intake.known if video.track_key}
    holders = {v.subject for v in admitted if barred.get(v.path) in gone.files and not v.imported}
    if renamed := holders - established - {NOBODY}:
        intake.notes.append(
            "Left out, for having the files of somebody who refused consent or was removed: "
            f"{some_of(renamed)}. If that is somebody else, take those files away."
        )
    return [
        replace(video, status="failed", reason=BARRED) if video.path in barred else video
        for video in admitted
        if renamed.isdisjoint((video.subject, video.donor_subject))
        and (video.subject != NOBODY or video.path not in barred)
    ]


def _hashed(video: Video, seen: Mapping[str, str]) -> Video:
    try:
        stamp = stamp_of(video)
        return replace(video, stamp=stamp, sha256=seen.get(stamp) or content_hash(video.path))
    except OSError:  # tracking will report it
        return video
