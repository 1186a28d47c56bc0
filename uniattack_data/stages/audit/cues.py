"""Whether sharpness, noise or motion alone gives a forged or simulated method away.

These never fail an audit: real attacks differ in them too, and training's camera model varies the first two.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain, islice

import numpy as np
from pydantic import TypeAdapter

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import key_of
from uniattack_data.core.progress import progress
from uniattack_data.core.records import DIGITAL, LIVE
from uniattack_data.faces.crops import detector_crop
from uniattack_data.media.decode import read_frames
from uniattack_data.media.images import read_image
from uniattack_data.stages.audit import cue_measures
from uniattack_data.stages.audit.cue_measures import MOTION, NOISE, SHARPNESS, Measure
from uniattack_data.stages.audit.inventory import AuditEntry, Inventory
from uniattack_data.stages.audit.memo import Memo
from uniattack_data.stages.audit.pictures import PictureFile
from uniattack_data.stages.audit.probe import ERROR_RATE, SHORTCUT_ABOVE, auc_interval, conclusion_of
from uniattack_data.stages.audit.results import Audit, Cue, Finding, Interval
from uniattack_data.stages.audit.shortcuts import MOST_FRAMES, SMALLEST_SIDE, drawn_from
from uniattack_data.stages.protocols.cropping import key_frames_of

NAMES = {SHARPNESS: "Sharpness", NOISE: "Noise", MOTION: "Motion"}
EVENED_OUT = "Training's camera model varies it in both classes; other training code should too."
ADVICE = {SHARPNESS: EVENED_OUT, NOISE: EVENED_OUT, MOTION: "It matters only to a detector that sees video."}
USUAL_MARGIN = 0.1  # of pictures that we did not cut
NEIGHBOURS_SIDE = 112

Values = list[tuple[AuditEntry, float]]


def check_cues(inventory: Inventory, pictures: dict[str, PictureFile], memo: Memo, audit: Audit) -> None:
    """Add each cue that these rows have to `audit.cues` and to its checks, and what it gives away."""
    usable = [
        entry
        for entry in inventory.distinct()
        if (entry.family in ("live", *DIGITAL) or entry.owed)
        and entry.subject
        and (picture := pictures.get(entry.path))
        and min(picture.width, picture.height) >= SMALLEST_SIDE
    ]
    entries = drawn_from(usable)
    if len({entry.family == "live" for entry in entries}) < 2:
        return
    samples = {entry.sample for entry in entries} - {""}
    clips: dict[str, list[AuditEntry]] = defaultdict(list)
    for entry in sorted(usable):
        if entry.sample in samples and len(clips[entry.sample]) < MOST_FRAMES:
            clips[entry.sample].append(entry)
    seen = [(e.method, e.subject, pictures[e.path]) for e in (*entries, *chain(*clips.values()))]
    key = key_of(NAMES, seen, [inventory.samples[name].key for name in clips if name in inventory.samples])
    cues = TypeAdapter(dict[str, Cue])
    answer = memo.remembered(key, lambda: cues.dump_python(_cues(_measured(inventory, entries, clips))))
    audit.cues = cues.validate_python(answer)
    audit.checks += audit.cues
    for check, cue in audit.cues.items():
        if cases := [
            f"{method} has {sign}: {cue.methods[method]}" for method, sign in cue.given_away.items()
        ]:
            summary = f"{NAMES[check]} alone gives away {', '.join(cue.given_away)}. {ADVICE[check]}"
            audit.findings.append(Finding(check, summary, len(cases), cases, level="review"))


def _measured(
    inventory: Inventory, entries: list[AuditEntry], clips: dict[str, list[AuditEntry]]
) -> dict[Measure, Values]:
    assert inventory.root
    root = inventory.root
    margin = USUAL_MARGIN if inventory.crop_margin is None else inventory.crop_margin
    values: dict[Measure, Values] = defaultdict(list)

    def keep(entry: AuditEntry, found: dict[Measure, float]) -> None:
        for measure, value in found.items():
            values[measure].append((entry, value))

    with progress("Probing sharpness, noise and motion", len(entries) + len(clips)) as advance:
        for entry in entries:
            keep(entry, cue_measures.of_picture(read_image(root / entry.path), margin))
            advance(1)
        for first, *later in clips.values():
            if later:
                crops = [read_image(root / entry.path) for entry in (first, *later)]
                keep(first, cue_measures.of_clip(crops, margin))
            with suppress(BuildError, OSError):  # the check of files names a damaged sample
                keep(first, _of_neighbours(inventory, first.sample, margin))
            advance(1)
    return values


def _of_neighbours(inventory: Inventory, sample_id: str, margin: float) -> dict[Measure, float]:
    """From the sample's first key frame and the next frame, if it holds every frame of a video."""
    sample = inventory.samples.get(sample_id)
    video = inventory.video_of(sample_id)
    if not (sample and sample.path and video and 1 < sample.n_frames == video.n_frames):
        return {}
    for key in key_frames_of(sample)[:1]:
        with closing(read_frames(sample.path, {key.place, key.place + 1})) as frames:
            crops = [
                detector_crop(f.image, np.array(key.box), NEIGHBOURS_SIDE, margin) for f in islice(frames, 2)
            ]
        if len(crops) == 2:
            return cue_measures.of_neighbours(crops[0], crops[1], margin)
    return {}


def _cues(values: dict[Measure, Values]) -> dict[str, Cue]:
    """Each method is judged by the measure of the cue that surely tells it best."""
    cues = {}
    for check in NAMES:
        own = {measure: found for measure, found in values.items() if measure.check == check}
        best: dict[str, tuple[Interval, str]] = {}
        for measure, found in own.items():
            for method, interval in _against_live(found, ERROR_RATE / len(own)):
                mirrored = Interval(*(round(1 - v, 4) for v in (interval.auc, interval.high, interval.low)))
                told = (interval, measure.higher) if interval.auc >= 0.5 else (mirrored, measure.lower)
                best[method] = max(best.get(method, told), told, key=lambda t: (t[0].low, t[0].auc))
        if best:
            methods = {method: interval for method, (interval, _) in sorted(best.items())}
            given_away = {name: best[name][1] for name, auc in methods.items() if auc.low > SHORTCUT_ABOVE}
            highest = max(methods.values(), key=lambda interval: interval.auc)
            cues[check] = Cue(conclusion_of(highest, [*methods.values()]), methods, given_away)
    return cues


def _against_live(found: Values, error_rate: float) -> Iterator[tuple[str, Interval]]:
    """The AUC of the bare values for each method, against the live rows of the people who have it."""
    names = np.array([LIVE if entry.family == "live" else entry.method for entry, _ in found])
    people = np.unique([entry.subject for entry, _ in found], return_inverse=True)[1]
    values, live = np.array([value for _, value in found]), names == LIVE
    methods = np.unique(names[~live]).tolist()
    for method in methods:
        having_both = np.intersect1d(people[live], people[names == method])
        rows = (live | (names == method)) & np.isin(people, having_both)
        if rows.any():
            yield method, auc_interval(values[rows], ~live[rows], people[rows], error_rate / len(methods))
