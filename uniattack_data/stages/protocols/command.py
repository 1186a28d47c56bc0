"""Writing protocols: the tables of each split, and the crops that they name."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uniattack_data import methods as registry
from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.files import key_of, relative
from uniattack_data.core.options import takes
from uniattack_data.core.records import DIGITAL, Sample, Split
from uniattack_data.stages.protocols.cropping import CropSettings, make_crops, union
from uniattack_data.stages.protocols.definition import EACH, Protocol, read_protocols
from uniattack_data.stages.protocols.filling import fill, summary
from uniattack_data.stages.protocols.options import ProtocolsOptions
from uniattack_data.stages.protocols.pool import Pool
from uniattack_data.stages.protocols.usable import (
    chosen_variants,
    refuse_mixed_encodings,
    refuse_mixed_settings,
    usable_samples,
)
from uniattack_data.store.corpus import Corpus, samples_keys
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.manifests import Manifests
from uniattack_data.store.ownership import belongs_to, dataset_of, link_to
from uniattack_data.store.withdrawal import current_corpus

VERSION = 3  # of drawing and of the tables' columns


@dataclass(frozen=True)
class Protocols:
    out: Path
    counts: dict[str, dict[Split, dict[str, int]]]  # rows by protocol, split and family
    missing: dict[str, str]  # what each unwritten protocol lacks
    notes: list[str]


@takes(ProtocolsOptions)
def protocols(options: ProtocolsOptions) -> Protocols:
    """Write a style's P1, P2.1 and P2.2, and further protocols, with the crops that they name.

    Returns:
        The rows of each protocol that was written, and what each of the others lacks.
    """
    defined, own = read_protocols(options.style, options.protocols)
    named = {str(name).lower() for name in (options.style, *options.protocols)}
    style = (
        "paper" if "paper" in named else "strict" if "strict" in named or not options.protocols else "custom"
    )
    crop = CropSettings(size=options.crop_size, margin=options.crop_margin)
    manifests = Manifests(options.out)
    store = Dataset(options.dataset)
    store.settings()
    with store.writing() if store.writable else store.locked():
        corpus = current_corpus(store) if store.writable else Corpus(store)
        defined = _kept(manifests, store, defined, options.replace) | defined
        samples = corpus.samples()
        notes: list[str] = []
        chosen, encoding = chosen_variants(corpus, samples, options, notes)
        usable = usable_samples(corpus, chosen, options.methods, options.simulated, notes)
        pool = Pool(corpus, usable, options.unfooled)
        definitions = {
            name: one.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            for name, one in defined.items()
        }
        defined = pool.expanded(defined, own)
        index: dict[str, Any] = {
            **link_to(store, manifests),
            **samples_keys(samples),
            "definitions": definitions,
            "encoding": encoding and encoding._asdict(),
            "request_key": _request_key(defined, usable, corpus),
            "style": style,
            "unfooled": options.unfooled,
            "labels": {"0": "live", "1": "attack"},
            "crop": crop.model_dump() | {"faces": corpus.settings.faces.name},
            "key_frames": corpus.settings.key_frames,
        }
        if manifests.holds(index):
            _register(corpus, manifests, notes)
        else:
            _write(defined, pool, manifests, crop, index, options.workers, notes)
        index = manifests.index()
    entries = index["protocols"]
    counts = {name: entry["rows"] for name, entry in entries.items() if "rows" in entry}
    missing = {name: entry["missing"] for name, entry in entries.items() if "missing" in entry}
    notes += index["notes"] + (_against_the_paper(pool) if style == "paper" else [])
    if sharing := [name for name in counts if "shared_subjects" in entries[name]["expected"]]:
        notes.append(
            f"The splits of {some_of(sharing)} share identities, so test scores say little about new people."
        )
    return Protocols(options.out, counts, missing, notes)


def _write(
    defined: dict[str, Protocol],
    pool: Pool,
    manifests: Manifests,
    crop: CropSettings,
    index: dict[str, Any],
    workers: int | None,
    notes: list[str],
) -> None:
    filled = {name: fill(name, protocol, pool) for name, protocol in defined.items()}
    written = {name: one.splits for name, one in filled.items() if not one.missing}
    drawn = union(table for splits in written.values() for table in splits.values())
    used = [pool.samples[sample_id] for sample_id in drawn]
    refuse_mixed_encodings(used, pool.corpus)
    refuse_mixed_settings(used, notes)
    if replaced := manifests.claim(
        defined, link_to(pool.corpus.dataset, manifests) | {"definitions": index["definitions"]}
    ):
        notes.append(f"Removed, as not asked for this time: {some_of(replaced)}.")
    _register(pool.corpus, manifests, notes)
    lines = make_crops(pool.corpus, used, drawn, manifests, crop, workers)
    for name, splits in written.items():
        for split, table in splits.items():
            manifests.write_lines(name, split, lines.rows(table))
        manifests.write_lines(name, "controls", lines.controls(splits["test"]))
    manifests.write_subjects(pool.corpus.subjects.values())
    entries = {name: summary(defined[name], filled[name], pool) for name in defined}
    remarks = [note for name in written for note in filled[name].notes]
    manifests.finish(index | {"protocols": entries, "notes": remarks})


def _kept(
    manifests: Manifests, store: Dataset, asked: dict[str, Protocol], replace: bool
) -> dict[str, Protocol]:
    """The folder's other protocols, which are written again beside those asked for."""
    if not manifests.index_path.exists():
        return {}
    index = manifests.index()
    if not belongs_to(manifests, store) and ((other := dataset_of(manifests)) or not replace):
        way = "" if other else ", or give --replace if that dataset is gone"
        raise BuildError(f"{manifests.root} holds another dataset's manifests: choose another --out{way}.")
    if replace:
        return {}
    if "definitions" in index:
        return {name: Protocol.model_validate(one) for name, one in index["definitions"].items()}
    patterns = [re.escape(name).replace(re.escape(EACH), ".+") for name in asked]
    if others := [name for name in index["protocols"] if not re.fullmatch("|".join(patterns), name)]:
        raise BuildError(
            f"{manifests.root} also holds {some_of(others)}: ask for those too, or give --replace."
        )
    return {}


