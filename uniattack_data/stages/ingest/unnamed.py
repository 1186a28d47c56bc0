"""Giving clips of unknown people a subject and a split, so that one face stays in one split."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import key_of
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import SPLITS, Split, Video
from uniattack_data.faces.strangers import linked, nearest
from uniattack_data.sources.listing import NOBODY, listed_in
from uniattack_data.stages.ingest.gallery import Gallery
from uniattack_data.stages.ingest.twin_search import Twin
from uniattack_data.store.splits import assign_splits, dev_size, with_live_face

PREFIX = "unknown-"
FACELESS = f"{PREFIX}0"  # the subject of the unnamed clips that failed
MOST_UNNAMED = 200_000  # in one ingest, since each is compared with every other
LOOKALIKES = 5  # of each person, who are kept in their split while there is room
CIRCLE_SHARE, SMALLEST_CIRCLE_LIMIT = 0.05, 6  # of the people; past this, look-alikes would fill a split


def refuse_too_many(videos: Iterable[Video]) -> None:
    if sum(video.subject == NOBODY for video in videos) > MOST_UNNAMED:
        raise BuildError(f"More than {MOST_UNNAMED:,} clips have no subject: ingest them in parts.")


def named_as(video: Video, subject: str) -> Video:
    return replace(video, subject=subject, recognised=("subject",))


def alone(video: Video) -> Video:
    """As a person of their own, for want of a face to go by."""
    return named_as(video, f"{PREFIX}{key_of(video.video_id, video.sha256)[:12]}")


def split_listed(videos: Iterable[Video]) -> Split | None:
    """Where their corpus puts most of these clips."""
    tags = Counter(tag for video in videos for tag in video.tags)
    split = max(reversed(SPLITS), key=lambda split: tags[listed_in(split)])
    return split if tags[listed_in(split)] else None


def grouped(videos: list[Video], gallery: Gallery, twins: Mapping[str, Twin]) -> list[Video]:
    """The videos that had no subject, each with one: somebody of the dataset, or a new group of one face."""
    waiting = [video for video in videos if video.subject == NOBODY and video.video_id not in twins]
    placed = [video for video in videos if video.subject != NOBODY]
    found = [alone(video) for video in waiting if video not in gallery]
    # Fakes come last and join no two people together, as a morph of them would.
    for fakes in (False, True):
        clips = [video for video in waiting if video in gallery and video.imported == fakes]
        people = gallery.templates(v for v in (*placed, *found) if v.family == "live" or v.unnamed)
        strangers = []
        for video, lookalikes in zip(clips, gallery.lookalikes(clips, people), strict=True):
            if lookalikes and lookalikes[0][0] >= gallery.sure:
                found.append(named_as(video, lookalikes[0][1]))
            else:
                strangers.append(video)
        for places in linked(gallery.of(strangers), gallery.sure) if strangers else ():
            found += [named_as(strangers[at], alone(strangers[places[0]]).subject) for at in places]
    subjects = {video.video_id: video.subject for video in (*placed, *found)}
    made = [video for video in videos if video.subject == NOBODY and video.video_id in twins]
    return found + [named_as(video, subjects[twins[video.video_id].live.video_id]) for video in made]


@dataclass(eq=False)
class _Circle:
    """People who look alike, and so share a split."""

    names: list[str]
    split: Split | None


def splits_of_groups(
    videos: list[Video], splits: Mapping[str, Split], gallery: Gallery | None, seed: int
) -> dict[str, Split]:
    """A split for each subject that has none: that of a look-alike, else their corpus's, else by the shares.

    Clips with no face to go by and no listed split all go to train, so that no two of them are parted.
    """
    clips = lists_by_key((video.subject, video) for video in videos if video.subject not in splits)
    if not clips:
        return {}
    circles = _circles(videos, clips.keys(), splits, gallery)
    listed = []
    for circle in (circle for circle in circles if circle.split is None):
        own = [video for name in circle.names for video in clips[name]]
        if split := split_listed(own):
            circle.split = split
            listed.append(circle)
        elif gallery is None or not any(video in gallery for video in own):
            circle.split = "train"
    usable = with_live_face(videos)
    if {circle.split for circle in listed} == {"train", "test"}:
        train = [circle for circle in listed if circle.split == "train"]
        train.sort(key=lambda circle: (usable.isdisjoint(circle.names), key_of(seed, min(circle.names))))
        for circle in train[: dev_size(len(train))]:
            circle.split = "dev"
    result = dict(splits) | {name: c.split for c in circles if c.split for name in c.names}
    # Those who can be forged are placed first, so that the minimum of two counts only them.
    for people in (usable, {video.subject for video in videos}):
        free = {min(c.names): c for c in circles if c.names[0] not in result and people.intersection(c.names)}
        given = assign_splits({name: {} for name in (*people & result.keys(), *free)}, result, seed)
        result |= {name: given[leader] for leader, circle in free.items() for name in circle.names}
    return {name: result[name] for name in clips}


def _circles(
    videos: list[Video], new: Collection[str], splits: Mapping[str, Split], gallery: Gallery | None
) -> list[_Circle]:
    """The nearest look-alikes are joined first."""
    circles = {name: _Circle([name], None) for name in sorted(new)}
    people = gallery.templates(v for v in videos if v.family == "live" or v.unnamed) if gallery else {}
    if gallery and (probes := [name for name in circles if name in people]):
        names = list(people)
        limit = max(SMALLEST_CIRCLE_LIMIT, CIRCLE_SHARE * len(people))
        found = nearest(np.stack([people[n] for n in probes]), np.stack([*people.values()]), LOOKALIKES + 1)
        links = [(c, name, names[at]) for name, own in zip(probes, found, strict=True) for c, at in own]
        for cosine, name, other in sorted((link for link in links if link[0] >= gallery.match), reverse=True):
            one, two = circles[name], circles.get(other) or _Circle([], splits[other])
            parted = one.split and two.split and one.split != two.split
            has_room = len(one.names) + len(two.names) <= limit
            if one is not two and not parted and (has_room or cosine >= gallery.sure):
                one.names += two.names
                one.split = one.split or two.split
                circles |= dict.fromkeys(two.names, one)
    return list(dict.fromkeys(circles.values()))


def splits_by_face(videos: list[Video], splits: Mapping[str, Split], gallery: Gallery) -> dict[str, Split]:
    """A newcomer who has a name takes the split of the unnamed clips that already show them."""
    earlier = gallery.templates(video for video in videos if video.unnamed and video.subject in splits)
    new = [
        v for v in videos if v in gallery and v.family == "live" and not v.unnamed and v.subject not in splits
    ]
    return {
        video.subject: splits[name]
        for video, lookalikes in zip(new, gallery.lookalikes(new, earlier), strict=True)
        for cosine, name in lookalikes
        if cosine >= gallery.match
    }
