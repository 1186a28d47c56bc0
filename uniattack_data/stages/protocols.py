"""Writing the strict protocols: which samples each split holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uniattack_data import methods as registry
from uniattack_data.dataset import Dataset
from uniattack_data.errors import BuildError, some_of
from uniattack_data.files import relative
from uniattack_data.manifests import ManifestRow, Manifests
from uniattack_data.records import CAPTURED_ATTACKS, LIVE, SPLITS, Family, Sample, Split
from uniattack_data.stages.corpus import Corpus
from uniattack_data.stages.corpus import samples_key as samples_key
from uniattack_data.stages.cropping import CropSettings, make_crops

DIGITAL: tuple[Family, ...] = ("deepfake", "adversarial")
PHYSICAL: tuple[Family, ...] = ("physical",)
DEFAULT_CROP = CropSettings()


@dataclass(frozen=True)
class Protocol:
    attacks: dict[Split, tuple[Family, ...]]
    every_method: bool = False


PROTOCOLS = {
    "p1": Protocol(dict.fromkeys(SPLITS, DIGITAL + PHYSICAL), every_method=True),
    "p2.1": Protocol({"train": DIGITAL, "dev": DIGITAL, "test": PHYSICAL}),
    "p2.2": Protocol({"train": PHYSICAL, "dev": PHYSICAL, "test": DIGITAL}),
}


@dataclass(frozen=True)
class Protocols:
    out: Path
    counts: dict[str, dict[Split, dict[str, int]]]  # rows by protocol, split and family
    missing: dict[str, str]  # what each unwritten protocol lacks
    notes: list[str]


def protocols(
    dataset: Path | str = "dataset",
    out: Path | str = "manifests",
    *,
    style: str = "strict",
    methods: Sequence[str] = (),
    simulated: bool = False,
    crop_size: int = DEFAULT_CROP.size,
    crop_margin: float = DEFAULT_CROP.margin,
    workers: int | None = None,
) -> Protocols:
    """Write P1, P2.1 and P2.2 with their crops. `simulated` keeps simulated captures beside real ones."""
    if style != "strict":
        raise BuildError(f"Unknown style '{style}': this release writes only 'strict'.")
    crop = CropSettings.checked(crop_size, crop_margin)
    store, manifests = Dataset(dataset), Manifests(Path(out))
    store.settings()
    with store.locked():
        corpus = Corpus(store)
        samples = corpus.complete(store.samples())
        notes: list[str] = []
        attacks = _attacks(samples, methods, simulated, notes)
        usable = [s for s in samples if s.status == "ok" and s.checked and s.method in (LIVE, *attacks)]
        _refuse_mixed_encodings(usable)
        # Recorded before any crop exists, so that a withdrawal can always find them.
        corpus.settings.manifests = sorted({*corpus.settings.manifests, relative(manifests.root, store.root)})
        manifests.claim(PROTOCOLS, corpus.settings.dataset_id)
        store.save_settings(corpus.settings)
        for name in PROTOCOLS:
            manifests.remove(name)
        rows, controls = make_crops(corpus, usable, manifests, crop, workers)
        counts, by_method, missing = {}, {}, {}
        for name, protocol in PROTOCOLS.items():
            tables = {
                split: [row for row in rows[split] if row.family in ("live", *protocol.attacks[split])]
                for split in SPLITS
            }
            if lack := _lack(protocol, tables, attacks):
                missing[name] = lack
                continue
            for split, table in tables.items():
                manifests.write(name, split, table)
            manifests.write(name, "controls", controls)
            counts[name] = {
                split: dict(Counter[str](row.family for row in tables[split])) for split in SPLITS
            }
            by_method[name] = {s: dict(Counter(row.method for row in tables[s])) for s in SPLITS}
        manifests.write_subjects(corpus.subjects.values())
        manifests.write_index(
            {
                "dataset_id": corpus.settings.dataset_id,
                "dataset": relative(store.root, manifests.root),
                "samples_key": samples_key(samples),
                "style": style,
                "labels": {"0": "live", "1": "attack"},
                "crop": crop.model_dump() | {"faces": corpus.settings.faces.name},
                "key_frames": corpus.settings.key_frames,
                "protocols": {
                    name: {"rows": counts[name], "methods": by_method[name], "expected": []}
                    for name in counts
                }
                | {name: {"missing": lack} for name, lack in missing.items()},
            }
        )
    return Protocols(Path(out), counts, missing, notes)


def _attacks(
    samples: list[Sample], asked: Sequence[str], simulated: bool, notes: list[str]
) -> dict[str, Family]:
    if not samples:
        raise BuildError("The dataset has no samples: run `uad-build forge` first.")
    attacks = {sample.method: sample.family for sample in samples if sample.family != "live"}
    if asked:
        names = {name.lower() for name in asked}
        names = names - {"paper"} | set(registry.PAPER if "paper" in names else ())
        if unknown := names - {*map(str.lower, attacks), *attacks.values()}:
            raise BuildError(f"The dataset has no samples of {some_of(unknown)}.")
        attacks = {name: family for name, family in attacks.items() if names & {name.lower(), family}}
    if unchecked := {s.method for s in samples if not s.checked} & attacks.keys():
        notes.append(f"Left out, as forged with --unchecked: {some_of(unchecked)}.")
    captured = any(s.method in CAPTURED_ATTACKS and s.method in attacks and s.status == "ok" for s in samples)
    rendered = set()
    if (
        captured
        and not simulated
        and (rendered := {s.method for s in samples if s.simulated} & attacks.keys() - set(asked))
    ):
        notes.append(f"Left out, as captured attacks exist (--simulated keeps them): {some_of(rendered)}.")
    return {name: family for name, family in attacks.items() if name not in unchecked | rendered}


def _refuse_mixed_encodings(samples: list[Sample]) -> None:
    """A detector would learn the encoder instead of the attack."""
    encodings = {
        f"--codec {s.codec}"
        + (f" --frames {s.frames}" if s.frames and s.codec != "lossless" else ""): s.method
        for s in samples
        if s.path and s.path.suffix != ".png"
    }
    if len(encodings) > 1:
        found = " and ".join(f"{method} with {encoding}" for encoding, method in encodings.items())
        raise BuildError(
            f"Samples were encoded differently ({found}): forge them alike, or choose with --method."
        )


def _lack(protocol: Protocol, tables: dict[Split, list[ManifestRow]], attacks: dict[str, Family]) -> str:
    lacking: dict[str, list[str]] = {}
    for split, table in tables.items():
        methods, families = {row.method for row in table}, protocol.attacks[split]
        wanted = {LIVE, *attacks} if protocol.every_method else {LIVE}
        absent = sorted(wanted - methods)
        if not (methods | wanted) - {LIVE}:
            absent.append(" or ".join(families))
        for what in absent:
            lacking.setdefault(what, []).append(split)
    return "; ".join(f"no verified {what} frames in {', '.join(splits)}" for what, splits in lacking.items())
