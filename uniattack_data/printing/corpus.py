"""Summaries of ingest and protocols."""

from __future__ import annotations

from typing import TYPE_CHECKING

from uniattack_data.printing.text import failures, say, splits, table
from uniattack_data.records import FAMILIES

if TYPE_CHECKING:
    from uniattack_data.stages.ingest import Ingested
    from uniattack_data.stages.protocols import Protocols


def ingested(result: Ingested) -> None:
    total = len(result.videos)
    frames, faces = (sum(getattr(video, name) for video in result.videos) for name in ("n_frames", "n_faces"))
    say(f"Ingested {total - len(result.failed)} of {total} videos with {result.faces}.")
    say(f"Frames with the face: {faces:,} of {frames:,}. {splits(result.subjects)}")
    for note in result.notes:
        say(note)
    failures([(video.name, video.reason) for video in result.failed], "videos.csv")


def protocols(result: Protocols) -> None:
    rows = [
        [name, split, *(counts.get(family, 0) for family in FAMILIES)]
        for name, by_split in result.counts.items()
        for split, counts in by_split.items()
    ]
    if rows:
        say(f"Wrote {', '.join(result.counts)} to {result.out}.")
        table(["protocol", "split", *FAMILIES], rows)
    for name, lack in result.missing.items():
        say(f"{name} was not written: {lack}.")
    for note in result.notes:
        say(note)
