"""UniAttackData's full release. Its twelve kinds of fakes are imported."""

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import SPLITS, Split
from uniattack_data.sources.list_names import ETHNICITIES, OTHER_SENSORS, parse_uniattackdata
from uniattack_data.sources.listing import Layout, Listing, any_clip
from uniattack_data.sources.lists import read_list
from uniattack_data.sources.tree import Source

EXPECTED = (
    "UniAttackData's clips lie below live, spoof, adv-attacks or a deepfake method, "
    "as in live/africa/AF-010/real.rssdk/color."
)


def read(source: Source, listing: Listing) -> None:
    splits = _official_splits(source)
    for clip in source.clips:
        if OTHER_SENSORS.search(clip.stem_path):
            listing.set_aside["depth and infrared clips"] += 1
        elif not (listed := parse_uniattackdata(clip.stem_path)):
            listing.unknown[clip.name] = EXPECTED
        else:
            subject, donor, family, method, _, tags = listed
            known_as = "/".join(("uniattackdata", subject, donor, *tags, method))
            listing.add(clip, subject, method, family, donor=donor, tags=tags, known_as=known_as)
            listing.describe(subject, splits.get(subject), corpus="cefa", ethnicity=ETHNICITIES[subject[:2]])
    listing.note_unsplit("protocol/*@p1_*.txt")


def _official_splits(source: Source) -> dict[str, Split]:
    """Fakes put everyone in every split of the lists, so the live lines decide."""
    splits: dict[str, Split] = {}
    for split in SPLITS:
        for path in source.files(rf"UniAttackData@p1_(?:image|video)_{split}\.txt(?:\.gz)?", "protocol"):
            for line in read_list(path):
                listed = parse_uniattackdata(line.cells["path"])
                if listed and listed.family == "live" and splits.setdefault(listed.subject, split) != split:
                    raise BuildError(f"{path} names {listed.subject}, who is live in another split's list.")
    return splits


LAYOUT = Layout(read, any_clip(parse_uniattackdata), personal_digits=True)
