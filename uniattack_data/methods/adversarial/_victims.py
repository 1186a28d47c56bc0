"""The models under attack. Recognisers and classifiers both give logits, whose top entry must change."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.core.devices import asked_dtype
from uniattack_data.core.errors import BuildError, reason_for
from uniattack_data.core.process import default_environment
from uniattack_data.core.records import Array, Image, Verdict
from uniattack_data.faces.recognise import load_recogniser
from uniattack_data.inference.onnx_graphs import as_module, without_onnx2torch_warnings
from uniattack_data.inference.optimise import to_tensor
from uniattack_data.inference.precision import full_float32
from uniattack_data.methods.adversarial._layers import block_at, output_of
from uniattack_data.methods.adversarial._steps import StepNetwork
from uniattack_data.methods.base import Clip
from uniattack_data.methods.victim_specs import ClassifierSpec, RecogniserSpec
from uniattack_data.store.settings import ModelFile
from uniattack_data.weights.timm_models import timm_config, timm_model

COSINE_SCALE = 10.0  # at ArcFace's own 64, cross-entropy saturates
# How far past the boundary a checked frame must lie, so that another detector's crop agrees. In logits.
CHECK_MARGIN = 0.6
MOST_ERROR = 0.01  # of a converted recogniser's embedding, against its length


class Victim(ABC):
    """A frozen network over RGB crops in 0..1."""

    network: Any  # a torch module
    precision = "float32"  # of an attack's steps; the check is always in float32

    @abstractmethod
    def embed(self, images: Tensor) -> Tensor: ...

    @abstractmethod
    def head(self, embeddings: Tensor) -> Tensor:
        """Turn embeddings into at least three logits."""

    @torch.no_grad()
    def embed_without_grad(self, images: Tensor) -> Tensor:
        return self.embed(images)

    def labels(self, clean: Tensor) -> Tensor:
        return self.head(self.embed_without_grad(clean)).argmax(dim=1)

    def features(self, images: Tensor, depth: float) -> Tensor:
        return output_of(block_at(self.network, depth), lambda: self.embed(images))


class ChosenVictim(Victim):
    """A victim that the user named."""

    def __init__(self, steps: StepNetwork) -> None:
        self._steps = steps
        self.network = steps.network
        self.precision = steps.precision

    def embed(self, images: Tensor) -> Tensor:
        return self._steps.embed(images)

    def features(self, images: Tensor, depth: float) -> Tensor:
        return self._steps.features_at(depth)(images)

    @abstractmethod
    def judge(self, clean: Image, forged: Image) -> tuple[Verdict, float]:
        """Give the verdict on a pair of crops read back from disk, and the score behind it."""


@lru_cache(maxsize=1)  # the attack and its check enrol the same people
def victims_for(clip: Clip) -> list[ChosenVictim]:
    assert clip.target is not None
    donor = clip.donor.portraits() if clip.donor and clip.target.goal == "impersonate" else None
    return [
        Verifier(spec, clip.portraits, donor, clip.device)
        if spec.kind == "recogniser"
        else Classifier(spec, clip.device)
        for spec in clip.target.victims
    ]


def logit_margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The true class's logit less the largest other. Negative means fooled."""
    true = functional.one_hot(labels, logits.shape[1]).bool()
    return logits.where(true, 0).sum(dim=1) - logits.masked_fill(true, -torch.inf).amax(dim=1)


class Verifier(ChosenVictim):
    """Verification as classification, between "it matches" and "it does not", whose logit is the threshold.

    The honest answer comes first. The third logit, the lowest possible cosine, is for ratio losses.
    """

    def __init__(self, spec: RecogniserSpec, owner: Array, donor: Array | None, device: str) -> None:
        super().__init__(_recogniser_steps(spec.file, device, asked_dtype()))
        self._threshold = spec.threshold
        self._impersonating = donor is not None
        self._recogniser = load_recogniser(spec.file)
        portraits = owner if donor is None else donor
        # With a mirrored view, a still's template differs from the still, where the cosine has no gradient.
        self._enrolled = self._recogniser.enrol([*portraits, portraits[0][:, ::-1]])
        self._template = torch.tensor(self._enrolled, device=device)

    def head(self, embeddings: Tensor) -> Tensor:
        cosines = functional.normalize(embeddings) @ self._template
        threshold = torch.full_like(cosines, self._threshold)
        answers = [threshold, cosines] if self._impersonating else [cosines, threshold]
        return COSINE_SCALE * torch.stack([*answers, torch.full_like(cosines, -1)], dim=1)

    def embed_without_grad(self, images: Tensor) -> Tensor:
        if images.is_cuda:
            return super().embed_without_grad(images)
        # This is most of what a warm frame costs, and ONNX Runtime does it as the check will.
        batch = 255 * images.detach().contiguous().numpy()
        return torch.from_numpy(np.stack([self._recogniser.features(image) for image in batch]))

    def labels(self, clean: Tensor) -> Tensor:
        return torch.zeros(len(clean), dtype=torch.long, device=clean.device)

    def judge(self, clean: Image, forged: Image) -> tuple[Verdict, float]:
        before = self._recogniser.embed(clean)
        after = self._recogniser.embed(forged)
        cosine = float(after @ self._enrolled)
        if not self._impersonating:
            cosine = max(cosine, float(after @ before))  # it must not match its own clean frame either
        if (before @ self._enrolled >= self._threshold) == self._impersonating:
            return "clean_fools", cosine
        past = cosine - self._threshold if self._impersonating else self._threshold - cosine
        return "verified" if COSINE_SCALE * past > CHECK_MARGIN else "not_fooled", cosine


