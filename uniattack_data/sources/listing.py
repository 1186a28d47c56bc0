"""What a layout finds in a source, and what a layout is."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import key_of, slug
from uniattack_data.core.records import FAMILIES, LIVE, Family, Split, Video
from uniattack_data.sources.kinds import kind_of
from uniattack_data.sources.subject_sheet import SheetRow
from uniattack_data.sources.tree import Source, SourceClip

# Control characters and undecodable bytes. The joiners and spaces of other scripts are text.
NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
NOBODY = ""  # the subject of a clip whose corpus does not say whom it shows
LISTED_TAG = "listed"


def listed_in(split: Split) -> str:
    """The tag of a clip that its corpus puts in a split, where the corpus splits clips and not people."""
    return f"{LISTED_TAG}={split}"


@dataclass
class Listing:
    source: Path
    layout: str
    videos: list[Video] = field(default_factory=list)
    official: dict[str, SheetRow] = field(default_factory=dict)  # what the corpus says of its people
    sheet: dict[str, SheetRow] = field(default_factory=dict)  # what the user says, which counts for more
    unknown: dict[str, str] = field(default_factory=dict)  # why each name was not understood
    set_aside: Counter[str] = field(default_factory=Counter)  # understood but not wanted, by what it is
    notes: list[str] = field(default_factory=list)

    def add(
        self,
        clip: SourceClip,
        subject: str,
        method: str = LIVE,
        family: Family | None = None,
        *,
        donor: str = "",
        tags: tuple[str, ...] = (),
        known_as: str | None = None,
        problem: str = "",
    ) -> None:
        """List a clip.

        Args:
            clip: One of the source's clips.
            subject: Whose clip it is, or `NOBODY`.
            method: `live`, or the attack's name.
            family: By default that of a known method, and physical for any other attack.
            donor: The other person in a fake.
            tags: Each `NAME=VALUE`.
            known_as: Its name in its corpus, so that its id is the same from any folder.
            problem: Why it cannot be used, which makes it a failed row.
        """
        if NOT_TEXT.search(clip.name + subject + donor):
            raise BuildError(f"The name {clip.name!a} holds characters that are not text: rename it.")
        path = Path(clip.path)
        stem = known_as.rpartition("/")[2].partition(".")[0] if known_as else path.stem
        video = Video(
            video_id=f"{slug(subject)}_{slug(stem)}_{key_of(known_as or clip.name)[:8]}",
            path=path,
            subject=subject,
            family=family or _family_of(method),
            method=method,
            kind=clip.kind,
            name=clip.name,
            status="failed" if problem else "ok",
            reason=problem,
            donor_subject=donor,
            tags=tags,
            layout=self.layout,
            source=self.source,
        )
        self.videos.append(video)

    def describe(self, subject: str, split: Split | None, **attributes: str) -> None:
        """Record a person's official split and attributes."""
        if subject != NOBODY:
            self.official[subject] = SheetRow(split, None, attributes)

    def note_unsplit(self, lists: str) -> None:
        """Tell the user how many people the corpus's `lists` of splits leave out."""
        if count := sum(row.split is None for row in self.official.values()):
            self.notes.append(f"Subjects with no official split, as no {lists} names them: {count:,}.")


def any_clip(matches: Callable[[str], object]) -> Callable[[Source], bool]:
    """Recognise a source by the path of any of its clips, less the ending."""
    return lambda source: any(matches(clip.stem_path) for clip in source.clips)


def _family_of(method: str) -> Family:
    known = kind_of(method)
    return next((family for family in FAMILIES if known and family == known.family), "physical")


@dataclass(frozen=True)
class Layout:
    """A way that a corpus lies on disk. `read` fills the listing, and opens no video."""

    read: Callable[[Source, Listing], None]
    recognises: Callable[[Source], bool]
    variants: tuple[str, ...] = ()  # chosen as NAME:VARIANT
    personal_digits: bool = False  # whether its folders are named as CeFA's are
    never_live: tuple[str, ...] = ()  # the methods whose subjects are objects, which have no live video
    is_list: bool = False  # whether it reads a list of files, which counts for more than their names
