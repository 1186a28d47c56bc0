"""The one interface between an attack and its victims. Losses are per image, so nothing couples a batch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from uniattack_data.methods.adversarial._victims import Victim, lead


@dataclass
class Goal:
    """Fool every victim by `margin` logits, starting from a batch of clean crops in 0..1."""

    victims: list[Victim]
    clean: Tensor
    mask: Tensor | float = 1.0
    road: Callable[[Tensor, Tensor], Tensor] = torch.add
    margin: float = 0.0
    strangers: Tensor | None = None  # crops of somebody else
    # The worst victim's lead at the latest evaluation, without the margin.
    latest: Tensor = field(init=False, default_factory=lambda: torch.tensor(torch.inf))

    @cached_property
    def labels(self) -> list[Tensor]:
        return [victim.labels(self.clean) for victim in self.victims]

    def seen(self, images: Tensor) -> Tensor:
        """What reaches the victims, if an attack proposes `images`."""
        return self.road(self.clean, self.mask * (images - self.clean))

    def embed(self, seen: Tensor) -> list[Tensor]:
        return [victim.embed(seen) if seen.requires_grad else victim.peek(seen) for victim in self.victims]

    def logits(self, embeddings: list[Tensor]) -> list[Tensor]:
        """Each victim's logits, with the margin added to the true class."""
        plain = [victim.head(embedding) for victim, embedding in zip(self.victims, embeddings, strict=True)]
        self.latest = self.leads(plain).detach().amax(dim=0)
        return [
            z + self.margin * functional.one_hot(y, z.shape[1])
            for z, y in zip(plain, self.labels, strict=True)
        ]

    def evaluate(self, images: Tensor) -> list[Tensor]:
        return self.logits(self.embed(self.seen(images)))

    def leads(self, logits: list[Tensor]) -> Tensor:
        """Victims by images. Negative where fooled."""
        return torch.stack([lead(z, y) for z, y in zip(logits, self.labels, strict=True)])

    def cross_entropy(self, logits: list[Tensor]) -> Tensor:
        if len(logits) == 1:
            return functional.cross_entropy(logits[0], self.labels[0], reduction="none")
        # In a sum, a victim that is already fooled would drown a sure one. This follows the surest.
        return -self.leads(logits).logsumexp(dim=0)


def gradient(losses: Tensor, of: Tensor) -> Tensor:
    return torch.autograd.grad(losses.sum(), of)[0]


def each(values: Tensor) -> Tensor:
    """Shape one value an image so that it broadcasts over pixels."""
    return values[:, None, None, None]


def within(images: Tensor, clean: Tensor, epsilon: float) -> Tensor:
    return images.clamp(clean - epsilon, clean + epsilon).clamp(0, 1)


def to_tanh_space(images: Tensor) -> Tensor:
    return torch.atanh((2 * images - 1) * (1 - 3e-7)).detach().requires_grad_()


def from_tanh_space(weights: Tensor) -> Tensor:
    return (torch.tanh(weights) + 1) / 2
