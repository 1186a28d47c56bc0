"""CelebA-Spoof: Data/{train,test}/<person>/{live,spoof}/<still>."""

import re

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import read_json
from uniattack_data.core.records import LIVE
from uniattack_data.sources.listing import Layout, Listing
from uniattack_data.sources.tree import Source

FOLDER = re.compile(r"/(train|test)/(\d+)/(live|spoof)$", re.ASCII)
ANNOTATIONS = r"metas/intra_test/(?:train|test)_label\.json"
# The last four of a picture's 44 numbers: its instrument, light and place, and whether it is a spoof.
INSTRUMENTS = {
    **{n: ("print", name) for n, name in enumerate(("photo", "poster", "a4"), 1)},
    **{n: ("paper-cut", name) for n, name in enumerate(("face-mask", "upper-body-mask", "region-mask"), 4)},
    **{n: ("replay", name) for n, name in enumerate(("pc", "pad", "phone"), 7)},
    10: ("mask", "3d-mask"),
}
LIGHTS = dict(enumerate(("normal", "strong", "back", "dark"), 1))
PLACES = {1: "indoor", 2: "outdoor"}
UNANNOTATED = ("spoof", "")


def read(source: Source, listing: Listing) -> None:
    annotations = _annotations(source)
    untyped = 0
    tested = set()
    for folder in source.root.walk():
        listing.unknown |= {clip.name: "CelebA-Spoof holds only stills." for clip in folder.videos()}
        if not (found := FOLDER.search(folder.path)):
            if folder.has_pictures:
                listing.unknown[folder.name] = (
                    "CelebA-Spoof's pictures lie as in Data/train/1/live/000001.jpg."
                )
            continue
        split, person, kind = found.groups()
        subject = f"celeba-{person}"
        if split == "test":
            tested.add(subject)
        listing.describe(subject, "test" if subject in tested else "train", corpus="celeba-spoof")
        for clip in folder.pictures():
            name = clip.path[found.start() + 1 :]
            instrument, light, place, spoof = annotations.get(name, (0, 0, 0, kind != LIVE))
            method, what = (LIVE, "") if kind == LIVE else INSTRUMENTS.get(instrument, UNANNOTATED)
            said = {"instrument": what, "light": LIGHTS.get(light), "environment": PLACES.get(place)}
            untyped += (method, what) == UNANNOTATED
            listing.add(
                clip,
                subject,
                method,
                tags=tuple(f"{tag}={value}" for tag, value in said.items() if value),
                known_as=f"celeba-spoof/{name}",
                problem="" if bool(spoof) == (kind != LIVE) else "Its folder and its annotation disagree.",
            )
    if untyped:
        listing.notes.append(
            f"Spoofs of unknown kind, as metas/intra_test does not annotate them: {untyped:,}."
        )


def _annotations(source: Source) -> dict[str, tuple[int, int, int, int]]:
    annotations = {}
    for path in source.files(ANNOTATIONS, "metas/intra_test"):
        try:
            for name, numbers in read_json(path).items():
                instrument, light, place, spoof = map(int, numbers[40:])
                annotations[name.removeprefix("Data/")] = instrument, light, place, spoof
        except (AttributeError, TypeError, ValueError) as error:
            raise BuildError(f"{path} does not give each picture 44 numbers.") from error
    return annotations


def recognises(source: Source) -> bool:
    """Anybody's folders may be called train/1/live, so its boxes or annotations must be there too."""
    folders = [folder for folder in source.root.walk() if FOLDER.search(folder.path)]
    boxed = any(file.endswith("_BB.txt") for folder in folders for file in folder.files)
    return boxed or bool(folders and source.files(ANNOTATIONS, "metas/intra_test"))


LAYOUT = Layout(read, recognises)
