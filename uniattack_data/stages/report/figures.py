"""The report's tables about the dataset and its protocols."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import COPIED, LIVE, Sample, Split
from uniattack_data.stages.report.contact_sheet import column_order, origin_label
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.publication import discreet

MOST_ROWS = 200
MOST_GROUPS = 20  # a column with more values, such as a date, is left out
MEANS = ("psnr", "ssim", "cosine_donor", "cosine_owner")


@dataclass(frozen=True)
class MethodFigures:
    name: str
    family: str
    remark: str
    owed: bool  # whether every subject should have it
    people: Counter[Split]  # those who have it
    ok: int
    failed: int
    verified: float | None  # of the frames with a face; None if unchecked
    measures: dict[str, float | None]


@dataclass(frozen=True)
class GroupFigures:
    attribute: str
    value: str
    people: int
    failed: dict[str, tuple[int, int]]  # by method: the samples that failed, and those that were tried


@dataclass(frozen=True)
class Failure:
    subject: str
    what: str
    reason: str


def method_figures(corpus: Corpus, samples: list[Sample]) -> list[MethodFigures]:
    by_method = lists_by_key(((s.method, s.imported), s) for s in sorted(samples, key=column_order))
    return [_figures(corpus, own) for own in by_method.values()]


def _figures(corpus: Corpus, samples: list[Sample]) -> MethodFigures:
    ok = [sample for sample in samples if sample.status == "ok"]
    first = (ok or samples)[0]
    faces = sum(s.n_faces for s in samples if s.checked)
    doubts = sorted({f"{check} not checked" for sample in ok for check in sample.not_checked})
    values = {name: [v for s in ok if (v := getattr(s, name)) is not None] for name in (*MEANS, "linf")}
    return MethodFigures(
        name=first.method,
        family=first.family,
        remark=", ".join(
            filter(None, [origin_label(first), "unchecked" * any(not s.checked for s in ok), *doubts])
        ),
        owed=first.method == LIVE or not (first.imported or first.method in COPIED),
        people=Counter(corpus.subjects[name].split for name in {s.subject for s in ok}),
        ok=len(ok),
        failed=len(samples) - len(ok),
        verified=sum(s.n_verified for s in samples if s.checked) / faces if faces else None,
        measures={name: fmean(values[name]) if values[name] else None for name in MEANS}
        | {"linf": max(values["linf"], default=None)},
    )


def failures_by_attribute(corpus: Corpus, samples: list[Sample]) -> list[GroupFigures]:
    """How often each method failed for each group of people. A value that one person has is no group."""
    people = Counter(pair for s in corpus.subjects.values() for pair in s.attributes.items())
    values = Counter(name for name, _ in people)
    tried: dict[tuple[str, str], dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        if sample.key and sample.subject in corpus.subjects:  # one that was never forged has not failed
            for name, value in corpus.subjects[sample.subject].attributes.items():
                if values[name] <= MOST_GROUPS and people[name, value] > 1:
                    tried[name, value][sample.method].append(sample.status == "failed")
    return [
        GroupFigures(*group, people[group], {method: (sum(own), len(own)) for method, own in methods.items()})
        for group, methods in sorted(tried.items())
    ]


def lacking(samples: list[Sample]) -> dict[str, list[str]]:
    """For each person with a hole, the methods of which they have only failed samples."""
    having = {(s.subject, s.method) for s in samples if s.status == "ok"}
    return lists_by_key(sorted({(s.subject, s.method) for s in samples} - having))


def list_failures(corpus: Corpus, samples: list[Sample], gone: set[str]) -> list[Failure]:
    """Failed videos, then the samples that failed for a reason of their own."""
    unusable = {name: video for name, video in corpus.videos.items() if video.status == "failed"}
    failed = [Failure(video.subject, video.name, video.reason) for video in unusable.values()]
    failed += [
        Failure(s.subject, f"{s.method} of {video.name}" if video else s.method, s.reason)
        for s in samples
        if s.status == "failed" and s.video_id not in unusable
        for video in [corpus.videos.get(s.video_id)]
    ]
    return [Failure(f.subject, f.what, discreet(f.reason, gone)) for f in failed]


def commonest_reasons(failed: list[Failure]) -> list[tuple[str, int]]:
    return Counter(re.sub(r"\b\d+ of \d+\b", "N of M", f.reason) for f in failed).most_common(10)
