"""Making sure that the videos under one name show one person."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import Array, Video
from uniattack_data.faces.strangers import linked
from uniattack_data.stages.ingest.evidence import Evidence, Sighted
from uniattack_data.stages.ingest.gallery import Gallery

REMEDY = "Give two people two names, or give --trust if they are one."
Group = list[Video]  # live videos of one name that match each other


class OnePerson:
    """Finds each person's face from their live videos, and sets every video of theirs against it."""

    def __init__(
        self, gallery: Gallery, evidence: Evidence, established: Collection[str], sources: Sequence[Path]
    ) -> None:
        """`established` are the ids of the videos that were in use under their names, and count for most."""
        self._gallery, self._evidence = gallery, evidence
        self._established, self._sources = established, sources

    def checked(self, videos: list[Video]) -> Iterable[Video]:
        """The videos that passed, that now follow another face, or that are in doubt."""
        gallery = self._gallery
        live = lists_by_key((v.subject, v) for v in videos if v.family == "live" and v in gallery)
        groups = {name: self._groups(own) for name, own in live.items()}
        clear = (own[0] for own in groups.values() if len(self._best(own)) == 1)
        everyone = gallery.templates(video for group in clear for video in group)
        surveys = self._evidence.surveys([v for name in live if len(groups[name]) > 1 for v in live[name]])
        faces = {name: self._settled(own, surveys, everyone) for name, own in groups.items()}
        own = [v for v in videos if v in gallery and faces.get(v.subject) is not None]
        changed = self._refollowed(
            [v for v in own if self._cosine(v, gallery[v], faces) < gallery.unlike], faces
        )
        yield from (video for video in changed.values() if video.family != "live")
        for listed in live.values():
            yield from self._judged([changed.get(v.video_id, v) for v in listed], faces, everyone)

    def _groups(self, videos: list[Video]) -> list[Group]:
        if len(videos) == 1:
            return [videos]
        places = linked(self._gallery.of(videos), self._gallery.unlike)
        return sorted(([videos[place] for place in own] for own in places), key=self._rank, reverse=True)

    def _rank(self, group: Group) -> tuple[bool, int]:
        return any(video.video_id in self._established for video in group), len(group)

    def _best(self, groups: list[Group]) -> list[Group]:
        return [group for group in groups if self._rank(group) == self._rank(groups[0])]

    def _settled(
        self, groups: list[Group], surveys: dict[str, list[Sighted]], everyone: dict[str, Array]
    ) -> Array | None:
        """The faces of the person, if anything tells which of the groups that is."""
        best = self._best(groups)
        if len(groups) > 1 and (shared := self._shared_face(groups, surveys, everyone)) is not None:
            return shared
        if len(best) > 1:
            best = [group for group in best if not self._somebody_else(group[0], everyone)]
        if len(best) == len({group[0].source for group in best}) > 0:
            order = {source: place for place, source in enumerate(self._sources)}
            return self._gallery.of(min(best, key=lambda group: order.get(group[0].source, -1)))
        return None

    def _shared_face(
        self, groups: list[Group], surveys: dict[str, list[Sighted]], everyone: dict[str, Array]
    ) -> Array | None:
        """Somebody who is in every video of the best group and in more, followed or not."""
        gallery, videos = self._gallery, [video for group in groups for video in group]
        seen = [np.stack([gallery[video], *_others(surveys.get(video.track_key, []))]) for video in videos]
        if (faces := np.concatenate(seen)).shape[0] == len(videos):
            return None
        if others := [face for name, face in everyone.items() if name != videos[0].subject]:
            known = (faces @ np.stack(others).T).max(axis=1) >= gallery.sure
            faces = faces[~known]
        if len(faces) == 0:
            return None
        found = np.array([(faces @ own.T).max(axis=1) >= gallery.match for own in seen])
        support = found.sum(axis=0)
        if len(self._best(groups)) == 1:
            support *= found[: len(groups[0])].all(axis=0)
        if support.max() <= len(groups[0]):
            return None
        face = faces[support.argmax()]
        theirs = (own for own in map(gallery.of, groups) if (own @ face).max() >= gallery.match)
        return np.concatenate([face[None], *theirs])

    def _refollowed(self, videos: list[Video], faces: dict[str, Array | None]) -> dict[str, Video]:
        """Those of the videos in which another face is the named person's, now following that face."""
        surveys, choices = self._evidence.surveys(videos), []
        for video in videos:
            others = [person for person in surveys.get(video.track_key, [])[1:] if person.embedding]
            cosines = [self._cosine(video, np.array(person.embedding), faces) for person in others]
            if max(cosines, default=-1) >= self._gallery.match:
                choices.append((video, others[int(np.argmax(cosines))]))
        found = self._evidence.following(choices).values()
        self._gallery.add(found)
        return {video.video_id: video for video in found if video in self._gallery}

    def _judged(
        self, videos: list[Video], faces: dict[str, Array | None], everyone: dict[str, Array]
    ) -> Iterable[Video]:
        gallery, name = self._gallery, videos[0].subject
        theirs = {v.video_id: v for v in videos if self._cosine(v, gallery[v], faces) >= gallery.unlike}
        for video in videos:
            if video.video_id in theirs:
                yield replace(video, checks=(*video.checks, "identity")) if len(theirs) > 1 else video
                continue
            other = next(iter(theirs.values()), None) or min(
                videos, key=lambda other: float(gallery[other] @ gallery[video])
            )
            where = "" if other.source == video.source else f" of {other.source.name}"
            shown = self._somebody_else(video, everyone)
            doubt = (
                f"It shows {shown}, and not {name}."
                if shown
                else f"It shows another person than {other.name}{where}, which is also {name}'s."
            )
            yield replace(video, doubt=f"{doubt} {REMEDY}", shows=shown)

    def _somebody_else(self, video: Video, everyone: dict[str, Array]) -> str:
        (found,) = self._gallery.lookalikes([video], everyone, 2)
        sure = (name for cosine, name in found if cosine >= self._gallery.sure and name != video.subject)
        return next(sure, "")

    @staticmethod
    def _cosine(video: Video, face: Array, faces: dict[str, Array | None]) -> float:
        """To the nearest live video of the people whom this video names."""
        named = (faces.get(name) for name in (video.subject, video.donor_subject))
        return max((float((own @ face).max()) for own in named if own is not None), default=-1)


def namesakes(videos: Iterable[Video]) -> set[tuple[Path, str]]:
    """The sources and names of people who have the name of somebody else in another source."""
    live = [video for video in videos if video.family == "live" and video.track_key and not video.unnamed]
    passed = {(video.source, video.subject) for video in live if not video.doubt}
    names = {name for _, name in passed}
    others = {(v.source, v.subject) for v in live if REMEDY in v.doubt and not v.shows and v.subject in names}
    return others - passed


def _others(people: list[Sighted]) -> list[Array]:
    return [np.array(person.embedding, np.float32) for person in people[1:] if person.embedding]
