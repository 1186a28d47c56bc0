"""Checking whose face each video shows, in order, and handing the findings on to the next ingest."""

from collections.abc import Iterable
from dataclasses import replace

from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.files import key_of
from uniattack_data.core.records import Subject, Video
from uniattack_data.sources.listing import NOBODY
from uniattack_data.stages.ingest.attacks import AttackCheck
from uniattack_data.stages.ingest.evidence import VERSION, Evidence, is_fleeting
from uniattack_data.stages.ingest.gallery import Gallery
from uniattack_data.stages.ingest.intake import Intake
from uniattack_data.stages.ingest.one_person import REMEDY, OnePerson, namesakes
from uniattack_data.stages.ingest.people import described, shortage, splits_of
from uniattack_data.stages.ingest.steady_face import with_steady_faces
from uniattack_data.stages.ingest.twin_search import find_twins
from uniattack_data.stages.ingest.unnamed import FACELESS, grouped, named_as, splits_by_face, splits_of_groups
from uniattack_data.store.presence import WORDS
from uniattack_data.store.settings import Settings


def checked_key(videos: list[Video], intake: Intake, settings: Settings) -> str:
    """Changes with whatever could change a check's result."""
    return key_of(
        VERSION,
        settings.faces.recogniser and settings.faces.recogniser.sha256,
        settings.trusted,
        [{name: row.split for name, row in rows.items()} for rows in (intake.sheet, intake.official)],
        sorted(
            (v.track_key, v.subject, v.donor_subject, v.method, v.family, v.presence, v.checks, v.doubt)
            for v in videos
            if v.track_key
        ),
    )


def checked_and_placed(
    videos: list[Video], known: dict[str, Subject], intake: Intake, settings: Settings, evidence: Evidence
) -> tuple[list[Video], dict[str, Subject]]:
    """Every video with its subject and its checks, failed if it is in doubt, and every subject."""
    rows = _Rows(videos)
    rows.update(named_as(v, FACELESS) for v in videos if v.subject == NOBODY and v.status == "failed")
    intake.disregard(namesakes(videos))
    if checked_key(videos, intake, settings) == settings.checked_key:
        splits = splits_of(rows.concluded(), known, intake, settings.seed)
    else:
        rows.update(without_findings(video) for video in videos if video.track_key and video.status == "ok")
        gallery = _check_faces(rows, intake, settings, evidence)
        twins = find_twins(rows.usable(), evidence)
        rows.update(grouped(rows.usable(), gallery, twins))
        if not intake.known and (lack := shortage(rows.concluded(), intake, bool(settings.faces.recogniser))):
            raise BuildError(lack)
        by_face = splits_by_face(rows.usable(), {name: s.split for name, s in known.items()}, gallery)
        splits = splits_of(rows.concluded(), known, intake, settings.seed, by_face)
        splits |= splits_of_groups(rows.concluded(), splits, gallery, settings.seed)
        rows.update(AttackCheck(rows.usable(), splits, gallery, twins, settings.trusted).checked())
    videos = rows.concluded()
    splits |= splits_of_groups(videos, splits, None, settings.seed)  # a clip that failed since
    return videos, described(videos, splits, known, intake, settings.seed)


def _check_faces(rows: _Rows, intake: Intake, settings: Settings, evidence: Evidence) -> Gallery:
    rows.update(with_steady_faces(rows.usable(), evidence))
    gallery = Gallery(evidence, rows.usable())
    before = {(v.video_id, v.subject) for v in intake.known if v.status == "ok" and v.family == "live"}
    named = [v for v in rows.usable() if not v.unnamed and v.subject not in settings.trusted]
    established = {video.video_id for video in named if (video.video_id, video.subject) in before}
    check = OnePerson(gallery, evidence, established, [listing.source for listing in intake.listings])
    rows.update(check.checked([video for video in named if not is_fleeting(video)]))
    rows.update(
        replace(
            named_as(video, FACELESS) if video.subject == NOBODY else video,
            doubt=f"Its face is in only {video.n_faces} of {video.n_frames} frames: trim it to those.",
        )
        for video in rows.usable()
        if is_fleeting(video)
    )
    others = namesakes(rows.concluded())
    rows.update(
        replace(video, doubt=f"The {name} of its source is another person than the dataset's. {REMEDY}")
        for video in rows.usable()
        for name in (video.subject, video.donor_subject)
        if (video.source, name) in others
    )
    intake.disregard(others)
    return gallery


