"""The rows that an export may hold, each under a number that betrays nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xxhash import xxh3_64_intdigest

from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.records import SPLITS, Split
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.manifests import ManifestRow, Manifests

ALL = "all"


@dataclass(frozen=True)
class Selected:
    name: str
    about: dict[str, Any]  # its entry in index.json
    splits: dict[Split, dict[str, ManifestRow]]  # by file name
    withdrawn: int

    def rows(self) -> list[ManifestRow]:
        return [row for table in self.splits.values() for row in table.values()]


def select(manifests: Manifests, corpus: Corpus, asked: Sequence[str], several: bool) -> list[Selected]:
    """With nothing asked for, take every protocol if `several`, else the first."""
    known = manifests.index()["protocols"]
    written = [name for name, about in known.items() if "missing" not in about]
    names = list(dict.fromkeys(name.lower() for name in asked))
    if not written:
        raise BuildError(f"{manifests.root} holds no finished protocol: run `uad-build protocols` again.")
    if unknown := set(names) - {ALL, *written}:
        raise BuildError(f"{manifests.root} has no protocol {some_of(unknown)}: it has {', '.join(written)}.")
    if ALL in names or not names:
        names = written if names or several else written[:1]
    return [_select(manifests, name, known[name], corpus) for name in names]


def _select(manifests: Manifests, name: str, about: dict[str, Any], corpus: Corpus) -> Selected:
    salt = corpus.settings.dataset_id
    refused = corpus.withdrawn
    splits = {}
    withdrawn = 0
    for split in SPLITS:
        listed = manifests.read(name, split)
        rows = [row for row in listed if not refused.shown_by(row.subject, row.donor_subject, row.sample_id)]
        withdrawn += len(listed) - len(rows)
        if not rows:
            raise BuildError(f"{name} has no rows left in {split}: run `uad-build protocols` again.")
        if absent := next((row.path for row in rows if not row.path.is_file()), None):
            raise BuildError(f"{absent} is missing: run `uad-build protocols` again.")
        # In the tables' own order, a picture's number would tell its label.
        rows.sort(key=lambda row: xxh3_64_intdigest(f"{salt} {row.sample_id} {row.frame}".encode()))
        splits[split] = {f"{number:06}{row.path.suffix}": row for number, row in enumerate(rows, 1)}
    return Selected(name, about, splits, withdrawn)
