"""Reading manifests together with their dataset, which knows who may still be shown."""

import re
from collections.abc import Iterable
from pathlib import Path

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import Sample
from uniattack_data.store.corpus import Corpus, samples_keys
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.manifests import Manifests
from uniattack_data.store.ownership import dataset_of


def corpus_of(manifests: Manifests, dataset: Path | str | None) -> Corpus | None:
    """The dataset that was named, else the one that the manifests point to, if it is still there."""
    store = Dataset(dataset) if dataset else dataset_of(manifests)
    if store is None:
        return None
    corpus = Corpus(store)
    if manifests.index().get("dataset_id") not in (corpus.settings.dataset_id, *corpus.settings.copy_of):
        raise BuildError(f"{manifests.root} was written from another dataset than {store.root}.")
    return corpus


def is_current(manifests: Manifests, samples: Iterable[Sample]) -> bool:
    """Whether the manifests were written from these samples. An index need not have a `people_key`."""
    index, keys = manifests.index(), samples_keys(samples)
    return "samples_key" in index and all(index.get(name, key) == key for name, key in keys.items())


def is_stale(manifests: Manifests) -> bool | None:
    """Whether samples have changed since the manifests were written. None if the dataset is not at hand."""
    store = dataset_of(manifests)
    return None if store is None else not is_current(manifests, Corpus(store).samples())


def people_gone(corpus: Corpus) -> set[str]:
    """Those who refused consent, were removed, or were pruned."""
    refused = (name for refusal in corpus.consent.refusals for name in refusal.names)
    return {*refused, *corpus.dataset.subjects()} - corpus.subjects.keys()


def discreet(reason: str, gone: set[str]) -> str:
    """A reason may quote a file of somebody who has since withdrawn."""
    named = any(name in reason and re.search(rf"(?<!\w){re.escape(name)}[/_]", reason) for name in gone)
    return "The reason concerns somebody who has withdrawn." if named else reason
