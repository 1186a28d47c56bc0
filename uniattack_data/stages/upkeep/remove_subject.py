"""Withdrawing a person for good."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from uniattack_data.core.errors import BuildError
from uniattack_data.core.options import takes
from uniattack_data.core.records import Sample, Video
from uniattack_data.sources.list_names import without_personal_digits
from uniattack_data.stages.upkeep.options import RemoveSubjectOptions
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.ownership import manifest_folders, manifests_written_from, relink
from uniattack_data.store.settings import FOR_GOOD, Refusal
from uniattack_data.store.withdrawal import Withdrawal

OUT_OF_REACH = (
    "the source files, which are never touched",
    "exports, reports and audit results written elsewhere, and copies of the dataset or manifests",
    "detectors trained on these manifests, with their checkpoints, logs and score files",
)


@dataclass(frozen=True)
class Removal:
    subject: str
    videos: list[Video]  # their own, and imported fakes that they were the donor of
    samples: list[Sample]  # made from them
    n_files: int  # tracks and sample files
    summaries: list[Path]  # the contact sheet and report
    manifests: list[Path]
    forge_again: list[Sample]  # other people's, which become failed rows until the next forge
    out_of_reach: list[str]


@takes(RemoveSubjectOptions)
def remove_subject(
    options: RemoveSubjectOptions, *, confirm: Callable[[Removal], bool] = lambda removal: True
) -> Removal:
    """List all that was made from a person and, if `confirm` agrees, delete it and keep them out."""
    store = Dataset(options.dataset)
    store.settings()
    with store.locked():
        settings = store.settings()
        refused = (name for refusal in settings.refusals for name in refusal.names)
        donors = (video.donor_subject for video in store.videos())
        subject = _named(options.subject, {*store.subjects(), *refused, *donors} - {""})
        earlier = [refusal for refusal in settings.refusals if subject in refusal.names]
        if all(refusal.sheet != FOR_GOOD for refusal in earlier):
            names = sorted({subject, *(name for refusal in earlier for name in refusal.names)})
            files = {sha256: stamp for refusal in earlier for sha256, stamp in refusal.files.items()}
            settings.refusals.append(Refusal(names=names, sheet=FOR_GOOD, files=files))
        withdrawal = Withdrawal(store, settings)
        removal = _removal(subject, withdrawal)
        if confirm(removal):
            with store.writing():
                withdrawal.carry_out()
                relink(store)
    return removal


def _named(typed: str, names: set[str]) -> str:
    for name in (typed, without_personal_digits(typed)):
        if name in names:
            return name
    close = difflib.get_close_matches(typed, names, n=1)
    hint = f"did you mean '{close[0]}'?" if close else "see its subjects.csv."
    raise BuildError(f"The dataset has no subject '{typed}': {hint}")


def _removal(subject: str, withdrawal: Withdrawal) -> Removal:
    store = withdrawal.store
    lost = [sample for sample in withdrawal.samples if sample.status == "ok"]
    others = {video.video_id for video in withdrawal.videos_left}
    absent = (folder.root for folder in manifest_folders(store) if not folder.exists)
    moved = (f"the manifests that were in {root}, if they were moved" for root in absent)
    return Removal(
        subject=subject,
        videos=withdrawal.videos,
        samples=lost,
        n_files=len(withdrawal.files()),
        summaries=[path for path in store.summaries if path.exists()],
        manifests=[folder.root for folder in manifests_written_from(store)],
        forge_again=[sample for sample in lost if sample.video_id in others],
        out_of_reach=[*OUT_OF_REACH, *moved],
    )
