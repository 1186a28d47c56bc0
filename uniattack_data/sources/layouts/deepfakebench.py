"""DeepfakeBench's JSON files, which DF40 uses too. They list face crops that are already cut."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import read_json, slug
from uniattack_data.core.records import LIVE, SPLIT_WORDS, SPLITS, Family, MediaKind, Split
from uniattack_data.sources.kinds import kind_of
from uniattack_data.sources.layouts import celebdf, ffpp
from uniattack_data.sources.listing import NOBODY, Layout, Listing, listed_in
from uniattack_data.sources.tree import Source, SourceClip

JSON_FOLDER = "dataset_json"
ROOTS = ("", "rgb", "datasets", "datasets/rgb")  # where the crops lie, in the JSON's folder or above it
LEVELS_UP, FEWEST_PARTS = 4, 3
LIVE_LABEL = re.compile(r"(?:^|[-_])real$", re.IGNORECASE)
COMPRESSION = "c23"  # the one that DeepfakeBench uses by default


class Entry(NamedTuple):
    path: str  # of a folder of frames or of a still, as the JSON spells it
    is_folder: bool
    label: str


def read(source: Source, listing: Listing) -> None:
    if not (files := _json_files(source)):
        raise BuildError(f"{source.path} is neither a JSON file nor a folder with {JSON_FOLDER}/.")
    for file in files:
        splits: dict[Entry, set[Split]] = {}
        for entry, split in _entries(file, listing):
            splits.setdefault(entry, set()).add(split)
        find = cache(partial(_found_folder, file))
        for entry, own in splits.items():
            parent, name = posixpath.split(entry.path)
            path = (find(parent) or file.parent / parent) / name
            kind: MediaKind = "frames" if entry.is_folder else "still"
            problem = "" if path.exists() else f"{file.name} lists it, but it was not found."
            clip = SourceClip(path.as_posix(), "/".join(path.parts[-5:]), kind)
            _add(clip, entry.label, own, problem, listing)


def _add(clip: SourceClip, label: str, splits: set[Split], problem: str, listing: Listing) -> None:
    subject, donor, known_as = NOBODY, "", f"deepfakebench/{label}/{clip.name}"
    method = slug(re.sub(r"[-_]fake$", "", label.lower()))
    if named := celebdf.parse(clip.stem_path):
        subject, donor, method, known_as, _ = named
        listing.describe(subject, None, corpus="celebdf")
    elif found := ffpp.CLIP.search(clip.stem_path):
        corpus, subject, donor, method, known_as = ffpp.named(found)
        listing.describe(subject, next(iter(splits)) if len(splits) == 1 else None, corpus=corpus)
    live = bool(LIVE_LABEL.search(label))
    if (named or found) and live != (method == LIVE):
        problem = f"Its label, {label}, contradicts its folder."
    if live:
        method, donor = LIVE, ""
    elif (kind := kind_of(method)) and kind.family != "deepfake":
        method = "deepfake"
    # A clip that is listed for testing is usually listed for training too.
    tags = (listed_in(max(splits, key=SPLITS.index)),)
    family: Family = "live" if live else "deepfake"
    listing.add(clip, subject, method, family, donor=donor, tags=tags, known_as=known_as, problem=problem)


def _entries(file: Path, listing: Listing) -> Iterator[tuple[Entry, Split]]:
    try:
        groups = (group for dataset in read_json(file).values() for group in dataset.items())
        for title, word, clips in ((title, *item) for title, group in groups for item in group.items()):
            for name, label, frames in _clips(clips):
                if not label or bool(LIVE_LABEL.search(label)) != bool(LIVE_LABEL.search(title)):
                    raise BuildError(f"{file} lists {name} under {title}, but labels it '{label}'.")
                paths = [posixpath.normpath(frame.replace("\\", "/")) for frame in frames]
                if not paths:
                    listing.set_aside["clips with no frames"] += 1
                elif posixpath.basename(folder := posixpath.dirname(paths[0])) == name:
                    yield Entry(folder, True, label), SPLIT_WORDS[word]
                else:  # generated pictures share folders, and are no clips
                    yield from ((Entry(path, False, label), SPLIT_WORDS[word]) for path in paths)
    except (AttributeError, KeyError, TypeError) as error:
        raise BuildError(
            f"{file} is not in DeepfakeBench's form: dataset, label, split and clip, each with its frames."
        ) from error


def _clips(clips: dict[str, Any]) -> Iterator[tuple[str, str, list[str]]]:
    """FaceForensics++ has a level of compressions above its clips, and Celeb-DF++ one of methods."""
    for name, clip in clips.items():
        if name in ("label", "frames"):  # DFDC's file has these astray among its clips
            continue
        if "frames" in clip:
            yield name, clip["label"].strip(), clip["frames"]
        elif name == COMPRESSION or COMPRESSION not in clips:
            yield from _clips(clip)


def _found_folder(file: Path, listed: str) -> Path | None:
    """The paths start on their writer's machine, so the longest ending that exists near the JSON is taken."""
    parts = listed.split("/")
    endings = ("/".join(parts[start:]) for start in range(max(1, len(parts) - FEWEST_PARTS + 1)))
    roots = [folder / root for folder in file.parents[:LEVELS_UP] for root in ROOTS]
    return next((root / ending for ending in endings for root in roots if (root / ending).is_dir()), None)


def _json_files(source: Source) -> list[Path]:
    if source.path.is_dir():
        return sorted((source.path / JSON_FOLDER).glob("*.json"))
    return [source.path] if source.path.suffix.lower() == ".json" and source.path.is_file() else []


LAYOUT = Layout(read, recognises=lambda source: bool(_json_files(source)), is_list=True)
