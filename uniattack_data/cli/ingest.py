"""`uad-build ingest`."""

from collections import Counter
from typing import TYPE_CHECKING

import typer

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.text import failures, missing_sources, next_step, say, splits, table
from uniattack_data.core.errors import some_of
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import FAMILIES, SPLITS
from uniattack_data.stages.ingest.options import IngestOptions

if TYPE_CHECKING:
    from uniattack_data.sources.listing import Listing
    from uniattack_data.stages.ingest.command import Ingested


@command(IngestOptions)
def ingest(options: IngestOptions) -> None:
    """Track every face, then split and pair the subjects."""
    result = uad.ingest(**dict(options))
    if options.dry_run:
        _previewed(result)
        raise typer.Exit(not all(listing.videos for listing in result.listings))
    ingested(result)
    has_fakes = any(video.imported for video in result.videos)
    next_step(f"forge --method {'live' if has_fakes else 'landmark-swap'}", dataset=options.dataset)
    raise typer.Exit(bool(result.failed))


def ingested(result: Ingested) -> None:
    for listing in result.listings:
        _listed(listing)
        if listing.unknown:
            say(f"Ignored, as not understood (--dry-run says why): {some_of(listing.unknown)}.")
    failed = [video for video in result.videos if video.status == "failed"]
    total = len(result.videos) - len(result.missing)
    frames, faces = (sum(getattr(video, name) for video in result.videos) for name in ("n_frames", "n_faces"))
    say(f"Ingested {total - len(failed)} of {total} videos with {result.faces}.")
    say(f"Frames with the face: {faces:,} of {frames:,}. {splits(result.subjects)}")
    say(*result.notes)
    failures([(video.name, video.reason) for video in failed], "videos.csv")
    missing_sources(result.missing)


def _previewed(result: Ingested) -> None:
    for listing in result.listings:
        _listed(listing)
        doubts = [*listing.unknown.items(), *((v.name, v.reason) for v in listing.videos if v.reason)]
        for reason, listed in lists_by_key((reason, name) for name, reason in doubts).items():
            say("\n  ".join([f"Not understood ({len(listed):,}). {reason}", *listed]))
    videos = [video for video in result.videos if video.status == "ok"]
    counts = Counter((video.family, video.method, video.split) for video in videos)
    if kinds := {(video.family, video.method, video.imported) for video in videos}:
        rows = (
            [family, method, *(counts[family, method, split] for split in SPLITS), "imported" * imported]
            for family, method, imported in sorted(kinds, key=lambda kind: (FAMILIES.index(kind[0]), kind))
        )
        table(["family", "method", *SPLITS, ""], rows)
    say(f"Videos: {len(videos):,}. {splits(result.subjects)}")
    say(*result.notes)
    missing_sources(result.missing)
    say("No video was opened and nothing was written. Next: the same command without --dry-run.")


def _listed(listing: Listing) -> None:
    say(f"{listing.source} has {len(listing.videos):,} videos in the {listing.layout} layout.")
    for kind, count in listing.set_aside.items():
        say(f"Set aside: {count:,} {kind}.")
