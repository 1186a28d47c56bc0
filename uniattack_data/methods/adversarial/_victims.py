"""Recognisers and classifiers behind one interface: logits whose top entry the attack must change."""

from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.errors import BuildError
from uniattack_data.faces.recognise import load_recogniser
from uniattack_data.methods.base import Clip
from uniattack_data.methods.victim_specs import ClassifierSpec, RecogniserSpec
from uniattack_data.records import Array, Image, Verdict
from uniattack_data.weights import timm_config, timm_model

COSINE_SCALE = 10.0  # at ArcFace's own 64, cross-entropy saturates
# How far past the boundary a checked frame must lie, so that another detector's crop agrees. In logits.
CHECK_MARGIN = 0.3


class Victim(ABC):
    """A model, set up for one clip."""

    margin: float  # how far past the boundary attacks aim, in logits

    @abstractmethod
    def logits(self, images: Tensor) -> Tensor: ...

    @abstractmethod
    def labels(self, clean: Tensor) -> Tensor: ...

    @abstractmethod
    def judge(self, clean: Image, forged: Image) -> tuple[Verdict, float]:
        """Give the verdict on a pair of crops read back from disk, and the score behind it."""


def victims_for(clip: Clip) -> list[Victim]:
    assert clip.target is not None
    return [
        Verifier(spec, clip.portraits, clip.device)
        if spec.kind == "recogniser"
        else Classifier(spec, clip.device)
        for spec in clip.target.victims
    ]


def to_tensor(image: Array, device: str) -> Tensor:
    return torch.tensor(np.atleast_3d(image), device=device)[None].permute(0, 3, 1, 2) / 255


def lead(logits: Tensor, labels: Tensor) -> Tensor:
    """How far the true class is ahead of the best other. Negative means fooled."""
    others = logits.scatter(1, labels[:, None], -torch.inf).amax(dim=1)
    return logits.gather(1, labels[:, None])[:, 0] - others


class Verifier(Victim):
    """Logits are the cosine to the owner and the threshold, so losing the top spot is failing to verify."""

    margin = 2.5

    def __init__(self, spec: RecogniserSpec, portraits: Array, device: str) -> None:
        self._spec, self._device = spec, device
        self._recogniser = load_recogniser(spec.file)
        self._owner = self._recogniser.enrol(portraits)
        self._template = torch.tensor(self._owner, device=device)

    def logits(self, images: Tensor) -> Tensor:
        network = _converted(self._spec.file.path, self._device)
        embeddings = network(
            (255 * images - self._recogniser.model.input_mean) / self._recogniser.model.input_std
        )
        cosines = functional.normalize(embeddings) @ self._template
        return COSINE_SCALE * torch.stack([cosines, torch.full_like(cosines, self._spec.threshold)], dim=1)

    def labels(self, clean: Tensor) -> Tensor:
        return torch.zeros(len(clean), dtype=torch.long, device=clean.device)

    def judge(self, clean: Image, forged: Image) -> tuple[Verdict, float]:
        before, after = self._recogniser.embed(clean), self._recogniser.embed(forged)
        cosine = float(max(after @ self._owner, after @ before))
        if before @ self._owner < self._spec.threshold:
            return "clean_fools", cosine
        fooled = cosine < self._spec.threshold - CHECK_MARGIN / COSINE_SCALE
        return "verified" if fooled else "not_fooled", cosine


class Classifier(Victim):
    """The true class is whatever the model calls the clean face."""

    margin = 2.0

    def __init__(self, spec: ClassifierSpec, device: str) -> None:
        self._model, self._device = _classifier(spec.name, device), device
        self._config = config = timm_config(self._model)
        self._mean, self._std = (
            torch.tensor(config[key], device=device)[:, None, None] for key in ("mean", "std")
        )

    def logits(self, images: Tensor) -> Tensor:
        if self._config.get("fixed_input_size"):
            images = functional.interpolate(images, self._config["input_size"][1:], mode="bilinear")
        return self._model((images - self._mean) / self._std)

    @torch.no_grad()
    def labels(self, clean: Tensor) -> Tensor:
        return self.logits(clean).argmax(dim=1)

    @torch.no_grad()
    def judge(self, clean: Image, forged: Image) -> tuple[Verdict, float]:
        before, after = self.logits(torch.cat([to_tensor(crop, self._device) for crop in (clean, forged)]))
        score = float(lead(after[None], before.argmax()[None]))
        return "verified" if score < -CHECK_MARGIN else "not_fooled", score


@cache
def _converted(path: str, device: str) -> nn.Module:
    import onnx
    import onnx2torch

    try:
        return _frozen(onnx2torch.convert(onnx.load(path)), device)
    except NotImplementedError as error:
        raise BuildError(f"{Path(path).name} cannot give gradients ({error}).") from error


@cache
def _classifier(name: str, device: str) -> nn.Module:
    return _frozen(timm_model(name), device)


def _frozen(model: nn.Module, device: str) -> nn.Module:
    return model.eval().requires_grad_(False).to(device)