def remarks(videos: list[Video], settings: Settings) -> Iterable[str]:
    """What was not checked, or was decided by a face."""
    usable = [video for video in videos if video.status == "ok"]
    if unnamed := [video for video in usable if video.unnamed]:
        count = len({video.subject for video in unnamed})
        yield f"Clips of unknown people: {len(unnamed):,}, under {count:,} subjects."
    if settings.faces.recogniser is None:
        grouping = "; and whether an unknown person is in two splits" if unnamed else ""
        yield (
            "Not checked, for want of a recogniser: that each name is one person; whose face a swap or an "
            f"import shows{grouping}. Ingest again with `--faces buffalo_l` or `--faces RECOGNISER.onnx` to "
            "add one. Nobody will move."
        )
    if other := [video.name for video in usable if video.face]:
        yield f"Followed another face than the first and largest in: {some_of(other)}."
    fakes = [video for video in usable if video.imported]
    if unverified := [video for video in fakes if video.not_checked]:
        yield (
            f"Imported fakes that could not be verified: {len(unverified):,} of {len(fakes):,}. They can be "
            "used, and `not_checked` in samples.csv and in the manifests marks them."
        )


class _Rows:
    def __init__(self, videos: list[Video]) -> None:
        self._videos = {video.video_id: video for video in videos}

    def update(self, videos: Iterable[Video]) -> None:
        self._videos |= {video.video_id: video for video in videos}

    def usable(self) -> list[Video]:
        return [v for _, v in sorted(self._videos.items()) if v.status == "ok" and not v.doubt]

    def concluded(self) -> list[Video]:
        return list(map(concluded, self._videos.values()))


def reopened(video: Video) -> Video:
    """A video that a check failed is looked for and matched like any other, since it may yet pass."""
    return replace(video, status="ok", reason=WORDS.get(video.presence, "")) if video.doubt else video


def with_findings(video: Video, before: Video | None) -> Video:
    """A video as its source lists it, with all that still holds of what was found before."""
    if before is None or video.status == "failed":
        return video
    if video.subject == NOBODY and before.subject != FACELESS:
        video = named_as(video, before.subject)
    if video.imported and not video.donor_subject and "donor" in before.recognised:
        video = replace(video, donor_subject=before.donor_subject, recognised=(*video.recognised, "donor"))
    if (video.track_key, video.family) != (before.track_key, before.family):
        return video
    return replace(video, checks=before.checks, doubt=before.doubt, shows=before.shows)


def without_findings(video: Video) -> Video:
    """Ready to be checked again. It keeps its face and its subject, so that nobody moves."""
    return replace(
        video,
        checks=("face",) if "face" in video.checks else (),
        doubt="",
        shows="",
        donor_subject="" if "donor" in video.recognised else video.donor_subject,
        recognised=("subject",) if "subject" in video.recognised else (),
    )


def reissued(videos: list[Video], known: list[Video]) -> list[Video]:
    """A video that now follows another face takes a new id, so that nothing made from the old one is used."""
    faces = {video.video_id: video.face for video in known if video.track_key}
    return [
        replace(v, video_id=v.video_id + v.track_key[:8])
        if v.track_key and faces.get(v.video_id, v.face) != v.face
        else v
        for v in videos
    ]


def concluded(video: Video) -> Video:
    return replace(video, status="failed", reason=video.doubt) if video.doubt and video.track_key else video
