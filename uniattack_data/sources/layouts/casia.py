"""CASIA-FASD: {train,test}_release/<person>/<clip>.avi."""

import re

from uniattack_data.sources.listing import Layout, Listing, any_clip
from uniattack_data.sources.tree import Source

CLIP = re.compile(r"/(train|test)_release/(\d{1,2})/([1-8]|HR_[1-4])$", re.IGNORECASE | re.ASCII)
TRAIN_PEOPLE = 20  # the test folders count from 1 again, and hold other people
KINDS = (("live", ()), ("print", ("instrument=warped",)), ("print", ("instrument=cut",)), ("replay", ()))
CLIPS = {
    name: (method, (f"quality={quality}", *instrument))
    for quality, names in (("normal", "1 3 5 7"), ("low", "2 4 6 8"), ("high", "hr_1 hr_2 hr_3 hr_4"))
    for name, (method, instrument) in zip(names.split(), KINDS, strict=True)
}
EXPECTED = "CASIA-FASD's videos are 1 to 8 and HR_1 to HR_4, as in train_release/20/HR_1.avi."


def read(source: Source, listing: Listing) -> None:
    for clip in source.clips:
        found = CLIP.search(clip.stem_path)
        in_test = found is not None and found[1].lower() == "test"
        if not found or (not in_test and int(found[2]) > TRAIN_PEOPLE):
            listing.unknown[clip.name] = EXPECTED
            continue
        subject = f"casia-{int(found[2]) + (TRAIN_PEOPLE if in_test else 0):02}"
        name = found[3].lower()
        method, tags = CLIPS[name]
        listing.add(clip, subject, method, tags=tags, known_as=f"casia/{subject}/{name}")
        listing.describe(subject, "test" if in_test else "train", corpus="casia")


LAYOUT = Layout(read, any_clip(CLIP.search))
