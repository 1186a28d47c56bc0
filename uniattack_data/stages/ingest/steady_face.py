"""Following the face that is there through a clip, and not the first or the largest."""

from dataclasses import replace

from uniattack_data.core.records import Video
from uniattack_data.faces.survey import movement
from uniattack_data.stages.ingest.evidence import Evidence, Sighted, is_fleeting

THROUGHOUT = 0.9  # of the frames; a shorter track makes the others in the clip worth a look
MOTIONLESS = 0.012  # filmed posters measured up to 0.006, and people from 0.013
CLEAR_LEAD = 2  # surveyed frames


def with_steady_faces(videos: list[Video], evidence: Evidence) -> list[Video]:
    """A video that has had this check keeps its face."""
    doubtful = [video for video in videos if "face" not in video.checks and _is_doubtful(video, evidence)]
    surveys = evidence.surveys(doubtful)
    choices = [
        (video, chosen)
        for video in doubtful
        if video.track_key in surveys and (chosen := _better_face(video, surveys[video.track_key]))
    ]
    others = evidence.following(choices)
    unseen = {video.track_key for video in doubtful} - surveys.keys()
    return [
        v if v.track_key in unseen else replace(others.get(v.track_key, v), checks=("face",)) for v in videos
    ]


def _is_doubtful(video: Video, evidence: Evidence) -> bool:
    """An attack may well be motionless, or come and go while whoever holds it stays."""
    if video.family != "live" or video.n_frames == 1:
        return is_fleeting(video)
    if video.n_faces < THROUGHOUT * video.n_frames:
        return True
    found = evidence.store.track_path(video.track_key).exists()
    return found and movement(evidence.store.track(video.track_key).portraits) < MOTIONLESS


def _better_face(video: Video, people: list[Sighted]) -> Sighted | None:
    followed, most = people[0], max(len(person.landmarks) for person in people)
    present = [person for person in people if len(person.landmarks) >= most / 2]
    if video.family == "live":
        least = min(MOTIONLESS, max(person.movement for person in present) / 2)
        present = [person for person in present if person.movement >= least]
    best = max(present, key=lambda person: len(person.landmarks))
    stays = followed in present and len(best.landmarks) < len(followed.landmarks) + CLEAR_LEAD
    return None if stays else best
