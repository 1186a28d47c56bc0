"""The ingested people and videos, and the samples that they are owed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from uniattack_data.dataset import Dataset
from uniattack_data.files import key_of, resolved, slug
from uniattack_data.manifests import Manifests
from uniattack_data.records import CAPTURED_ATTACKS, COPIED, LIVE, Family, Sample, Video

DONOR_VIDEOS = 8


class Corpus:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.settings = dataset.settings()
        excluded = set(self.settings.excluded)
        self.subjects = {
            name: s for name, s in dataset.subjects().items() if s.present and name not in excluded
        }
        self.videos = {v.video_id: v for v in dataset.videos() if v.subject in self.subjects}
        self.live: dict[str, list[Video]] = defaultdict(list)
        for video in self.videos.values():
            if video.family == "live" and video.status == "ok":
                self.live[video.subject].append(video)

    def donor_videos(self, video: Video) -> list[Video]:
        return self.live.get(self.subjects[video.subject].donor_subject, [])[:DONOR_VIDEOS]

    def inputs_key(self, video: Video, with_donor: bool) -> str:
        donor = [(v.subject, v.track_key) for v in self.donor_videos(video)] if with_donor else None
        return key_of(video.track_key, donor, self.settings.seed, self.settings.key_frames)

    def hole(self, video: Video, method: str, family: Family) -> Sample:
        """The row of a sample that does not exist."""
        return Sample(
            sample_id=f"{video.video_id}_{method.replace(':', '-')}",
            path=None,
            video_id=video.video_id,
            subject=video.subject,
            donor_subject="",
            split=self.subjects[video.subject].split,
            family=family,
            method=method,
            status="failed",
            reason=video.reason or "Not forged yet: run `uad-build forge` with this method.",
            simulated=family == "physical" and method not in CAPTURED_ATTACKS,
        )

    def complete(self, samples: Iterable[Sample], methods: dict[str, Family] | None = None) -> list[Sample]:
        """Keep the samples whose inputs still stand, and give every missing one a failed row."""
        rows, methods = {}, dict(methods or {})
        for sample in samples:
            methods.setdefault(sample.method, sample.family)
            video = self.videos.get(sample.video_id)
            if (
                video
                and video.status == "ok"
                and sample.inputs_key == self.inputs_key(video, bool(sample.donor_subject))
            ):
                rows[sample.sample_id] = replace(sample, split=video.split)
        if not methods:
            return []
        forged = {name: family for name, family in methods.items() if name not in COPIED}
        holes = [self.hole(video, video.method, video.family) for video in self.videos.values()]
        live = [video for video in self.videos.values() if video.family == "live"]
        holes += [self.hole(video, *method) for video in live for method in forged.items()]
        for subject in self.subjects.keys() - {video.subject for video in live}:
            name = f"{slug(subject)}_{key_of(subject)[:8]}"
            absent = Video(
                name, self.dataset.root, subject, "live", LIVE, "video", "", reason="No live video."
            )
            holes += [
                replace(self.hole(absent, *m), video_id="") for m in [(LIVE, absent.family), *forged.items()]
            ]
        return list(({hole.sample_id: hole for hole in holes} | rows).values())

    def purge(self) -> int:
        """Delete all that was made from people or videos that have gone or changed. Count the samples."""
        before = self.dataset.samples()
        samples = self.complete(before)
        if before:
            self.dataset.save_samples(samples)
        # Files are judged by their names, which also catches those that an interrupted run never listed.
        standing = {
            (video.video_id, self.inputs_key(video, with_donor)[:8])
            for video in self.videos.values()
            if video.status == "ok"
            for with_donor in (False, True)
        }
        for path in self.dataset.sample_files():
            if tuple(path.name.split(".")[:2]) not in standing:
                path.unlink()
        tracks = {video.track_key for video in self.videos.values()}
        for path in self.dataset.track_path("").parent.glob("*"):
            if path.stem not in tracks:
                path.unlink()
        kept = {sample.sample_id for sample in samples if sample.status == "ok"}
        for folder in self.settings.manifests:
            Manifests(resolved(folder, self.dataset.root)).withdraw_all_but(
                kept, self.subjects, self.settings.dataset_id
            )
        gone = {sample.sample_id for sample in before if sample.status == "ok"} - kept
        if gone:
            self.dataset.contact_sheet.unlink(missing_ok=True)
        return len(gone)


def samples_key(samples: list[Sample]) -> str:
    return key_of(sorted((s.sample_id, s.key, s.split) for s in samples if s.status == "ok"))


def dataset_of(manifests: Manifests) -> Dataset | None:
    """The dataset that the manifests were written from, if it is still where it was."""
    index = manifests.index()
    store = Dataset(resolved(index.get("dataset", "../dataset"), manifests.root))
    return store if store.exists and store.settings().dataset_id == index.get("dataset_id") else None


def is_stale(manifests: Manifests | Path | str) -> bool | None:
    """Whether samples have changed since the manifests were written. None if the dataset is not at hand."""
    manifests = manifests if isinstance(manifests, Manifests) else Manifests(Path(manifests))
    if (store := dataset_of(manifests)) is None:
        return None
    return manifests.index().get("samples_key") != samples_key(Corpus(store).complete(store.samples()))
