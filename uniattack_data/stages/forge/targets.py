"""Resolving --victim and --threshold."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from uniattack_data.core.errors import BuildError
from uniattack_data.faces.onnx_files import RECOGNISER_SIZE, model_file, role_of
from uniattack_data.faces.recognise import KNOWN_THRESHOLDS, load_recogniser
from uniattack_data.methods.victim_specs import ClassifierSpec, RecogniserSpec, Target, VictimSpec
from uniattack_data.stages.forge.options import ForgeOptions
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.settings import ModelFile
from uniattack_data.weights.onnx_models import input_shapes, read_onnx
from uniattack_data.weights.timm_models import timm_model, weights_hash

PACK = "pack"
SHARED_OPTIONS = {"goal", "warm_start", "keep_unfooled"}
FALSE_MATCH_RATE = 0.01
FEWEST_STRANGERS, CALIBRATION_SUBJECTS = 15, 300  # 15 people make the 100 pairs that a rate of 1% needs
NEEDS_VICTIM = "a victim: the face pack has no recogniser, so give --victim FILE.onnx or timm/NAME"


def resolve_target(corpus: Corpus, options: ForgeOptions) -> Target:
    if options.dry_run:  # a victim may need a download, and its threshold would be recorded
        for name in options.victims:
            if not name.startswith("timm/"):
                check_victim_name(name)
        return Target(victims=(), **options.model_dump(include=SHARED_OPTIONS))
    victims = tuple(_victim(corpus, name, options) for name in dict.fromkeys(options.victims or [PACK]))
    if options.goal == "impersonate" and any(victim.kind == "classifier" for victim in victims):
        raise BuildError(
            "Only a face recogniser can take someone for the donor: drop the timm victim or --goal."
        )
    return Target(victims=victims, **options.model_dump(include=SHARED_OPTIONS))


def check_victim_name(name: str) -> None:
    if name.startswith("timm/"):
        _classifier(name)
    elif name != PACK:
        if not Path(name).is_file():
            raise BuildError(f"Unknown victim '{name}': give '{PACK}', an ONNX file or timm/NAME.")
        recogniser_file(Path(name))


def recogniser_file(path: Path) -> ModelFile:
    """A recogniser with ArcFace's input, whose first output is the embedding. Its sizes may be free."""
    if not path.is_file():
        raise BuildError(f"{path} is not a file.")
    shapes = input_shapes(read_onnx(path))
    if shapes not in ([[3, RECOGNISER_SIZE, RECOGNISER_SIZE]], [[3, 0, 0]]) or role_of(path) == "detector":
        raise BuildError(f"{path} is not a face recogniser that takes crops of 3x112x112.")
    return model_file(path)


def check_gradients(files: Iterable[ModelFile]) -> None:
    """Refuse now the recognisers that every worker would refuse."""
    from uniattack_data.methods.adversarial._victims import onnx_victim

    for file in files:
        onnx_victim(file, "cpu")


def _classifier(name: str) -> ClassifierSpec:
    model = timm_model(name)
    if not getattr(model, "num_classes", 0):
        raise BuildError(f"{name} has no classifier, so it cannot be a victim.")
    return ClassifierSpec(name=name, sha256=weights_hash(model))


def _victim(corpus: Corpus, name: str, options: ForgeOptions) -> VictimSpec:
    if name.startswith("timm/"):
        return _classifier(name)
    check_victim_name(name)
    pack = corpus.settings.faces
    if name != PACK:
        file = model_file(Path(name))
        name = Path(name).name
    elif pack.recogniser is not None:
        file = pack.recogniser
        name = f"{pack.name}/{Path(pack.recogniser.path).name}"
    else:
        raise BuildError(f"Adversarial methods need {NEEDS_VICTIM}.")
    threshold = known_threshold(corpus, file) if options.threshold is None else options.threshold
    if threshold is None:  # kept, so that newcomers redo nothing
        threshold = corpus.settings.thresholds[file.sha256] = measured_threshold(corpus, file)
        corpus.dataset.save_settings(corpus.settings)
    return RecogniserSpec(name=name, file=file, threshold=threshold)


def known_threshold(corpus: Corpus, file: ModelFile) -> float | None:
    return (corpus.settings.thresholds | KNOWN_THRESHOLDS).get(file.sha256)


def measured_threshold(corpus: Corpus, file: ModelFile) -> float:
    """The cosine that 1% of strangers reach, outside the test split."""
    videos = [videos[0] for videos in corpus.live.values() if videos[0].split != "test"]
    if len(videos) < FEWEST_STRANGERS:
        raise BuildError(
            f"Measuring a threshold needs {FEWEST_STRANGERS} subjects in train and dev: give --threshold."
        )
    recogniser = load_recogniser(file)
    tracks = (corpus.dataset.track(video.track_key) for video in videos[:CALIBRATION_SUBJECTS])
    templates = np.stack([recogniser.enrol(track.portraits) for track in tracks])
    cosines = (templates @ templates.T)[np.triu_indices(len(templates), 1)]
    return round(float(np.quantile(cosines, 1 - FALSE_MATCH_RATE)), 3)
