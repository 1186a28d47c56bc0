"""The people and videos that may be used, and which stored sample stands for each."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from uniattack_data.core.files import key_of, slug
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import (
    LIVE,
    LOSSLESS,
    Encoding,
    Family,
    Sample,
    Subject,
    Video,
)
from uniattack_data.core.taxonomy import category_of
from uniattack_data.sources.layouts import is_never_live, printable_reason
from uniattack_data.store.consent import Consent, Withdrawn, consent_of
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.settings import Settings

NOT_FORGED = "Not forged yet: run `uad-build forge` with this method."


@dataclass(frozen=True)
class OwedAttack:
    """What every live video is owed once it has been asked for."""

    name: str
    family: Family
    variant_of: str = ""
    category: str = ""  # where core.taxonomy does not know the method's name


class Corpus:
    def __init__(
        self,
        dataset: Dataset,
        subjects: Mapping[str, Subject] | None = None,
        videos: list[Video] | None = None,
        settings: Settings | None = None,
    ) -> None:
        """Each part is the dataset's own, unless given. With `settings`, no sheet is asked again."""
        self.dataset = dataset
        self.settings = settings or dataset.settings()
        subjects = dataset.subjects() if subjects is None else subjects
        videos = dataset.videos() if videos is None else videos
        self.consent = (
            Consent(settings.refusals) if settings else consent_of(dataset, self.settings, subjects, videos)
        )
        self.withdrawn = Withdrawn(self.consent, dataset, videos)
        self.subjects = {n: s for n, s in subjects.items() if s.present and not self.consent.refuses(n)}
        self.videos = {
            video.video_id: video
            for video in videos
            if video.subject in self.subjects and video.video_id not in self.withdrawn.video_ids
        }
        live = (video for video in self.videos.values() if video.family == "live" and video.status == "ok")
        self.live = lists_by_key((video.subject, video) for video in live)

    @property
    def owes_withdrawal(self) -> bool:
        return self.settings.withdrawal_pending or bool(self.withdrawn.video_ids)

    def samples(self) -> list[Sample]:
        """One row for each sample that is owed: the best one stored, or a failed row that says why not."""
        return self.sorted_out(self.dataset.stored_samples())[0]

    def save_samples(self, stored: list[Sample]) -> list[Sample]:
        listed, superseded = self.sorted_out(stored)
        self.dataset.save_samples(listed, superseded)
        return listed

    def sorted_out(self, stored: list[Sample]) -> tuple[list[Sample], list[Sample]]:
        """The rows to list, and the finished samples that are kept and not used. Of equals, the last wins."""
        rows: dict[str, Sample] = {}
        for sample in filter(None, map(self.as_it_stands, stored)):
            rival = rows.get(sample.sample_id)
            if rival is None or self.merit(sample) >= self.merit(rival):
                rows[sample.sample_id] = sample
        used = {sample.record for sample in rows.values()}
        for hole in self._owed(stored, rows):
            rows[hole.sample_id] = hole
        return list(rows.values()), [s for s in stored if s.record and s.record not in used]

    def as_it_stands(self, sample: Sample) -> Sample | None:
        """The sample under today's names, or None if its label or its donor no longer holds."""
        video = self.videos.get(sample.video_id)
        if video is None or video.status == "failed" or sample.source_hash != video.sha256:
            return None
        if sample.copied:
            same_kind = (video.method, video.family) == (sample.method, sample.family)
            donor = video.donor_subject if same_kind else None
        else:
            donor = self._donor(sample, video) if video.family == "live" else None
        if donor is None:
            return None
        encoding = self.encoding_of(video, sample.encoding)
        now: dict[str, Any] = {
            "sample_id": self._sample_id(video, sample.method, encoding, sample.extra_donor),
            "subject": video.subject,
            "donor_subject": donor,
            "split": video.split,
            "codec": encoding.codec,
            "crf": encoding.crf,
            "reason": sample.reason and printable_reason(sample.reason, video),
            "not_checked": ("identity",) if sample.lacks_identity_check else video.not_checked,
        }
        if sample.imported:
            now |= {"n_verified": 0 if video.not_checked else sample.n_faces, "success_rate": None}
        return sample if now.items() <= vars(sample).items() else replace(sample, **now)

    def hole(self, video: Video, attack: OwedAttack, encoding: Encoding, extra_donor: str = "") -> Sample:
        """The row of a sample that does not exist."""
        encoding = self.encoding_of(video, encoding)
        return Sample(
            sample_id=self._sample_id(video, attack.name, encoding, extra_donor),
            path=None,
            video_id=video.video_id,
            subject=video.subject,
            donor_subject=video.donor_subject,
            split=self.subjects[video.subject].split,
            family=attack.family,
            method=attack.name,
            status="failed",
            reason=video.reason or NOT_FORGED,
            simulated=attack.family == "physical" and video.family == "live",
            codec=encoding.codec,
            crf=encoding.crf,
            imported=video.imported,
            variant_of=attack.variant_of,
            category=attack.category or category_of(attack.variant_of or attack.name),
            extra_donor=extra_donor,
        )

    @staticmethod
    def encoding_of(video: Video, asked: Encoding) -> Encoding:
        """A still is a PNG whatever was asked, so one sample of it serves every encoding."""
        return LOSSLESS if video.kind == "still" else asked

    def is_still(self, sample: Sample) -> bool:
        return sample.video_id in self.videos and self.videos[sample.video_id].kind == "still"

    def _sample_id(self, video: Video, method: str, encoding: Encoding, extra_donor: str = "") -> str:
        parts = [video.video_id, method.replace(":", "-")]
        if video.kind != "still" and self.settings.first_encoding not in (None, encoding):
            parts.append(encoding.name)
        return "_".join([*parts, f"d{extra_donor}"] if extra_donor else parts)

    def _donor(self, sample: Sample, video: Video) -> str | None:
        """Who gave the face, if that is still one other person of the same split."""
        if not sample.donor_videos:
            return ""
        given = [self.videos.get(video_id) for video_id in sample.donor_videos]
        donors = {
            v.subject if v and (v.family, v.status, v.split) == ("live", "ok", video.split) else None
            for v in given
        }
        return donors.pop() if len(donors) == 1 and video.subject not in donors else None

    def merit(self, sample: Sample) -> tuple[Any, ...]:
        """Orders the samples that could stand for one row."""
        return (
            sample.record is not None,
            sample.checked,
            sample.cosine_owner is not None,
            sample.status == "ok",
            sample.donor_subject == self.subjects[sample.subject].donor_subject,
            sample.track_key == self.videos[sample.video_id].track_key,
            sample.frames is None,
            sample.frames or 0,
            sample.versions,
        )

    def _owed(self, stored: list[Sample], rows: Mapping[str, Sample]) -> Iterator[Sample]:
        """Holes for the copies and attacks that have no row, in each encoding that they were forged in."""
        if not stored:
            return
        encodings: dict[OwedAttack | None, set[Encoding]] = {None: set()}
        for sample in stored:
            kind = OwedAttack(sample.method, sample.family, sample.variant_of, sample.category)
            found = encodings.setdefault(None if sample.copied else kind, set())
            if sample.video_id in self.videos and not self.is_still(sample):
                found.add(sample.encoding)
        owed = [
            (attack, encoding)
            for attack, found in encodings.items()
            for encoding in sorted(found, key=Encoding.loss) or [self.settings.first_encoding or LOSSLESS]
        ]
        for video in (*self.videos.values(), *self._absent_videos()):
            for attack, encoding in owed:
                if attack is None or video.family == "live":
                    own = attack or OwedAttack(video.method, video.family)
                    if self._sample_id(video, own.name, encoding) not in rows:
                        hole = self.hole(video, own, encoding)
                        yield hole if video.video_id in self.videos else replace(hole, video_id="")

    def _absent_videos(self) -> Iterator[Video]:
        """Somebody with no live video is owed every attack all the same."""
        videos = self.videos.values()
        owed_nothing = {v.subject for v in videos if v.family == "live" or v.unnamed or is_never_live(v)}
        for subject in sorted(self.subjects.keys() - owed_nothing):
            name = f"{slug(subject)}_{key_of(subject)[:8]}"
            yield Video(name, self.dataset.root, subject, "live", LIVE, "video", "", reason="No live video.")


def samples_keys(samples: Iterable[Sample]) -> dict[str, str]:
    """The entries of an index of manifests that say which samples they were written from, and whose."""
    usable = sorted((s for s in samples if s.status == "ok"), key=lambda sample: sample.sample_id)
    return {
        "samples_key": key_of([(s.sample_id, s.key, s.split) for s in usable]),
        "people_key": key_of([(s.subject, s.donor_subject) for s in usable]),
    }