def _register(corpus: Corpus, manifests: Manifests, notes: list[str]) -> None:
    """Recorded before any crop exists, so that a withdrawal can always find them."""
    if (folder := relative(manifests.root, corpus.dataset.root)) in corpus.settings.manifests:
        return
    if not corpus.dataset.writable:
        notes.append(
            "The dataset is read-only, so a withdrawal will hide these crops but cannot delete them."
        )
    else:
        corpus.settings.manifests = sorted([*corpus.settings.manifests, folder])
        corpus.dataset.save_settings(corpus.settings)


def _request_key(defined: dict[str, Protocol], usable: list[Sample], corpus: Corpus) -> str:
    """All besides the samples and the crop that decides what is written."""
    return key_of(
        VERSION,
        [(name, protocol.model_dump()) for name, protocol in defined.items()],
        [(sample.sample_id, sample.not_checked) for sample in usable],
        {name: subject.attributes for name, subject in corpus.subjects.items()},
        {name: video.tags for name, video in corpus.videos.items() if video.tags},
    )


def _against_the_paper(pool: Pool) -> list[str]:
    digital = {name for name, family in pool.attacks.items() if family in DIGITAL}
    origins = {(s.method, s.imported) for s in pool.samples.values() if s.family in DIGITAL}
    differences = {
        "lacks": set(registry.PAPER) - digital,
        "adds": digital - set(registry.PAPER),
        "simulates": {sample.method for sample in pool.samples.values() if sample.simulated},
        "has both imported and forged": {
            name for name, imported in origins if imported and (name, False) in origins
        },
    }
    found = "; ".join(f"{verb} {some_of(names)}" for verb, names in differences.items() if names)
    return [f"Figures will not compare with the paper's, as this dataset {found}."] if found else []
