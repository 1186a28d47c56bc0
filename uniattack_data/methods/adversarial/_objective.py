"""What an attack optimises, and the tensor operations that attacks share.

Every loss is per image, so no attack couples the images of a batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uniattack_data.core.records import Array
from uniattack_data.inference.packed import linear
from uniattack_data.methods.adversarial._victims import Victim, logit_margin

# How far the crop of a face detected afresh lies from the tracked one.
JITTER_PIXELS = 1.5
JITTER_SCALE = 0.025


@dataclass
class Objective:
    """Fool every victim by `margin` logits, starting from a batch of clean crops in 0..1."""

    victims: Sequence[Victim]
    clean: Tensor
    mask: Tensor | float = 1.0
    transform: Callable[[Tensor, Tensor], Tensor] = torch.add  # of clean crops and their perturbation
    margin: float = 0.0
    negatives: Tensor | None = None  # crops of somebody else
    # The logit margin of the least fooled victim at the latest evaluation, before `margin` is added.
    latest: Tensor = field(init=False, default_factory=lambda: torch.tensor(torch.inf))

    @cached_property
    def labels(self) -> list[Tensor]:
        return [victim.labels(self.clean) for victim in self.victims]

    def transformed(self, images: Tensor) -> Tensor:
        """What reaches the victims, if an attack proposes `images`."""
        return self.transform(self.clean, self.mask * (images - self.clean))

    def embed(self, images: Tensor) -> list[Tensor]:
        return [
            v.embed(images) if images.requires_grad else v.embed_without_grad(images) for v in self.victims
        ]

    def logits(self, embeddings: list[Tensor]) -> list[Tensor]:
        """Each victim's logits, with the margin added to the true class."""
        plain = [victim.head(embedding) for victim, embedding in zip(self.victims, embeddings, strict=True)]
        self.latest = self.logit_margins(plain).detach().amax(dim=0)
        pairs = zip(plain, self.labels, strict=True)
        return [
            logits + self.margin * functional.one_hot(labels, logits.shape[1]) for logits, labels in pairs
        ]

    def evaluate(self, images: Tensor) -> list[Tensor]:
        return self.logits(self.embed(self.transformed(images)))

    def logit_margins(self, logits: list[Tensor]) -> Tensor:
        """Victims by images. Negative where fooled."""
        return torch.stack(list(map(logit_margin, logits, self.labels, strict=True)))

    def cross_entropy(self, logits: list[Tensor]) -> Tensor:
        if len(logits) == 1:
            return functional.cross_entropy(logits[0], self.labels[0], reduction="none")
        # In a sum, a victim that is already fooled would drown a sure one. This follows the surest.
        return -self.logit_margins(logits).logsumexp(dim=0)


@dataclass(frozen=True)
class EotTransform:
    """A differentiable model of what happens to a perturbation between the attack and the victim.

    Optimising through its random draws is expectation over transformation (EOT).
    """

    zoom: float  # frame pixels to a crop pixel
    jitter: np.random.Generator | None = None  # shifts and scales the crop on every pass
    codec: Callable[[Tensor], Tensor] | None = None  # what a real encoder leaves of a perturbation

    def __call__(self, clean: Tensor, delta: Tensor) -> Tensor:
        size = delta.shape[-1]
        if self.codec is not None:  # a straight-through estimator
            delta = delta + (self.codec(delta.detach()) - delta.detach())
        elif self.zoom < 2:  # in a larger frame, the round trip loses nothing that the jitter does not
            round_trip = _round_trip(size, self.zoom)
            delta = resample(delta, round_trip, round_trip)
        if self.jitter is None:
            return clean + delta
        centred = (np.arange(size) - size / 2) * (1 + self.jitter.uniform(-JITTER_SCALE, JITTER_SCALE))
        shifts = size / 2 + self.jitter.uniform(-JITTER_PIXELS, JITTER_PIXELS, 2)
        return resample(clean + delta, *(bilinear_matrix(centred + shift, size) for shift in shifts))


@lru_cache(maxsize=64)
def _round_trip(size: int, zoom: float) -> Array:
    """The matrix that takes a row of the crop into the frame, and back."""
    in_frame = np.arange(0, size - 1, 1 / zoom) + 0.5 / zoom
    return bilinear_matrix(np.arange(size) * zoom - 0.5, len(in_frame)) @ bilinear_matrix(in_frame, size)


def bilinear_matrix(positions: Array, size: int) -> Array:
    """The matrix that reads a row of `size` pixels at these positions."""
    positions = np.clip(positions, 0, size - 1)
    before = np.minimum(positions.astype(int), size - 2)
    matrix = np.zeros((len(positions), size), np.float32)
    rows = np.arange(len(positions))
    matrix[rows, before] = before + 1 - positions
    matrix[rows, before + 1] = positions - before
    return matrix


def resample(images: Tensor, rows: Array, columns: Array) -> Tensor:
    """Apply a matrix to each axis. This is quicker than `grid_sample`, and its gradient is deterministic."""
    matrices = (torch.as_tensor(m, dtype=images.dtype, device=images.device) for m in (rows, columns))
    return _Resample.apply(images, *matrices)


class _Resample(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        context.matrices = rows, columns
        # With the pixels as its weights, each product brings the other axis last, and nothing is transposed.
        by_column = linear(columns.contiguous(), images.reshape(-1, images.shape[-1]))
        by_row = linear(rows.contiguous(), by_column.view(-1, images.shape[-2]))
        return by_row.view(len(rows), len(columns), *images.shape[:-2]).movedim((0, 1), (-2, -1)).contiguous()

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None, None]:
        return _Resample.apply(slopes, *(matrix.T for matrix in context.matrices)), None, None


def gradient_of(losses: Tensor, inputs: Tensor) -> Tensor:
    return torch.autograd.grad(losses.sum(), inputs)[0]


def expand_to_pixels(values: Tensor) -> Tensor:
    """Shape one value an image so that it broadcasts over N x C x H x W."""
    return values[:, None, None, None]


def project_linf(images: Tensor, clean: Tensor, epsilon: float) -> Tensor:
    return images.clamp(clean - epsilon, clean + epsilon).clamp(0, 1)


def to_tanh_space(images: Tensor) -> Tensor:
    """Carlini and Wagner's change of variables, under which any value is a valid pixel."""
    return torch.atanh((2 * images - 1) * (1 - 3e-7)).detach().requires_grad_()


def from_tanh_space(weights: Tensor) -> Tensor:
    return torch.sigmoid(2 * weights)  # (tanh + 1) / 2, several times as fast
