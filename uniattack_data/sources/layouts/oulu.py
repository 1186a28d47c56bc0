"""OULU-NPU: <phone>_<session>_<user>_<file>.avi."""

import re

from uniattack_data.core.records import LIVE, Split
from uniattack_data.sources.listing import Layout, Listing, any_clip
from uniattack_data.sources.tree import Source

CLIP = re.compile(r"/(([1-6])_([1-3])_(0[1-9]|[1-4]\d|5[0-5])_([1-5]))$", re.ASCII)
LAST_USERS: dict[Split, int] = {"train": 20, "dev": 35, "test": 55}
FILES = {
    "1": (LIVE, ()),
    "2": ("print", ("instrument=printer1",)),
    "3": ("print", ("instrument=printer2",)),
    "4": ("replay", ("instrument=display1",)),
    "5": ("replay", ("instrument=display2",)),
}
EXPECTED = "OULU-NPU's videos are named phone (1-6), session (1-3), user (01-55), file (1-5): 1_1_01_1.avi."
DEPTH = re.compile(r"depth", re.IGNORECASE)


def read(source: Source, listing: Listing) -> None:
    for clip in source.clips:
        if not (found := CLIP.search(clip.stem_path)):
            listing.unknown[clip.name] = EXPECTED
        elif DEPTH.search(clip.name):  # people keep estimated depth maps under the videos' names
            listing.set_aside["depth maps"] += 1
        else:
            name, phone, session, user, file = found.groups()
            subject = f"oulu-{user}"
            method, instrument = FILES[file]
            tags = (f"phone={phone}", f"session={session}", *instrument)
            listing.add(clip, subject, method, tags=tags, known_as=f"oulu/{name}")
            split = next(split for split, last in LAST_USERS.items() if int(user) <= last)
            listing.describe(subject, split, corpus="oulu")


LAYOUT = Layout(read, any_clip(CLIP.search))
