"""Idiap's Replay-Attack."""

import re

from uniattack_data.core.records import Split
from uniattack_data.sources.listing import Layout, Listing, any_clip
from uniattack_data.sources.tree import Source

SPLIT_FOLDERS: dict[str, Split] = {"train": "train", "devel": "dev", "test": "test"}
_CLIENT, _LIGHT = r"client(?P<client>\d{3})_session\d\d", r"(?P<light>adverse|controlled)"
LIVE_CLIP = re.compile(
    rf"/(?P<split>train|devel|test)/(?P<name>real/{_CLIENT}_webcam_authenticate_{_LIGHT}_\d)$"
)
ATTACK_CLIP = re.compile(
    r"/(?P<split>train|devel|test)/attack/(?P<name>(?P<support>fixed|hand)/attack_"
    rf"(?P<instrument>print|mobile|highdef)_{_CLIENT}_(?:mobile|highdef)_(?P<shown>photo|video)_{_LIGHT})$"
)
ENROLMENT = re.compile(rf"/{_CLIENT}_webcam_enroll_")
EXPECTED = (
    "Replay-Attack has train/real/client001_session01_webcam_authenticate_adverse_1.mov "
    "and train/attack/hand/attack_print_client001_session01_highdef_photo_adverse.mov."
)


def read(source: Source, listing: Listing) -> None:
    for clip in source.clips:
        if ENROLMENT.search(clip.stem_path.lower()):
            listing.set_aside["enrolment clips"] += 1
        elif not (found := _parse(clip.stem_path)):
            listing.unknown[clip.name] = EXPECTED
        else:
            said = found.groupdict()
            subject = f"replay-{found['client']}"
            # Only `print` is paper: the other photographs are shown on screens.
            method = {None: "live", "print": "print"}.get(said.get("instrument"), "replay")
            tags = tuple(
                f"{tag}={said[tag]}" for tag in ("light", "instrument", "shown", "support") if tag in said
            )
            listing.add(clip, subject, method, tags=tags, known_as=f"replay/{found['name']}")
            listing.describe(subject, SPLIT_FOLDERS[found["split"]], corpus="replay")


def _parse(stem_path: str) -> re.Match[str] | None:
    return LIVE_CLIP.search(stem_path.lower()) or ATTACK_CLIP.search(stem_path.lower())


LAYOUT = Layout(read, any_clip(_parse))
