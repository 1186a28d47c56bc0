"""CASIA-SURF CeFA: the full release, and the named clips of the 2020 challenge."""

import re

from uniattack_data.core.records import Split
from uniattack_data.sources.list_names import ETHNICITIES, OTHER_SENSORS, parse_cefa
from uniattack_data.sources.listing import Layout, Listing, any_clip
from uniattack_data.sources.tree import Source

LAST_NUMBERS: dict[Split, int] = {"train": 199, "dev": 299, "test": 499}
CLIP = re.compile(r"(?:/((?:AF|CA|EA)-\d{3})[^/]*)?/(\d_\d{3}(?:_\d){3,5})(?:/([^/]+))?$", re.IGNORECASE)
ANONYMOUS = re.compile(r"/(?:dev|test)/\d{6}/", re.IGNORECASE)


def read(source: Source, listing: Listing) -> None:
    genders = _genders(source)
    for clip in source.clips:
        found = CLIP.search(clip.stem_path)
        if OTHER_SENSORS.search(clip.stem_path):
            listing.set_aside["depth and infrared clips"] += 1
        elif ANONYMOUS.search(clip.path):
            listing.unknown[clip.name] = "The challenge's dev and test clips do not say whose they are."
        elif not found or not (listed := parse_cefa(clip.stem_path)) or listed.frame is not None:
            listing.unknown[clip.name] = "CeFA's colour clips are named as in AF-223/1_223_1_1_1/color."
        elif clip.kind == "frames" and not found[3]:
            listing.unknown[clip.name] = "Its pictures are in no folder that says that they are colour."
        elif found[1] and found[1].upper() != listed.subject:
            listing.unknown[clip.name] = "The clip and its folder name different people."
        else:
            listing.add(clip, listed.subject, listed.method, tags=listed.tags, known_as=f"cefa/{found[2]}")
            if listed.method == "mask":
                listing.describe(listed.subject, "test", corpus="cefa")
            else:
                group, number = listed.subject.split("-")
                split = next((split for split, last in LAST_NUMBERS.items() if int(number) <= last), None)
                known = {"ethnicity": ETHNICITIES[group]} | genders.get(listed.subject, {})
                listing.describe(listed.subject, split, corpus="cefa", **known)


def _genders(source: Source) -> dict[str, dict[str, str]]:
    """From the authors' tables, if they lie in the source. The years of birth there are not taken."""
    tables = (path.read_text("utf-8", "replace") for path in source.files(r"(?:AF|CA|EA)_Age_Gender\.txt"))
    found = re.findall(r"((?:AF|CA|EA)-\d{3})\s+\d+\s+([FM])\b", "\n".join(tables))
    return {subject: {"gender": "female" if letter == "F" else "male"} for subject, letter in found}


LAYOUT = Layout(read, any_clip(CLIP.search), personal_digits=True, never_live=("mask",))
