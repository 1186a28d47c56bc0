"""SOURCE/<subject>/[live|print|replay|mask/]<video, still or folder of frames>."""

import re

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import COPIED, LIVE, SPLIT_WORDS
from uniattack_data.sources.kinds import LIVE_WORDS, attack_word, not_live_word
from uniattack_data.sources.listing import Layout, Listing
from uniattack_data.sources.tree import Folder, Source, SourceClip, is_video

NOT_MEDIA = "It is not a video or picture."
ADVICE = (
    "put each clip in SUBJECT/live, print, replay or mask, or list them in a videos.csv with their method"
)
ONLY_A_KIND = re.compile(
    r"(?:fake|deepfake|spoof|attack|print|replay|mask|swap)s?(?:[-_ ]?(?:videos?|images?|\d+))?"
)


def read(source: Source, listing: Listing) -> None:
    root = source.root
    _refuse_other_layouts(source)
    listing.unknown |= {root.name_of(file): NOT_MEDIA for file in root.files}
    listing.unknown |= {
        clip.name: "It is in no subject's folder." for clip in root.videos() + root.pictures()
    }
    for folder in root.folders:
        _read_folder(folder, folder.name, None, listing)


def _refuse_other_layouts(source: Source) -> None:
    """Folders that are named for classes or splits would each become one live person."""
    folders = [folder for folder in source.root.folders if _holds_media(folder)]
    unsorted = [f for f in folders if not any(inner.base.lower() in COPIED for inner in f.folders)]
    if unsorted and ONLY_A_KIND.fullmatch(source.path.name.lower()):
        raise BuildError(f"The name of {source.path} says that its clips are not live: {ADVICE}.")
    for folder in unsorted:
        if attack_word(folder.name) or folder.name.lower().removesuffix("s") in LIVE_WORDS:
            raise BuildError(
                f"'{folder.name}' in {source.path} names a kind of clip, not a person: {ADVICE}."
            )
    splits = [folder.name for folder in folders if folder.name.lower() in SPLIT_WORDS]
    if any(SPLIT_WORDS[name.lower()] == "train" for name in splits):  # people are called Dev and Val
        raise BuildError(
            f"{source.path} has folders of splits ({', '.join(splits)}), not of people: "
            "give each person a folder, and their split in subjects.csv."
        )


def _holds_media(folder: Folder) -> bool:
    return any(inner.has_pictures or inner.videos() for inner in folder.walk())


def _read_folder(folder: Folder, subject: str, method: str | None, listing: Listing) -> None:
    """List a subject's folder, or one of its kind folders."""
    for clip in folder.videos() + folder.stills():
        listing.add(clip, subject, method or LIVE, problem="" if method else _doubt(clip, subject))
    listing.unknown |= {folder.name_of(file): NOT_MEDIA for file in folder.files if not is_video(file)}
    for inner in folder.folders:
        if method is None and inner.base.lower() in COPIED:
            _read_folder(inner, subject, inner.base.lower(), listing)
        elif inner.passed_over and not _holds_media(inner):
            continue
        elif (
            inner.folders or inner.videos() or (method in (None, LIVE) and not_live_word(inner.base, subject))
        ):
            if inner.folders or inner.files or inner.has_pictures:
                problem = (
                    f"Folder '{inner.base}' is not understood: use {', '.join(COPIED)} or a folder of frames."
                )
                listing.add(inner.as_frames(), subject, method or LIVE, problem=problem)
        elif inner.has_pictures:
            # Frames are named alike, so the first speaks for them all.
            problem = "" if method else _doubt(inner.pictures()[0], subject)
            listing.add(inner.as_frames(), subject, method or LIVE, problem=problem)
        elif inner.files:
            listing.unknown[inner.name] = "It holds no pictures."


def _doubt(clip: SourceClip, subject: str) -> str:
    if not (word := not_live_word(clip.name.rpartition("/")[2], subject)):
        return ""
    return (
        f"With '{word}' in its name it may not be live: move it into {subject}/live, print, replay or mask."
    )


LAYOUT = Layout(read, recognises=lambda source: False)  # it is what no other layout claims
