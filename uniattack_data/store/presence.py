"""Whether a video's source can be read now."""

import os
from dataclasses import replace

from uniattack_data.core.records import Presence, Video
from uniattack_data.media.fingerprint import content_hash
from uniattack_data.media.images import frame_files

GONE = ("missing", "replaced", "unlisted")  # a file that is only unreadable is still there
WORDS: dict[Presence, str] = {
    "missing": "It is missing: there is no such file now.",
    "replaced": "It is missing: another file has taken its place.",
    "unlisted": "It is missing: its source no longer lists it.",
}


def looked_for(video: Video) -> Video:
    """The video, with its presence as it is at this moment."""
    if video.status == "failed":
        return video
    try:
        for file in frame_files(video.path) if video.path.is_dir() else [video.path]:
            os.close(os.open(file, os.O_RDONLY))
        still_other = video.presence == "replaced" and content_hash(video.path) != video.sha256
    except FileNotFoundError, NotADirectoryError:
        return with_presence(video, "missing")
    except OSError as error:
        return replace(video, presence="unreadable", reason=f"It cannot be read: {error.strerror}.")
    return video if still_other or video.presence == "unlisted" else with_presence(video, "present")


def with_presence(video: Video, presence: Presence) -> Video:
    if video.presence == presence:
        return video
    return replace(video, presence=presence, reason=WORDS.get(presence, ""))
