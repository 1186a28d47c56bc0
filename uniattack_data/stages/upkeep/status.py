"""Where a dataset stands."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from uniattack_data import methods as registry
from uniattack_data.core.errors import BuildError
from uniattack_data.core.options import takes
from uniattack_data.core.records import Sample, Split, Video
from uniattack_data.stages.forge.variants import PIPELINE_VERSION
from uniattack_data.stages.upkeep.options import StatusOptions
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.ownership import manifests_written_from
from uniattack_data.store.presence import looked_for
from uniattack_data.store.publication import is_current
from uniattack_data.store.splits import people_by_split


@dataclass(frozen=True)
class Status:
    faces: str
    subjects: dict[Split, int]
    videos: list[Video]
    samples: list[Sample]
    manifests: dict[Path, bool]  # whether each folder is up to date
    older: list[Sample]  # made by an earlier version of their method or of the tracker
    superseded: list[Sample]  # kept and not used, until `prune`
    n_withdrawn: int  # videos of people who have refused, which are hidden and not yet deleted
    has_recogniser: bool


@takes(StatusOptions)
def status(options: StatusOptions) -> Status:
    """Give a dataset's people, videos and samples, and say whether its manifests are up to date."""
    corpus = Corpus(Dataset(options.dataset))
    store = corpus.dataset
    samples, superseded = corpus.sorted_out(store.stored_samples())
    return Status(
        faces=corpus.settings.faces.name,
        subjects=people_by_split(corpus.subjects),
        videos=list(map(looked_for, corpus.videos.values())),
        samples=samples,
        manifests={folder.root: is_current(folder, samples) for folder in manifests_written_from(store)},
        older=_older(samples, corpus),
        superseded=[sample for sample in superseded if not corpus.withdrawn.includes(sample)],
        n_withdrawn=len(corpus.withdrawn.video_ids),
        has_recogniser=corpus.settings.faces.recogniser is not None,
    )


def _older(samples: list[Sample], corpus: Corpus) -> list[Sample]:
    @cache
    def version_of(method: str) -> int:
        try:
            return registry.method_class(method.lower()).version
        except BuildError:  # it was given from Python, or its package is gone
            return 0

    return [
        sample
        for sample in samples
        if sample.status == "ok"
        and (
            sample.track_key != corpus.videos[sample.video_id].track_key
            or sample.versions
            < (PIPELINE_VERSION, 0 if sample.copied else version_of(sample.variant_of or sample.method))
        )
    ]