class Classifier(ChosenVictim):
    """The true class is whatever the model calls the clean face."""

    def __init__(self, spec: ClassifierSpec, device: str) -> None:
        super().__init__(_classifier_steps(spec.name, device, asked_dtype()))
        self._device = device

    def head(self, embeddings: Tensor) -> Tensor:
        return self.network.get_classifier()(embeddings)

    @torch.no_grad()
    def labels(self, clean: Tensor) -> Tensor:
        return self.head(_pooled(self.network, clean)).argmax(dim=1)

    @torch.no_grad()
    def judge(self, clean: Image, forged: Image) -> tuple[Verdict, float]:
        before, after = self.head(_pooled(self.network, to_tensor([clean, forged], self._device)))
        score = float(logit_margin(after[None], before.argmax()[None]))
        return "verified" if score < -CHECK_MARGIN else "not_fooled", score


@cache
def _classifier_steps(name: str, device: str, asked: str | None) -> StepNetwork:
    network = freeze(timm_model(name), device)
    return StepNetwork(name, network, partial(_pooled, network), device, asked)


def _pooled(classifier: Any, images: Tensor) -> Tensor:
    config = timm_config(classifier)
    if config.get("fixed_input_size"):
        images = functional.interpolate(images, config["input_size"][1:], mode="bilinear")
    mean, std = (images.new_tensor(config[name])[:, None, None] for name in ("mean", "std"))
    return classifier.forward_head(classifier.forward_features((images - mean) / std), pre_logits=True)


@cache
def _recogniser_steps(file: ModelFile, device: str, asked: str | None) -> StepNetwork:
    network = onnx_victim(file, device)
    (mean, std) = load_recogniser(file).scaling

    def embed(images: Tensor) -> Tensor:
        return _embedding(network, (255 * images - mean) / std)

    return StepNetwork(Path(file.path).name, network, embed, device, asked)


def onnx_victim(file: ModelFile, device: str) -> nn.Module:
    """A recogniser as a torch module.

    Raises:
        BuildError: If the module gives no gradient, or other embeddings than ONNX Runtime does.
    """
    recogniser = load_recogniser(file)
    refusal = f"{Path(file.path).name} cannot be a victim"
    faces = np.random.default_rng(0).uniform(0, 255, (1, 3, 14, 14)).repeat(8, axis=2).repeat(8, axis=3)
    mean, std = recogniser.scaling
    scaled = torch.tensor((faces - mean) / std, dtype=torch.float32, device=device)
    try:
        expected = torch.tensor(np.stack([recogniser.features(face) for face in faces]), device=device)
        network = freeze(as_module(file.path)[0], device)
        with torch.enable_grad():
            embedding = _embedding(network, first := scaled.clone().requires_grad_())
            (gradient,) = torch.autograd.grad(embedding.flatten()[0], first)
    except BuildError:
        raise
    except Exception as error:  # from ONNX Runtime, onnx2torch or torch
        raise BuildError(f"{refusal}: it does not run with gradients ({reason_for(error)[:200]}).") from error
    if expected.ndim != 2:
        raise BuildError(f"{refusal}: its first output is not one vector for each face.")
    if not _agrees(embedding, expected):
        raise BuildError(f"{refusal}: onnx2torch computes other embeddings than ONNX Runtime does.")
    if not (gradient.isfinite().all() and gradient.any()):
        raise BuildError(f"{refusal}: it has no gradient, as when a model is quantised.")
    return network


@without_onnx2torch_warnings()
def _embedding(network: nn.Module, scaled: Tensor) -> Tensor:
    outputs = network(scaled)
    return outputs if isinstance(outputs, Tensor) else outputs[0]


def _agrees(ours: Tensor, theirs: Tensor) -> bool:
    return ours.shape == theirs.shape and bool((ours - theirs).norm() <= MOST_ERROR * theirs.norm())


def freeze[Module: nn.Module](network: Module, device: str) -> Module:
    return network.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@contextmanager
def deterministic(device: str) -> Iterator[None]:
    """On a GPU, use full float32 and only kernels that add in a fixed order."""
    with ExitStack() as stack:
        if device != "cpu":
            stack.enter_context(default_environment(CUBLAS_WORKSPACE_CONFIG=":4096:8"))
            stack.enter_context(full_float32(device))
            stack.callback(
                torch.use_deterministic_algorithms,
                torch.are_deterministic_algorithms_enabled(),
                warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
            )
            torch.use_deterministic_algorithms(True, warn_only=True)
            # A sample waits for the others inside its backward pass, which would block the GPU's one thread.
            stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield
