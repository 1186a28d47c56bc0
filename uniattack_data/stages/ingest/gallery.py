"""The faces of a dataset's videos, and how alike two must be to count as one person."""

from collections.abc import Collection, Iterable

import numpy as np

from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import Array, Video
from uniattack_data.faces.recognise import load_recogniser
from uniattack_data.faces.strangers import (
    MATCH_RATE,
    PEOPLE_TO_MEASURE,
    Strangers,
    nearest,
    some_of_many,
    template_of,
)
from uniattack_data.stages.ingest.evidence import Evidence

FALSE_RECOGNITIONS = 0.005  # the chance that a stranger is taken for somebody of the dataset


class Gallery:
    """It is empty without a recogniser.

    Attributes:
        match: The recogniser's own threshold: a face this near to a named person is theirs.
        unlike: Faces further apart than this are two people. One in a hundred pairs of strangers reach it.
        sure: Faces this near are one person, even where no name suggests it.
    """

    def __init__(self, evidence: Evidence, videos: Collection[Video]) -> None:
        self._evidence = evidence
        self._faces = evidence.embeddings(videos)
        file = evidence.pack.recogniser
        self.match = self.unlike = self.sure = load_recogniser(file).threshold if file else 1.0
        if measured := [v for v in videos if v in self and (v.family == "live" or v.unnamed)]:
            strangers, people = self._strangers(measured)
            self.unlike = min(self.match, strangers.reach(MATCH_RATE))
            self.sure = max(self.match, strangers.reach(FALSE_RECOGNITIONS / max(people, PEOPLE_TO_MEASURE)))

    def __contains__(self, video: Video) -> bool:
        return video.track_key in self._faces

    def __getitem__(self, video: Video) -> Array:
        return self._faces[video.track_key]

    def add(self, videos: Collection[Video]) -> None:
        self._faces |= self._evidence.embeddings(videos)

    def of(self, videos: Iterable[Video]) -> Array:
        return np.stack([self[video] for video in videos])

    def templates(self, videos: Iterable[Video]) -> dict[str, Array]:
        """One face for each subject of these videos."""
        faces = lists_by_key((v.subject, self[v]) for v in videos if v.subject and v in self)
        return {name: template_of(own) for name, own in faces.items()}

    def lookalikes(
        self, videos: list[Video], templates: dict[str, Array], count: int = 1
    ) -> list[list[tuple[float, str]]]:
        """For each video, the cosines and names of the people nearest to its face."""
        if not videos or not templates:
            return [[] for _ in videos]
        names = list(templates)
        found = nearest(self.of(videos), np.stack(list(templates.values())), count)
        return [[(cosine, names[place]) for cosine, place in own] for own in found]

    def _strangers(self, videos: list[Video]) -> tuple[Strangers, int]:
        """Their likeness, and about how many people there are. Unnamed faces that match count as one."""
        some = videos[some_of_many(len(videos))]
        cosines = self.of(some) @ self.of(some).T
        unnamed = np.array([video.unnamed for video in some])
        people = np.unique([video.subject for video in some], return_inverse=True)[1]
        same = np.where(unnamed | unnamed[:, None], cosines >= self.match, people == people[:, None])
        count = int((~np.tril(same, -1).any(axis=1)).sum())
        named = len({video.subject for video in videos if not video.unnamed})
        in_all = max(named, count * len(videos) // len(some))
        if count < PEOPLE_TO_MEASURE:
            return Strangers.assumed(self.match), in_all
        return Strangers.measured(cosines[np.triu(~same, 1)], count), in_all
