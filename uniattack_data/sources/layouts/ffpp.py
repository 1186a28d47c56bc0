"""FaceForensics++, with its DeepFakeDetection actors. The fakes are imported, at one compression."""

import re
from collections import Counter

from pydantic import TypeAdapter, ValidationError

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import slug
from uniattack_data.core.records import LIVE, Family, Split
from uniattack_data.sources.listing import Layout, Listing, any_clip
from uniattack_data.sources.tree import Source

COMPRESSIONS = ("raw", "c0", "c23", "c40")  # the best first
SPLIT_FILES: dict[Split, str] = {"train": "train", "dev": "val", "test": "test"}
CLIP = re.compile(
    r"/(?:original_sequences(?:/youtube|/actors)?|manipulated_sequences/(?P<method>[^/]+))"
    rf"/(?P<compression>{'|'.join(COMPRESSIONS)})/(?:videos|images|frames)"
    r"/(?P<name>(?P<target>\d{2,3})(?:_(?P<source>\d{2,3}))?(?P<scene>__\w+)?)$",
    re.IGNORECASE | re.ASCII,
)
NOT_FOOTAGE = re.compile(r"/manipulated_sequences/[^/]+/(?:[^/]+/)?masks/|/downloaded_videos/", re.IGNORECASE)
EXPECTED = (
    "FaceForensics++ has original_sequences/youtube/c23/videos/000.mp4 "
    "and manipulated_sequences/METHOD/c23/videos/000_003.mp4."
)


def read(source: Source, listing: Listing) -> None:
    clips = []
    for clip in source.clips:
        if NOT_FOOTAGE.search(clip.path):
            listing.set_aside["masks and uncut downloads"] += 1
        elif (found := CLIP.search(clip.stem_path)) and bool(found["method"]) == bool(found["source"]):
            clips.append((clip, found))
        else:
            listing.unknown[clip.name] = EXPECTED
    # Live and fake at different compressions would differ by more than the face.
    sizes = Counter(found["compression"].lower() for _, found in clips)
    chosen = listing.layout.partition(":")[2] or max(COMPRESSIONS, key=sizes.__getitem__)
    if sizes[chosen]:
        listing.layout = f"ffpp:{chosen}"
    splits = _official_splits(source)
    for clip, found in clips:
        if (compression := found["compression"].lower()) != chosen:
            listing.set_aside[f"videos at {compression}, which --layout ffpp:{compression} takes"] += 1
            continue
        corpus, subject, donor, method, known_as = named(found)
        family: Family | None = None if method == LIVE else "deepfake"
        listing.add(
            clip, subject, method, family, donor=donor, tags=(f"compression={chosen}",), known_as=known_as
        )
        listing.describe(subject, splits.get(subject), corpus=corpus)
    listing.note_unsplit("splits/*.json")


def named(found: re.Match[str]) -> tuple[str, str, str, str, str]:
    """The corpus, subject, donor, method and lasting name of a path that matches `CLIP`."""
    corpus = "dfd" if found["scene"] else "ffpp"
    subject = f"{corpus}-{found['target']}"
    if not found["method"]:
        return corpus, subject, "", LIVE, f"ffpp/{found['name']}"
    method = slug(found["method"]).lower()
    return corpus, subject, f"{corpus}-{found['source']}", method, f"ffpp/{method}/{found['name']}"


def _official_splits(source: Source) -> dict[str, Split]:
    splits: dict[str, Split] = {}
    for split, name in SPLIT_FILES.items():
        for path in source.files(rf"splits/{name}\.json"):
            try:
                pairs = TypeAdapter(list[tuple[str, str]]).validate_json(path.read_text("utf-8-sig"))
            except (ValidationError, UnicodeDecodeError) as error:
                raise BuildError(f"{path} is not a list of pairs of video numbers.") from error
            for number in (number for pair in pairs for number in pair):
                if splits.setdefault(f"ffpp-{number}", split) != split:
                    raise BuildError(f"{path} names video {number}, which is in another split's file.")
    return splits


LAYOUT = Layout(read, any_clip(CLIP.search), variants=COMPRESSIONS)
