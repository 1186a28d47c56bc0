"""Duan et al., "AdvDrop: Adversarial Attack to DNNs by Dropping Information", ICCV 2021.

https://arxiv.org/abs/2108.09034
"""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from uniattack_data.core.records import Array
from uniattack_data.methods.adversarial._attack import Attack, Iterate
from uniattack_data.methods.adversarial._objective import Objective, expand_to_pixels, gradient_of, resample

BLOCK = 8


class AdvDrop(Attack, frozen=True):
    """Drops detail: learns a quantisation step for every DCT coefficient of every block."""

    name = "advdrop"
    seconds_per_key_frame = 2.2

    steps: int = Field(40, ge=1, description="Most steps; an image stops once it fools.")
    q_min: float = Field(5, gt=0, description="Finest quantisation step.")
    q_max: float = Field(40, gt=0, description="Coarsest quantisation step, and where all start.")
    softness: float = Field(0.1, gt=0, lt=1, description="Of the rounding at first; it falls towards 0.")
    rate: float = Field(1, gt=0, description="How far a quantisation step moves each time.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.q_min > self.q_max:
            raise ValueError("q_min is above q_max")
        return self

    def stronger(self, failures: int) -> Self:
        # Inside a face mask, the published steps drop too little for a recogniser to notice.
        coarser = {"q_max": 3.25 * self.q_max, "rate": 8 * self.rate, "softness": self.softness / 100}
        return self.model_copy(update=coarser | {"steps": self.steps * (2 + failures) // 2})

    def steps_from(
        self, objective: Objective, rng: np.random.Generator, start: Iterate | None
    ) -> Iterator[Iterate]:
        basis = _block_dct(objective.clean.shape[-1])
        coefficients = resample(255 * objective.clean - 128, basis, basis)
        # A table suits only the coefficients that it was learned on, so a start is of no use.
        table = torch.full_like(coefficients, self.q_max)
        result = objective.clean
        done = torch.zeros(len(result), dtype=torch.bool, device=result.device)
        for step in range(self.steps):
            table = table.detach().requires_grad_()
            kept = table * _soft_round(coefficients / table, self.softness * (1 - step / self.steps))
            images = ((resample(kept, basis.T, basis.T) + 128) / 255).clamp(0, 1)
            logits = objective.evaluate(images)
            result = torch.where(expand_to_pixels(done), result, images.detach())
            if start is None or step + 1 == self.steps:
                # Starting again is costly, so it runs to the end, which lasts for more frames.
                yield Iterate(result)
            if start is None:
                done = done | (objective.logit_margins(logits) < 0).all(dim=0)
                if done.all():
                    return
            gradient = gradient_of(objective.cross_entropy(logits), table)
            table = (table + self.rate * gradient.sign()).clamp(self.q_min, self.q_max)


def _block_dct(size: int) -> Array:
    """The orthonormal 8-point DCT, repeated along the diagonal."""
    points = np.arange(BLOCK)
    block = np.cos(np.pi * points[:, None] * (points + 0.5) / BLOCK)
    return np.kron(np.eye(size // BLOCK), block / np.linalg.norm(block, axis=1, keepdims=True))


def _soft_round(values: Tensor, softness: float) -> Tensor:
    middle = values.floor() + 0.5
    return middle + torch.tanh(math.log(2 / softness - 1) * (values - middle)) / (2 * (1 - softness))


METHOD = AdvDrop
