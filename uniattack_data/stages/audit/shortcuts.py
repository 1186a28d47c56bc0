"""Two cues that ought to say nothing of the label: how a file is encoded, and its background."""

from collections.abc import Callable
from dataclasses import asdict
from statistics import median_low

import numpy as np
from pydantic import TypeAdapter
from xxhash import xxh3_64_intdigest

from uniattack_data.core.errors import some_of
from uniattack_data.core.files import key_of
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.progress import with_progress
from uniattack_data.core.records import DIGITAL, LIVE
from uniattack_data.sources.kinds import UNKNOWN_ATTACK
from uniattack_data.stages.audit.background import describe_twins
from uniattack_data.stages.audit.inventory import AuditEntry, Inventory
from uniattack_data.stages.audit.memo import Memo
from uniattack_data.stages.audit.pictures import PictureFile
from uniattack_data.stages.audit.probe import SHORTCUT_ABOVE, probe
from uniattack_data.stages.audit.results import Audit, Finding, Probe

FORMAT, BACKGROUND = "format_shortcut", "background_shortcut"
CUES = {FORMAT: "Dimensions, format and encoder settings alone", BACKGROUND: "The background alone"}
MOST_PEOPLE, MOST_PICTURES, MOST_FRAMES = 400, 3000, 5
SMALLEST_SIDE = 16


def check_shortcuts(inventory: Inventory, pictures: dict[str, PictureFile], memo: Memo, audit: Audit) -> None:
    """Add the two probes to `audit`, and what they find. `pictures` is what `check_pictures` returned."""
    readable = [entry for entry in inventory.distinct() if entry.path in pictures and entry.family]
    sizes = lists_by_key((entry.method, pictures[entry.path].size) for entry in readable)
    audit.median_bytes = {method: median_low(values) for method, values in sizes.items()}
    entries = drawn_from([entry for entry in readable if entry.family != "physical"])
    if {entry.family == "live" for entry in entries} != {True, False}:
        audit.omit("A probe needs both live and digital pictures.", FORMAT, BACKGROUND)
        return
    if not all(entry.subject for entry in entries):
        audit.skip("Pictures that name no person were not grouped, so the interval is too narrow.", FORMAT)
    if any(entry.family == UNKNOWN_ATTACK for entry in entries):
        reason = "Attacks that may be physical were left out: a print or a screen has another background."
        audit.skip(reason, BACKGROUND)

    def run(check: str, rows: list[AuditEntry], measure: Callable[[], Probe | None]) -> None:
        seen = [(e.method, e.subject, e.twin, pictures[e.path], pictures.get(e.mask)) for e in rows]
        key = key_of(check, seen, [_source(inventory, entry) for entry in rows])
        answer = memo.remembered(key, lambda: [asdict(result)] if (result := measure()) else [])
        for result in TypeAdapter(list[Probe]).validate_python(answer):
            _conclude(check, result, audit)

    run(FORMAT, entries, lambda: _format_probe(inventory, entries, pictures))
    named = [
        entry
        for entry in entries
        if entry.subject
        and entry.family in ("live", *DIGITAL)
        and (not entry.mask or entry.mask in pictures)
        and min(pictures[entry.path].width, pictures[entry.path].height) >= SMALLEST_SIDE
    ]
    run(BACKGROUND, named, lambda: _background_probe(inventory, named))
    if BACKGROUND not in audit.probes:
        audit.unmade.append(BACKGROUND)
    probed = audit.probes[BACKGROUND].methods if BACKGROUND in audit.probes else {}
    if left_out := {entry.method for entry in entries if entry.family in DIGITAL} - probed.keys():
        reason = "no background outside the mask (a larger --crop-margin gives some), or no person's name"
        audit.skip(f"Left out for having {reason}: {some_of(left_out)}.", BACKGROUND)
    if maskless := {entry.method for entry in named if not entry.mask} & probed.keys():
        audit.notes.append(
            f"Without masks, the picture's corners stood for the background: {some_of(maskless)}."
        )


def drawn_from(entries: list[AuditEntry]) -> list[AuditEntry]:
    """A bounded draw that no row order changes, with the same frames of every method."""

    def chance(text: str) -> int:
        return xxh3_64_intdigest(text.encode())

    people = {entry.subject for entry in entries}
    drawn = set(sorted(people - {""}, key=chance)[:MOST_PEOPLE]) | (people & {""})
    cells = lists_by_key(((e.subject, e.method), e) for e in entries if e.subject in drawn)
    each = min(max(MOST_PICTURES // max(len(cells), 1), 1), MOST_FRAMES)
    return [
        entry
        for (subject, _), cell in sorted(cells.items())
        for entry in sorted(cell, key=lambda e: chance(e.twin or e.path))[: each if subject else MOST_PEOPLE]
    ]


def _source(inventory: Inventory, entry: AuditEntry) -> tuple[int, int, str]:
    """Cropping gives every picture one size, but the size and codec of its sample still show in it."""
    video = inventory.video_of(entry.sample)
    return (video.width, video.height, inventory.samples[entry.sample].codec) if video else (0, 0, "")


def _format_probe(inventory: Inventory, entries: list[AuditEntry], pictures: dict[str, PictureFile]) -> Probe:
    described = []
    for entry in entries:
        file = pictures[entry.path]
        shape = file.width, file.height, file.width / file.height
        described.append((*shape, file.format, file.settings, file.coarseness, *_source(inventory, entry)))
    ranks = [np.unique(column, return_inverse=True)[1] for column in zip(*described, strict=True)]
    return _probe(entries, np.stack(ranks, axis=1))


def _background_probe(inventory: Inventory, entries: list[AuditEntry]) -> Probe | None:
    assert inventory.root
    frames = lists_by_key((entry.twin or entry.path, entry) for entry in entries)
    described = []
    for twins in with_progress("Probing backgrounds", frames.values()):
        described += describe_twins(inventory.root, twins)
    if len({entry.family == "live" for entry, _ in described}) < 2:
        return None
    return _probe([entry for entry, _ in described], np.stack([features for _, features in described]))


def _probe(entries: list[AuditEntry], features: np.ndarray) -> Probe:
    methods = [LIVE if entry.family == "live" else entry.method for entry in entries]
    return probe(features, methods, [entry.subject or entry.path for entry in entries])


def _conclude(check: str, result: Probe, audit: Audit) -> None:
    audit.probes[check] = result
    if result.conclusion == "shortcut":
        cases = [f"{name}: {auc}" for name, auc in result.methods.items() if auc.low > SHORTCUT_ABOVE]
        summary = f"{CUES[check]} can tell live from digital: {result.overall} over all methods."
        audit.findings.append(Finding(check, summary, len(cases), cases))
