"""Rows in the one form that every check reads, whoever wrote them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from uniattack_data.core.records import Sample, Video
from uniattack_data.store.corpus import Corpus


class AuditEntry(NamedTuple):
    """One row of a table or list."""

    path: str  # from the inventory's root
    label: str
    family: str  # these four are empty where nothing says them
    method: str
    subject: str
    donor: str
    sample: str = ""  # the frames of one clip share this
    twin: str = ""  # a live frame and its forgeries share this
    mask: str = ""
    owed: bool = False  # whether every subject should have this method
    label_only: bool = False  # whether nothing but the label says the family


Tables = dict[str, list[AuditEntry]]  # by split


@dataclass
class Inventory:
    """All that is audited: each protocol's rows by split, and where their files are."""

    protocols: dict[str, Tables]
    root: Path | None  # None where the pictures are not at hand
    # The checks that each protocol means to fail.
    expected: dict[str, list[str]] = field(default_factory=dict)
    # The rest is known only of our own manifests.
    crop_size: int | None = None
    crop_margin: float | None = None
    controls: list[AuditEntry] = field(default_factory=list)
    corpus: Corpus | None = None
    samples: dict[str, Sample] = field(default_factory=dict)

    def entries(self) -> Iterator[AuditEntry]:
        return (entry for tables in self.protocols.values() for table in tables.values() for entry in table)

    def video_of(self, sample_id: str) -> Video | None:
        sample = self.samples.get(sample_id)
        return self.corpus.videos.get(sample.video_id) if self.corpus and sample else None

    def distinct(self) -> list[AuditEntry]:
        """One entry for each path, however many protocols list it."""
        return list({entry.path: entry for entry in self.entries()}.values())
