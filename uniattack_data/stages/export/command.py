"""Writing protocols in the layouts that others read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.files import key_of, sha256_of
from uniattack_data.core.options import takes
from uniattack_data.core.records import Split
from uniattack_data.sources.outputs import OwnFiles
from uniattack_data.stages.detect.run_folder import CHECKPOINT_NAME, files_of_runs
from uniattack_data.stages.export.challenge import challenge_files
from uniattack_data.stages.export.croissant import RESERVED, Description
from uniattack_data.stages.export.deepfakebench import deepfakebench_files
from uniattack_data.stages.export.folder import write_export
from uniattack_data.stages.export.imagefolder import imagefolder_files
from uniattack_data.stages.export.options import ExportOptions
from uniattack_data.stages.export.selection import select
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.manifests import Manifests
from uniattack_data.store.ownership import manifests_of
from uniattack_data.store.publication import corpus_of, is_current

HUGGINGFACE, CHALLENGE, DEEPFAKEBENCH, ONNX = KINDS = "huggingface", "challenge", "deepfakebench", "onnx"
FORMATS = {kind: kind for kind in KINDS} | dict.fromkeys(("hf", "imagefolder"), HUGGINGFACE)
# The options that only some formats take.
TAKEN_BY = {
    "runs": ("--runs", (CHALLENGE, ONNX)),
    "checkpoint": ("--checkpoint", (ONNX,)),
    "attributes": ("--attribute", (HUGGINGFACE,)),
    "protocols": ("--protocol", (HUGGINGFACE, CHALLENGE, DEEPFAKEBENCH)),
}


@dataclass(frozen=True)
class Exported:
    out: Path
    format: str
    counts: dict[str, dict[Split, int]]  # pictures, by protocol and split
    notes: list[str]


@takes(ExportOptions)
def export(options: ExportOptions) -> Exported:
    """Write a build for Hugging Face, the CVPR 2024 challenge or DeepfakeBench, or a detector as ONNX.

    The challenge has every protocol by default, and the others the first. Subjects' attributes stay behind
    unless named. A build's dataset must be at hand, since only it knows who has withdrawn.
    """
    if (kind := FORMATS.get(options.format.lower())) is None:
        raise BuildError(f"Unknown format '{options.format}': use {', '.join(KINDS)}.")
    for name, (flag, kinds) in TAKEN_BY.items():
        if getattr(options, name) and kind not in kinds:
            raise BuildError(f"{flag} does not go with the {kind} format, but with {' or '.join(kinds)}.")
    out = options.out or Path("export") / kind
    if out.resolve() in OwnFiles():
        raise BuildError(f"{out} lies among files that uad-build wrote: choose another --out.")
    return _export_detector(options, out) if kind == ONNX else _export_build(options, kind, out)


def _export_detector(options: ExportOptions, out: Path) -> Exported:
    places = [options.checkpoint] if options.checkpoint else options.runs or [Path("runs")]
    found = [file for p in places for file in ([p] if p.is_file() else files_of_runs(p, CHECKPOINT_NAME))]
    if len(found) != 1:
        held = (
            f"several detectors ({some_of(file.parent.name for file in found)})" if found else "no detector"
        )
        raise BuildError(
            f"{some_of(map(str, places))} holds {held}: give --checkpoint the folder of a finished run."
        )
    from uniattack_data.stages.export.onnx_model import onnx_files  # only this format needs torch

    files, notes = onnx_files(found[0])
    write_export(out, files, sha256_of(found[0]), options.replace)
    return Exported(out, ONNX, {}, notes)


def _export_build(options: ExportOptions, kind: str, out: Path) -> Exported:
    if options.dataset and not options.manifests:
        source = manifests_of(Dataset(options.dataset))
    else:
        source = Manifests(options.manifests or Path("manifests"))
    corpus = corpus_of(source, options.dataset)
    if corpus is None:
        raise BuildError(
            f"The dataset of {source.root} was not found, and says who may be shown: give --dataset."
        )
    if out.resolve().is_relative_to(source.root):
        raise BuildError(f"{out} lies among the build's own files: choose another --out.")
    # Under the lock, nobody withdraws between choosing the rows and writing them.
    with corpus.dataset.locked(), TemporaryDirectory() as scratch:
        corpus = Corpus(corpus.dataset)
        selected = select(source, corpus, options.protocols, several=kind == CHALLENGE)
        notes = []
        if kind == CHALLENGE:
            files = challenge_files(selected, options.runs)
        elif kind == DEEPFAKEBENCH:
            files = deepfakebench_files(
                selected, corpus.dataset, options.name, Path(scratch), options.workers
            )
        else:
            about = Description(
                options.name, options.licence, options.creator, options.url, source.index()["crop"]
            )
            files = imagefolder_files(selected, about, _attributes(corpus, options.attributes))
            flags = {"--license": options.licence, "--creator": options.creator, "--url": options.url}
            if blank := [flag for flag, value in flags.items() if not value]:
                notes.append(
                    f"Before publishing, export again with {', '.join(blank)}, which Croissant asks for."
                )
        write_export(out, files, key_of("export", corpus.settings.dataset_id), options.replace)
    if withdrawn := sum(protocol.withdrawn for protocol in selected):
        notes.append(f"Rows left out, as their people have withdrawn or left: {withdrawn:,}.")
    if not is_current(source, corpus.samples()):
        notes.append("The manifests are older than the dataset: `uad-build protocols` renews them.")
    counts = {p.name: {split: len(rows) for split, rows in p.splits.items()} for p in selected}
    return Exported(out, kind, counts, notes)


def _attributes(corpus: Corpus, asked: Sequence[str]) -> dict[str, dict[str, str]]:
    known = {name for subject in corpus.subjects.values() for name in subject.attributes}
    names = [name if name in known else name.lower() for name in asked]
    if unknown := set(names) - known:
        raise BuildError(
            f"No subject has the attribute {some_of(unknown)}; there are: {some_of(known) or 'none'}."
        )
    if taken := [name for name in names if name in RESERVED or name.endswith(("_file_name", "_file_names"))]:
        raise BuildError(
            f"The export has its own use for a column named {some_of(taken)}: rename the attribute."
        )
    return {name: {s.subject: s.attributes.get(name, "") for s in corpus.subjects.values()} for name in names}
