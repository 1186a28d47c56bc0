"""Deleting all that was made from those who have refused."""

from dataclasses import replace
from pathlib import Path

from uniattack_data.core.records import Subject, Video
from uniattack_data.store.consent import Withdrawn, ask, tell_manifests
from uniattack_data.store.corpus import NOT_FORGED, Corpus
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.ownership import manifests_written_from, relink
from uniattack_data.store.settings import FOR_GOOD, Settings
from uniattack_data.store.splits import paired, with_live_face


class Withdrawal:
    """What goes, and what is left. Making one changes nothing."""

    def __init__(self, store: Dataset, settings: Settings) -> None:
        self.store, self.settings = store, settings
        everyone, videos, samples = store.subjects(), store.videos(), store.stored_samples()
        self.withdrawn = Withdrawn(ask(store, settings, everyone, videos), store, videos)
        self.videos = [video for video in videos if video.video_id in self.withdrawn.video_ids]
        self.videos_left = [video for video in videos if video.video_id not in self.withdrawn.video_ids]
        self.samples = [sample for sample in samples if self.withdrawn.includes(sample)]
        self.samples_left = [sample for sample in samples if not self.withdrawn.includes(sample)]
        removed = {name for one in settings.refusals if one.sheet == FOR_GOOD for name in one.names}
        kept = {name: subject for name, subject in everyone.items() if name not in removed}
        self.subjects_left = subjects_with(self.videos_left, kept, settings.seed)

    def files(self) -> list[Path]:
        """Files that no row names could be anybody's, so they go too."""
        return self.store.unused_files(self.videos_left, self.samples_left)

    def carry_out(self) -> None:
        """Recorded first and marked done last, so that any later command finishes one that was cut short."""
        store = self.store
        tell_manifests(store, self.settings)
        store.save_settings(self.settings.model_copy(update={"withdrawal_pending": True}))
        for manifests in manifests_written_from(store):
            manifests.drop_rows(self.withdrawn.shown_by, sweep=True)
        store.remove_partial_files()
        for path in (*store.summaries, *self.files()):
            path.unlink(missing_ok=True)
        # A reason may quote one of their files.
        samples = [s if s.record else replace(s, reason=NOT_FORGED) for s in self.samples_left]
        after = Corpus(store, self.subjects_left, self.videos_left, self.settings)
        if samples:
            after.save_samples(samples)
        store.save_catalogue(self.subjects_left.values(), self.videos_left)
        store.save_settings(self.settings.model_copy(update={"withdrawal_pending": False}))


def subjects_with(videos: list[Video], subjects: dict[str, Subject], seed: int) -> dict[str, Subject]:
    """The subjects once only these videos are left. Those with none keep their split, should they return."""
    present = {video.subject for video in videos}
    left = {n: s if n in present else Subject(n, s.split, present=False) for n, s in subjects.items()}
    return paired(left, with_live_face(videos), seed)


def current_corpus(store: Dataset) -> Corpus:
    """The corpus of a dataset that is open for writing, with every refusal carried out."""
    relink(store)
    corpus = Corpus(store)
    if not corpus.owes_withdrawal:
        return corpus
    Withdrawal(store, corpus.settings).carry_out()
    return Corpus(store)
