"""Luo et al., "Frequency-driven Imperceptible Adversarial Attack on Semantic Similarity", CVPR 2022.

https://arxiv.org/abs/2203.05151
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from uniattack_data.methods.adversarial._attack import Attack, Iterate
from uniattack_data.methods.adversarial._objective import Objective, from_tanh_space, to_tanh_space


class Ssah(Attack, frozen=True):
    """Pushes the embedding from the owner's towards a stranger's, with high frequencies only."""

    name = "ssah"
    seconds_per_key_frame = 4.5

    steps: int = Field(150, ge=1, description="Length of the schedule.")
    rate: float = Field(1e-3, gt=0, description="Adam's learning rate.")
    slack: float = Field(0.2, ge=0, description="The paper's m, which paces the two similarities.")
    low_frequency: float = Field(0.1, ge=0, description="Weight of the penalty on low frequencies.")

    @property
    def needs_donor(self) -> bool:
        return True  # as the negative: another frame of the clip would be the same person

    def stronger(self, failures: int) -> Self:
        # The finest frequencies do not survive resampling, so the coarser ones must cost less.
        coarser = {"rate": 4 * self.rate, "low_frequency": self.low_frequency / (2 + failures)}
        return self.model_copy(update=coarser)

    def steps_from(
        self, objective: Objective, rng: np.random.Generator, start: Iterate | None
    ) -> Iterator[Iterate]:
        assert objective.negatives is not None
        anchors = [functional.normalize(embedding) for embedding in objective.embed(objective.clean)]
        banks = [functional.normalize(embedding) for embedding in objective.embed(objective.negatives)]
        negatives = [
            bank[(anchor @ bank.T).argmin(dim=1)] for anchor, bank in zip(anchors, banks, strict=True)
        ]
        weights = to_tanh_space(start.images if start else objective.clean)
        optimiser = torch.optim.Adam([weights], self.rate, fused=True)
        for _ in range(self.steps):
            images = from_tanh_space(weights)
            embeddings = objective.embed(objective.transformed(images))
            unfooled = objective.logit_margins(objective.logits(embeddings)) >= 0
            yield Iterate(images.detach())
            loss = self.low_frequency * _low_frequency_change(images - objective.clean)
            for parts in zip(embeddings, anchors, negatives, unfooled, strict=True):
                loss = loss + self._similarity_loss(*parts)
            optimiser.zero_grad()
            loss.sum().backward()
            optimiser.step()
        yield Iterate(from_tanh_space(weights.detach()))

    def _similarity_loss(
        self, embedding: Tensor, anchor: Tensor, negative: Tensor, unfooled: Tensor
    ) -> Tensor:
        near, far = (functional.cosine_similarity(embedding, other) for other in (anchor, negative))
        loss = (near.detach() - self.slack).relu() * near - (1 + self.slack - far.detach()).relu() * far
        # The paper's hinge closes while two faces still match, so it stays open until the victim is fooled.
        return torch.where(unfooled, loss, loss.relu())


def _low_frequency_change(delta: Tensor) -> Tensor:
    """Haar's low-pass reconstruction is each 2 x 2 block's mean, four times over."""
    means = functional.avg_pool2d(delta, 2)
    losses = functional.smooth_l1_loss(means, torch.zeros_like(means), reduction="none")
    return 4 * losses.flatten(1).sum(dim=1)


METHOD = Ssah
