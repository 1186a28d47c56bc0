"""Filling one protocol's splits, and keeping its people apart."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.records import LIVE, Split
from uniattack_data.stages.protocols.cropping import Drawn, union
from uniattack_data.stages.protocols.definition import Protocol
from uniattack_data.stages.protocols.pool import Pool


@dataclass
class Filled:
    splits: dict[Split, Drawn]
    missing: str = ""
    notes: list[str] = field(default_factory=list)


def fill(name: str, protocol: Protocol, pool: Pool) -> Filled:
    draws = {split: [pool.draw(draw, split) for draw in listed] for split, listed in protocol.draws.items()}
    filled = Filled({split: union(drawn) for split, drawn in draws.items()})
    if "shared_subjects" not in protocol.expected:
        _keep_apart(name, filled, pool)
    elif "duplicate_pictures" not in protocol.expected:
        _homes(name, filled, "sample {}".format, "add duplicate_pictures to `expected`")
    lacking: dict[str, list[Split]] = defaultdict(list)
    for split, table in filled.splits.items():
        methods = {pool.samples[sample_id].method for sample_id in table}
        absent = {LIVE, *(pool.for_everyone if protocol.every_method else ())} - methods
        if not protocol.every_method or not absent - {LIVE}:
            pairs = zip(protocol.draws[split], draws[split], strict=True)
            absent |= {" or ".join(draw.methods) for draw, drawn in pairs if table.keys().isdisjoint(drawn)}
        if not (methods | absent) - {LIVE}:
            absent.add("attack")
        for what in sorted(absent):
            lacking[what].append(split)
        if protocol.every_method and (others := pool.attacks.keys() - methods):
            filled.notes.append(f"{name} has no {some_of(others)} in {split}.")
    filled.missing = "; ".join(f"no verified {what} frames in {', '.join(s)}" for what, s in lacking.items())
    return filled


def summary(protocol: Protocol, filled: Filled, pool: Pool) -> dict[str, Any]:
    """The protocol's entry in index.json."""
    if filled.missing:
        return {"missing": filled.missing}
    entry: dict[str, Any] = {"description": protocol.description, "expected": protocol.expected}
    entry |= {"rows": {}, "methods": {}, "people": {}}
    for split, table in filled.splits.items():
        samples = [pool.samples[sample_id] for sample_id, frames in table.items() for _ in frames]
        entry["rows"][split] = dict(Counter(sample.family for sample in samples))
        entry["methods"][split] = dict(Counter(sample.method for sample in samples))
        people = sorted({(sample.method, sample.subject) for sample in samples})
        entry["people"][split] = dict(Counter(method for method, _ in people))
    return entry


def _keep_apart(name: str, filled: Filled, pool: Pool) -> None:
    """Refuse a subject in two splits, and drop the fakes whose donor belongs to another."""
    homes = _homes(name, filled, lambda one: pool.samples[one].subject, "give it `expected: shared_subjects`")
    crossing: Counter[str] = Counter()
    for split, table in filled.splits.items():
        for sample in [pool.samples[sample_id] for sample_id in table]:
            if sample.donor_subject and homes.setdefault(sample.donor_subject, split) != split:
                del table[sample.sample_id]
                crossing[sample.method] += 1
    if crossing:
        filled.notes.append(
            f"{name} leaves out fakes whose donor is in another split: "
            f"{crossing.total():,} of {some_of(crossing)}."
        )


def _homes(name: str, filled: Filled, member_of: Callable[[str], str], remedy: str) -> dict[str, Split]:
    """The one split of each member, which `member_of` gives for a sample's id. Two splits are refused."""
    homes: dict[str, Split] = {}
    for split, table in filled.splits.items():
        for member in map(member_of, table):
            if (home := homes.setdefault(member, split)) != split:
                raise BuildError(
                    f"Protocol {name} puts {member} in both {home} and {split}: if that is meant, {remedy}."
                )
    return homes
