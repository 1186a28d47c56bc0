"""Setting what the sources hold against the catalogue. Videos and people are known by their content."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from uniattack_data.core.files import key_of
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import Subject, Video
from uniattack_data.sources.layouts import printable_reason
from uniattack_data.store.presence import GONE, looked_for, with_presence


@dataclass(frozen=True)
class Matched:
    videos: list[Video]  # the whole catalogue
    moves: list[tuple[Video, Video]]  # as it was and as it is, of each known video that was found


def match(found: list[Video], known: list[Video], sources: Collection[Path]) -> Matched:
    """Give each video that was `found` in the `sources` the id that its content has. None is lost."""
    established = {video.sha256: video for video in known if video.track_key}
    copies = {_claim(video) for video in known if video.status == "failed" and not video.track_key}
    by_content = lists_by_key((video.sha256, video) for video in found if video.status == "ok")
    new, moves = [], []
    for sha256, rows in by_content.items():
        before = established.get(sha256)
        original = _original(rows, before, copies, sources)
        if before and original:
            moves.append((before, replace(original, video_id=before.video_id)))
        elif original:
            new.append(original)
        new += [_as_copy(row, original or established[sha256]) for row in rows if row is not original]
    failed = {video.path: video for video in found if video.status == "failed"}
    matched = {before.video_id for before, _ in moves}
    paths = {video.path for video in found}
    kept = []
    for video in known:
        if not video.track_key:
            if video.source not in sources and video.path not in paths and video.path.exists():
                kept.append(video)
        elif video.video_id not in matched:
            now = _not_found(video, failed.pop(video.path, None), video.path in paths, sources)
            # Taking away a file that failed a check mends the fault.
            kept += [] if video.doubt and video.source in sources and now.presence in GONE else [now]
    videos = [*kept, *(now for _, now in moves)]
    videos += with_free_ids([*new, *failed.values()], {video.video_id for video in videos})
    videos = [replace(v, reason=printable_reason(v.reason, v)) if v.reason else v for v in videos]
    return Matched(videos, moves)


def _claim(video: Video) -> tuple[str, ...]:
    """What a listing says that some content is."""
    return video.sha256, video.subject, video.method, video.donor_subject


def _original(
    rows: list[Video], before: Video | None, copies: set[tuple[str, ...]], sources: Collection[Path]
) -> Video | None:
    """Which of several files of one content is the video. Keeping two could leak, or give two labels."""
    # A fake that equals its live is at fault, and so is a copy with no name.
    rows = sorted(rows, key=lambda row: (row.imported, row.unnamed, row.video_id))
    if before is None:
        return rows[0]
    same = [row for row in rows if row.path == before.path] + [r for r in rows if _claim(r) == _claim(before)]
    if same:
        return same[0]
    if before.source not in sources and looked_for(before).presence == "present":
        return None
    # A copy under another name or label does not become the video just because the original is unplugged.
    return next((row for row in rows if _claim(row) not in copies), None)


def _as_copy(video: Video, original: Video) -> Video:
    hint = "" if original.path.exists() else ", which is missing: `uad-build prune` lets this take its place"
    reason = f"It is a copy of {original.name}{hint}."
    return replace(video, status="failed", reason=reason, track_key="", checks=(), doubt="", shows="")


def _not_found(video: Video, failure: Video | None, path_listed: bool, sources: Collection[Path]) -> Video:
    """A known video whose content was not among those found. It keeps its work."""
    if failure and not failure.stamp and looked_for(replace(video, status="ok")).presence == "present":
        # The layout refused the file by its name, so its old label is in doubt.
        return replace(video, status="failed", reason=failure.reason, doubt="")
    video = looked_for(video)
    if video.status == "failed" or video.presence != "present":
        return video
    if failure:
        return replace(video, presence="replaced", reason=f"It cannot be read now. {failure.reason}")
    return with_presence(
        video, "replaced" if path_listed else "unlisted" if video.source in sources else "present"
    )


def with_free_ids(videos: list[Video], taken: set[str]) -> Iterator[Video]:
    """Two cards can each hold an alice/clip.mp4."""
    for video in videos:
        video_id = video.video_id
        while video_id in taken:
            video_id += key_of(video.subject, video.sha256)[:8]
        taken.add(video_id)
        yield video if video_id == video.video_id else replace(video, video_id=video_id)


def follow_renames(
    matched: Matched, known: list[Video], subjects: dict[str, Subject]
) -> tuple[dict[str, Subject], list[Video]]:
    """The known subjects and all the videos, under today's names. A new name keeps the split of the old."""
    went_to = defaultdict(set)
    for before, now in matched.moves:
        if before.subject != now.subject:
            went_to[before.subject].add(now.subject)
    established = {video.subject for video in known if video.track_key}
    staying = {video.subject for video in matched.videos if video.track_key and video.presence == "present"}
    earlier, subjects = subjects, dict(subjects)
    renamed = {}
    former_names: dict[str, set[str]] = defaultdict(set)
    for old in sorted(went_to.keys() & earlier.keys()):
        person = earlier[old]
        if old not in staying and len(went_to[old]) == 1:
            (renamed[old],) = went_to[old]
        for new in sorted(went_to[old]):
            if new not in established:
                donor = person.donor_subject if old in renamed else ""
                subjects[new] = replace(person, subject=new, donor_subject=donor)
            if old not in staying:
                former_names[new] |= {old, *person.former_names}
    for new, names in former_names.items():
        names = {*names, *subjects[new].former_names} - {new}
        subjects[new] = replace(subjects[new], former_names=tuple(sorted(names)))
    heirs = {old: new for old, new in renamed.items() if new not in established}
    subjects |= {
        name: replace(subject, donor_subject=heirs[subject.donor_subject])
        for name, subject in subjects.items()
        if subject.donor_subject in heirs
    }
    videos = [
        replace(
            v,
            subject=renamed.get(v.subject, v.subject),
            donor_subject=renamed.get(v.donor_subject, v.donor_subject),
        )
        if v.subject in renamed or v.donor_subject in renamed
        else v
        for v in matched.videos
    ]
    return {name: subject for name, subject in subjects.items() if name not in renamed}, videos
