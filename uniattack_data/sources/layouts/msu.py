"""MSU-MFSD, the 35 people of its public release."""

import re

from uniattack_data.core.records import Split
from uniattack_data.sources.listing import Layout, Listing, any_clip
from uniattack_data.sources.tree import Source

CLIP = re.compile(
    r"/(?P<name>(?P<kind>real|attack)_client(?P<client>\d{3})_(?P<camera>android|laptop)_sd"
    r"(?:_(?P<instrument>ipad_video|iphone_video|printed_photo))?_scene01)$"
)
# As in its train_sub_list.txt and test_sub_list.txt.
CLIENTS: dict[Split, tuple[int, ...]] = {
    "train": (2, 3, 5, 6, 7, 8, 9, 11, 12, 21, 22, 34, 53, 54, 55),
    "test": (1, 13, 14, 23, 24, 26, 28, 29, 30, 32, 33, 35, 36, 37, 39, 42, 48, 49, 50, 51),
}
METHODS = {None: "live", "printed_photo": "print", "ipad_video": "replay", "iphone_video": "replay"}
EXPECTED = "MSU-MFSD has real_client001_android_SD_scene01 and attack_client001_laptop_SD_ipad_video_scene01."


def read(source: Source, listing: Listing) -> None:
    for clip in source.clips:
        found = CLIP.search(clip.stem_path.lower())
        if not found or (found["kind"] == "attack") != bool(found["instrument"]):
            listing.unknown[clip.name] = EXPECTED
            continue
        subject = f"msu-{found['client']}"
        tags = tuple(f"{tag}={found[tag]}" for tag in ("camera", "instrument") if found[tag])
        listing.add(clip, subject, METHODS[found["instrument"]], tags=tags, known_as=f"msu/{found['name']}")
        split = next((split for split, clients in CLIENTS.items() if int(found["client"]) in clients), None)
        listing.describe(subject, split, corpus="msu")


LAYOUT = Layout(read, any_clip(lambda path: CLIP.search(path.lower())))
