"""Celeb-DF v2 and Celeb-DF++. The fakes are imported."""

import re
from typing import NamedTuple

from uniattack_data.core.files import slug
from uniattack_data.core.records import LIVE, Family
from uniattack_data.sources.listing import Layout, Listing, any_clip, listed_in
from uniattack_data.sources.lists import read_list
from uniattack_data.sources.tree import Source

_PERSON, _FRAMES = r"[a-z]+\d+", "(?:frames/)?"
REAL = re.compile(rf"(?:^|/)celeb-real/{_FRAMES}(?P<name>(?P<subject>{_PERSON})_\d+)$")
UNNAMED_REAL = re.compile(rf"(?:^|/)youtube-real/{_FRAMES}(?P<name>\d+)$")
# idA_idB_NNNN is made from the clip idA_NNNN and person B. A talking face goes on to name a voice.
FAKE = re.compile(
    r"(?:^|/)celeb-synthesis/(?:(?P<scenario>faceswap|facereenact|talkingface)/(?P<method>[^/]+)/)?"
    rf"{_FRAMES}(?P<name>(?P<subject>{_PERSON})_(?:(?P<donor>{_PERSON})_\d+|\d+_[^/]+))$"
)
OWN_METHOD = "celeb-df"
EXPECTED = (
    "Celeb-DF has Celeb-real/id0_0000.mp4, YouTube-real/00000.mp4 and Celeb-synthesis/id0_id1_0000.mp4."
)


class Named(NamedTuple):
    subject: str  # empty for YouTube's people
    donor: str
    method: str
    name: str
    tags: tuple[str, ...]


def parse(stem_path: str) -> Named | None:
    path = stem_path.lower()
    if not (found := REAL.search(path) or UNNAMED_REAL.search(path) or FAKE.search(path)):
        return None
    said = {name: text for name, text in found.groupdict().items() if text}
    subject, donor = (f"celebdf-{said[role]}" if role in said else "" for role in ("subject", "donor"))
    method = slug(said.get("method", OWN_METHOD)).removesuffix("-v2") if found.re is FAKE else LIVE
    tags = (f"scenario={said.get('scenario', 'faceswap')}",) if found.re is FAKE else ()
    return Named(subject, donor, method, f"celebdf/{method}/{said['name']}", tags)


def read(source: Source, listing: Listing) -> None:
    lines = (line for path in source.files(r"List_of_testing_videos\.txt") for line in read_list(path))
    tested = {parse(line.cells["path"].rpartition(".")[0]) for line in lines}
    for clip in source.clips:
        if not (named := parse(clip.stem_path)):
            listing.unknown[clip.name] = EXPECTED
            continue
        subject, donor, method, known_as, tags = named
        tags += (listed_in("test" if named in tested else "train"),) if tested else ()
        family: Family = "live" if method == LIVE else "deepfake"
        listing.add(clip, subject, method, family, donor=donor, tags=tags, known_as=known_as)
        listing.describe(subject, None, corpus="celebdf")
    if tested:
        listing.notes.append(
            "Celeb-DF's test list shows nearly all of its people, so it is kept only as the tag listed=test."
        )


LAYOUT = Layout(read, any_clip(parse))
