"""Keeping out the files of those who refused, under whatever name they turn up."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from uniattack_data.core.errors import some_of
from uniattack_data.core.records import Video
from uniattack_data.media.fingerprint import content_hash
from uniattack_data.sources.listing import NOBODY
from uniattack_data.stages.ingest.intake import Intake
from uniattack_data.stages.ingest.tracking import stamp_of
from uniattack_data.store.consent import Consent, cover
from uniattack_data.store.settings import Refusal

BARRED = "It is a copy of a file of somebody who refused consent or was removed."


def screened(admitted: list[Video], intake: Intake, refusals: list[Refusal]) -> list[Video]:
    """Add the hashes of what is listed under their names to the `refusals`, and bar those files elsewhere."""
    if not refusals:
        return admitted
    seen = {stamp: sha256 for refusal in refusals for sha256, stamp in refusal.files.items()}
    seen |= {video.stamp: video.sha256 for video in intake.known}
    with ThreadPoolExecutor() as pool:
        hashed = list(pool.map(lambda video: _hashed(video, seen), intake.listed))
    cover(refusals, intake.known_subjects, hashed)
    files = Consent(refusals).files
    barred = {video.path: video.sha256 for video in hashed if video.sha256 in files}
    # A newcomer with the files of somebody whose own folder has gone is that person, renamed.
    gone = Consent([refusal for refusal in refusals if not Consent([refusal]).refuses(*intake.people)])
    established = {video.subject for video in intake.known if video.track_key}
    holders = {v.subject for v in admitted if barred.get(v.path) in gone.files and not v.imported}
    if renamed := holders - established - {NOBODY}:
        intake.notes.append(
            "Left out, for having the files of somebody who refused consent or was removed: "
            f"{some_of(renamed)}. If that is somebody else, take those files away."
        )
    return [
        replace(video, status="failed", reason=BARRED) if video.path in barred else video
        for video in admitted
        if renamed.isdisjoint((video.subject, video.donor_subject))
        and (video.subject != NOBODY or video.path not in barred)
    ]


def _hashed(video: Video, seen: Mapping[str, str]) -> Video:
    try:
        stamp = stamp_of(video)
        return replace(video, stamp=stamp, sha256=seen.get(stamp) or content_hash(video.path))
    except OSError:  # tracking will report it
        return video
