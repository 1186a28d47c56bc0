"""Layouts, found by name: one file each in this folder, or an entry point of another package."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoint
from pathlib import Path

from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.plugins import discover
from uniattack_data.core.records import Video
from uniattack_data.sources.list_names import without_personal_digits
from uniattack_data.sources.listing import NOT_TEXT, Layout, Listing
from uniattack_data.sources.spellings import refuse_two_spellings
from uniattack_data.sources.subject_sheet import read_sheet, sheet_in
from uniattack_data.sources.tree import Source

ENTRY_POINT_GROUP = "uniattack_data.layouts"
PLAIN, CSV = "plain", "csv"
SPREADSHEETS = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods", ".numbers")


@cache
def _entries() -> dict[str, EntryPoint]:
    return discover(ENTRY_POINT_GROUP, "LAYOUT", __name__)


def layout_names() -> list[str]:
    return sorted(_entries())


@cache
def find_layout(name: str) -> Layout:
    base, _, variant = name.lower().partition(":")
    if base not in _entries():
        raise BuildError(f"Unknown layout '{name}': use {', '.join(layout_names())}.")
    layout: Layout = _entries()[base].load()
    if variant and variant not in layout.variants:
        choices = [base, *(f"{base}:{variant}" for variant in layout.variants)]
        raise BuildError(f"Unknown layout '{name}': use {', '.join(choices)}.")
    return layout


def is_never_live(video: Video) -> bool:
    """Whether its subject is an object, such as a mask. Its layout may be a plug-in that is gone."""
    return video.layout in _entries() and video.method in find_layout(video.layout).never_live


def printable_reason(reason: str, video: Video) -> str:
    """An error may quote a path."""
    return reason if video.layout == PLAIN else without_personal_digits(reason)


def list_source(path: Path, leave_out: Collection[Path] = (), layout: str | None = None) -> Listing:
    """List a source without opening a video. With no layout named, the names decide."""
    source = Source(path, leave_out)
    if path in source.own_files:
        raise BuildError(f"{path} was written by uad-build, so it cannot be a source.")
    listing = Listing(path, layout.lower() if layout else _recognised(source))
    reader = find_layout(listing.layout)
    reader.read(source, listing)
    if reader.is_list and (ours := next((v for v in listing.videos if v.path in source.own_files), None)):
        raise BuildError(
            f"{listing.source} lists {ours.name}, which uad-build wrote, so it cannot be a source."
        )
    if source.own_outputs:
        listing.notes.append(f"Passed over what uad-build wrote in: {some_of(source.own_outputs)}.")
        listing.set_aside["folders of uad-build's own output"] += len(source.own_outputs)
    refuse_two_spellings(name for video in listing.videos for name in (video.subject, video.donor_subject))
    if reader.personal_digits:
        listing.videos = [
            v if (name := without_personal_digits(v.name)) == v.name else replace(v, name=name)
            for v in listing.videos
        ]
        listing.unknown = {without_personal_digits(name): why for name, why in listing.unknown.items()}
    if not layout and listing.layout != PLAIN:
        _refuse_doubt(source, listing)
    _drop_repeats(listing)
    listing.unknown = {NOT_TEXT.sub("?", name): why for name, why in sorted(listing.unknown.items())}
    if sheet := sheet_in(path if path.is_dir() else path.parent, besides=path):
        subjects = {name for video in listing.videos for name in (video.subject, video.donor_subject)}
        listing.unknown.pop(sheet.name, None)
        for name, row in read_sheet(sheet, subjects - {""}).items():
            listing.sheet[name] = row.over(listing.sheet[name]) if name in listing.sheet else row
    return listing


def _recognised(source: Source) -> str:
    if source.path.is_file() and source.path.suffix.lower() in SPREADSHEETS:
        return CSV
    for name in sorted(layout_names(), key=lambda name: name != CSV):
        if find_layout(name).is_list and find_layout(name).recognises(source):
            return name
    if source.path.is_file():
        raise BuildError(f"{source.path} is not a folder, a table or DeepfakeBench's JSON.")
    names = [name for name in layout_names() if find_layout(name).recognises(source)]
    if len(names) > 1:
        raise BuildError(
            f"{source.path} holds files of {' and '.join(names)}: give each corpus's folder as a source."
        )
    return names[0] if names else PLAIN


def _refuse_doubt(source: Source, listing: Listing) -> None:
    """A few names can match by chance, or be a corpus's files among other people's."""
    if len(listing.unknown) > len(listing.videos) + listing.set_aside.total():
        raise BuildError(
            f"Under half of the names in {source.path} are {listing.layout}'s: "
            f"give --layout {listing.layout} or --layout {PLAIN}."
        )


def _drop_repeats(listing: Listing) -> None:
    first = {(video.video_id, video.subject): video for video in reversed(listing.videos)}
    for video in listing.videos:
        if (kept := first[video.video_id, video.subject]) is not video:
            listing.unknown[video.name] = f"It is the same clip as {kept.name}."
    listing.videos = [video for video in listing.videos if first[video.video_id, video.subject] is video]
