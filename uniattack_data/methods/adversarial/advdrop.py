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
from torch.nn import functional

from uniattack_data.core.records import Array
from uniattack_data.methods.adversarial._attack import Attack, Iterate
from uniattack_data.methods.adversarial._objective import Objective, expand_to_pixels, gradient_of, resample

BLOCK = 8
FIRST_LOOK = 0.25  # of the steps
LEAST_PACE = 0.5  # of the steady pace that would reach the aim with the last step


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

    def is_hopeless(self, steps_taken: int, progress: float) -> bool:
        # It speeds up towards the end, but not by enough to make up for so slow a start.
        return steps_taken >= FIRST_LOOK * self.steps and progress < LEAST_PACE * steps_taken / self.steps

    def steps_from(
        self, objective: Objective, rng: np.random.Generator, start: Iterate | None
    ) -> Iterator[Iterate]:
        basis = _block_dct(objective.clean.shape[-1])
        coefficients = resample(255 * objective.clean - 128, basis, basis)
        inverse = (basis.T / np.sqrt(255)).astype(np.float32, order="C")  # back to 0..1 over both axes
        # A table suits only the coefficients that it was learned on, so a start is of no use.
        table = torch.full_like(coefficients, self.q_max)
        result = objective.clean
        done = torch.zeros(len(result), dtype=torch.bool, device=result.device)
        for step in range(self.steps):
            kept, slope = _quantised(coefficients, table, self.softness * (1 - step / self.steps))
            images = functional.hardtanh(resample(kept.requires_grad_(), inverse, inverse) + 128 / 255, 0, 1)
            logits = objective.evaluate(images)
            if start is None:
                result = torch.where(expand_to_pixels(done), result, images.detach())
                yield Iterate(result)
                done = done | (objective.logit_margins(logits) < 0).all(dim=0)
                if done.all():
                    return
            if step + 1 == self.steps:
                break
            gradient = slope * gradient_of(objective.cross_entropy(logits), kept)
            table = table.add_(gradient.sign_(), alpha=self.rate).clamp_(self.q_min, self.q_max)
        if start is not None:  # starting again is costly, so it runs to the end, which lasts for more frames
            yield Iterate(images.detach())


def _block_dct(size: int) -> Array:
    """The orthonormal 8-point DCT, repeated along the diagonal."""
    points = np.arange(BLOCK)
    block = np.cos(np.pi * points[:, None] * (points + 0.5) / BLOCK)
    return np.kron(np.eye(size // BLOCK), block / np.linalg.norm(block, axis=1, keepdims=True))


def _quantised(coefficients: Tensor, table: Tensor, softness: float) -> tuple[Tensor, Tensor]:
    """The coefficients rounded softly to multiples of the table, and their derivative by the table.

    The paper's tanh is written as a sigmoid, which is several times as fast.
    """
    steepness = 2 * math.log(2 / softness - 1)
    ratios = coefficients / table
    middle = ratios.floor().add_(0.5)
    rise = (ratios - middle).mul_(steepness).sigmoid_()
    rounded = middle.add_(rise - 0.5, alpha=1 / (1 - softness))
    return table * rounded, rounded.addcmul(ratios, rise * (1 - rise), value=-steepness / (1 - softness))


METHOD = AdvDrop
