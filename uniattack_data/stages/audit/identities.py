"""Finding one person under two ids, with the face recogniser."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from zipfile import BadZipFile

import numpy as np

from uniattack_data.core.errors import BuildError
from uniattack_data.core.progress import with_progress
from uniattack_data.core.records import Array
from uniattack_data.faces.align import RECOGNISER_CROP
from uniattack_data.faces.locate import find_face
from uniattack_data.faces.packs import FaceModels, load_models
from uniattack_data.faces.strangers import PEOPLE_TO_MEASURE, Strangers, cosine_blocks, some_of_many
from uniattack_data.media.images import read_image
from uniattack_data.runners.local import default_workers
from uniattack_data.stages.audit.inventory import AuditEntry, Inventory
from uniattack_data.stages.audit.results import Audit, finding_of
from uniattack_data.stages.ingest.tracking import embedding_of
from uniattack_data.store.settings import FacePack, ModelFile

FALSE_ALARMS = 0.005  # the chance that any two strangers of a corpus fail it
FEWEST_PAIRS = 1000  # a small corpus may still hold two look-alikes
HOPELESS = 0.95  # two videos of one person seldom reach this
CLIPS_A_PERSON, CLIPS_IN_ALL = 4, 6000


def check_identities(inventory: Inventory, pack: FacePack, workers: int | None, audit: Audit) -> None:
    """Add to `audit` the pairs of ids whose faces match. `pack` must have a recogniser."""
    models = load_models(pack)
    assert models.recogniser and pack.recogniser
    clips: dict[str, dict[str, AuditEntry]] = defaultdict(dict)
    splits: dict[str, str] = {}
    for split, table in (item for tables in inventory.protocols.values() for item in tables.items()):
        for entry in table:
            if entry.family == "live" and entry.subject:
                clips[entry.subject].setdefault(entry.sample or entry.path, entry)
                splits.setdefault(entry.subject, split)
    each = int(np.clip(CLIPS_IN_ALL // max(len(clips), 1), 1, CLIPS_A_PERSON))
    chosen = [entry for own in clips.values() for entry in list(own.values())[:each]]
    enrol = partial(_enrol, inventory, models, pack.recogniser)
    with ThreadPoolExecutor(workers or default_workers()) as pool:
        found = list(with_progress("Recognising", pool.map(enrol, chosen), len(chosen)))
    names = [entry.subject for entry, face in zip(chosen, found, strict=True) if face is not None]
    if unseen := len(clips) - len(set(names)):
        audit.skip(f"No live face could be read for {unseen:,} of {len(clips):,} people.", "same_person")
    if len(set(names)) < 2:
        audit.omit("Fewer than two people have a name and a live face.", "same_person")
        return
    faces = np.stack([face for face in found if face is not None])
    people = np.unique(names, return_inverse=True)[1]
    match = models.recogniser.threshold
    threshold = audit.same_person_threshold = round(threshold_for(faces, people, match), 4)
    if threshold > HOPELESS:
        reason = f"These people look so alike to {pack.name} that only near copies of a video would be found."
        audit.skip(reason, "same_person")
    pairs: dict[tuple[str, ...], float] = {}
    for cosine, one, other in sorted(zip(*nearest_strangers(faces, people), strict=True)):
        pairs[tuple(sorted((names[one], names[other])))] = cosine
    cases = [
        (cosine, f"{one} ({splits[one]}) and {other} ({splits[other]}), cosine {cosine:.3f}")
        for (one, other), cosine in sorted(pairs.items(), key=lambda item: -item[1])
    ]
    same = [case for cosine, case in cases if cosine >= threshold]
    alike = [case for cosine, case in cases if match <= cosine < threshold]
    audit.findings += finding_of("same_person", "Pairs of ids that are one person", same)
    audit.findings += finding_of("same_person", "Weaker matches, as look-alikes give", alike, level="review")


def threshold_for(faces: Array, people: Array, match: float) -> float:
    """The cosine that no pair of strangers should reach, among this many people."""
    count = len(np.unique(people))
    strangers = Strangers.assumed(match)
    if count >= PEOPLE_TO_MEASURE:
        some = some_of_many(len(faces))
        strangers = Strangers.measured(
            (faces[some] @ faces[some].T)[people[some, None] < people[some]], count
        )
    return max(match, strangers.reach(FALSE_ALARMS / max(count * (count - 1) / 2, FEWEST_PAIRS)))


def nearest_strangers(faces: Array, people: Array) -> tuple[list[float], range, list[int]]:
    """For each face, the cosine and the place of the nearest under another id. Memory stays linear."""
    cosines, nearest = [], []
    for start, block in cosine_blocks(faces, faces):
        block[people[start : start + len(block), None] == people] = -1
        nearest += block.argmax(axis=1).tolist()
        cosines += block.max(axis=1).tolist()
    return cosines, range(len(faces)), nearest


def _enrol(inventory: Inventory, models: FaceModels, file: ModelFile, entry: AuditEntry) -> Array | None:
    assert models.recogniser and inventory.root
    if inventory.corpus and (video := inventory.video_of(entry.sample)):
        with suppress(BuildError, BadZipFile, EOFError, ValueError):  # without its track, the crop will do
            return embedding_of(inventory.corpus.dataset, file, video.track_key)
    try:
        image = read_image(inventory.root / entry.path)
    except BuildError, OSError:  # the check of files names it
        return None
    face = find_face(models.detector, image)
    return models.recogniser.embed(RECOGNISER_CROP.align(image, face.landmarks)) if face else None
