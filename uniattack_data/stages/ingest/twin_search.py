"""Finding the live video that each imported fake was made from, and whether the face differs from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import Video
from uniattack_data.faces.strangers import cosine_blocks
from uniattack_data.faces.twins import Difference
from uniattack_data.stages.ingest.evidence import Evidence

CANDIDATES = 2  # among everybody's live videos, and as many among those of the people that a fake names
# All in grey levels. docs/people.md gives the measurements.
SAME_SCENE = 25  # between thumbnails, as a root mean square
SAME_SURROUNDINGS = 8
CODEC_NOISE, NOISE_OVER_SURROUNDINGS, ROUNDING = 5, 1.3, 0.5
CLEAR_CHANGE, CHANGE_OVER_SURROUNDINGS = 8, 3


@dataclass(frozen=True)
class Twin:
    live: Video
    frames: list[Difference]
    adversarial: bool  # such noise is as faint as a codec's, and only its victim could confirm it

    @property
    def surroundings(self) -> float:
        return float(np.median([frame.surroundings for frame in self.frames]))

    @property
    def unchanged(self) -> bool:
        if self.adversarial:
            return not any(frame.face for frame in self.frames)
        faint = [
            face <= min(CODEC_NOISE, NOISE_OVER_SURROUNDINGS * around + ROUNDING)
            for face, around in self.frames
        ]
        return 2 * sum(faint) > len(faint)

    @property
    def changed(self) -> bool:
        return not self.adversarial and all(
            face >= max(CLEAR_CHANGE, CHANGE_OVER_SURROUNDINGS * around) for face, around in self.frames
        )


def find_twins(videos: list[Video], evidence: Evidence) -> dict[str, Twin]:
    """By the fake's id. Its candidates are compared in turn, until one settles the matter."""
    fakes, live = [v for v in videos if v.imported], [v for v in videos if v.family == "live"]
    waiting = list(_candidates(fakes, live, evidence)) if fakes else []
    twins: dict[str, Twin] = {}
    while waiting := [(fake, candidates) for fake, candidates in waiting if candidates]:
        found = evidence.differences((fake, candidates[0]) for fake, candidates in waiting)
        for fake, candidates in waiting:
            twin = Twin(candidates.pop(0), found.get(fake.track_key, []), fake.family == "adversarial")
            best = twins.get(fake.video_id)
            if twin.frames and twin.surroundings < (best.surroundings if best else SAME_SURROUNDINGS):
                twins[fake.video_id] = twin
                if twin.changed or twin.unchanged or twin.surroundings <= ROUNDING:
                    candidates.clear()
    return twins


def _candidates(
    fakes: list[Video], live: list[Video], evidence: Evidence
) -> Iterator[tuple[Video, list[Video]]]:
    scenes = evidence.scenes([*fakes, *live])
    fakes, live = ([video for video in own if video.track_key in scenes] for own in (fakes, live))
    if not fakes or not live:
        return
    places = lists_by_key((video.subject, place) for place, video in enumerate(live))
    probes, gallery = (np.stack([scenes[v.track_key] for v in own]) - 128 for own in (fakes, live))
    lengths = np.square(gallery).mean(axis=1)
    for start, products in cosine_blocks(probes, gallery):
        for place, row in enumerate(products, start):
            fake = fakes[place]
            squares = lengths + np.square(probes[place]).mean() - 2 * row / probes.shape[1]
            named = [at for name in {fake.subject, fake.donor_subject} - {""} for at in places[name]]
            nearest = np.argpartition(squares, min(CANDIDATES, len(live)) - 1)[:CANDIDATES].tolist()
            chosen = {*nearest, *sorted(named, key=squares.__getitem__)[:CANDIDATES]}
            near = sorted((squares[at], at) for at in chosen if squares[at] < SAME_SCENE**2)
            yield fake, [live[at] for _, at in near]
