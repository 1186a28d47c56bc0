"""Rony et al., "Augmented Lagrangian Adversarial Attacks", ICCV 2021, with the L2 distance."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from uniattack_data.methods.adversarial._attack import Attack, Step
from uniattack_data.methods.adversarial._goal import Goal, each, gradient

LOGIT_TOLERANCE = 1e-4
MULTIPLIER_RANGE = (1e-6, 1e12)
BISECTIONS = 20
REFINING_STEPS = 100


class Alma(Attack, frozen=True):
    """The smallest change in L2 that fools, by an augmented Lagrangian."""

    name = "alma"

    steps: int = Field(1000, ge=1, description="Length of the schedule.")
    first_step: float = Field(
        0.1, gt=0, le=10, description="L2 length of the first step, which sets the rate."
    )
    rate_reduction: float = Field(0.01, gt=0, le=1, description="Share of the rate left at the end.")
    alpha: float = Field(0.9, ge=0, lt=1, description="Memory of the multiplier, RMSProp and momentum.")
    mu: float = Field(1, gt=0, description="First multiplier of the penalty.")
    rho: float = Field(1, gt=0, description="First steepness of the penalty.")
    check_steps: int = Field(10, ge=1, description="Steps between checks for progress.")
    tau: float = Field(
        0.95, gt=0, le=1, description="The constraint must shrink to this share between checks."
    )
    gamma: float = Field(1.2, ge=1, description="Growth of the steepness when it does not.")

    def stronger(self, failures: int) -> Self:
        return self.model_copy(update={"steps": REFINING_STEPS})

    def steps_from(self, goal: Goal, rng: np.random.Generator, start: Step | None) -> Iterator[Step]:
        clean = goal.clean
        images = start.images if start else clean
        ones = torch.ones(len(clean), device=clean.device)
        mu, rho = start.state if start and start.state is not None else self.mu * ones, self.rho * ones
        best, best_distance, found_at = clean, torch.inf * ones, (self.steps + 1) * ones
        squares, momentum = torch.ones_like(clean), torch.zeros_like(clean)
        for step in range(self.steps):
            tracked = images.detach().requires_grad_()
            constraint, distance = _constraint(goal, tracked), (tracked - clean).flatten(1).norm(dim=1)
            yield Step(images, mu)
            now = constraint.detach()
            if step == 0:
                checkpoint = now
            else:
                if (step + 1) % self.check_steps == 0:
                    stalled = (found_at > self.steps) & (now >= self.tau * checkpoint)
                    rho, checkpoint = torch.where(stalled, self.gamma * rho, rho), now
                mu = mu.lerp(_penalty_slope(now, rho, mu), 1 - self.alpha).clamp(*MULTIPLIER_RANGE)
            better = (now < 0) & (distance < best_distance)
            best, best_distance = (
                torch.where(each(better), images, best),
                torch.where(better, distance.detach(), best_distance),
            )
            found_at = torch.where(now < 0, found_at.clamp(max=step), found_at)
            slope = gradient(_penalty_slope(now, rho, mu) * constraint + (distance if step else 0), tracked)
            if step == 0:
                rate = _rate_for(images, slope, self.first_step)
            decay = self.rate_reduction ** ((step - found_at).clamp(min=0) / (self.steps - found_at))
            squares = self.alpha * squares + (1 - self.alpha) * slope**2
            momentum = self.alpha * momentum + slope / (squares.sqrt() + 1e-8)
            images = (images - each(rate * decay) * momentum).clamp(0, 1)
        # The reference returns the clean image on failure. The last iterate is a better place to go on from.
        yield Step(torch.where(each(best_distance.isfinite()), best, images), mu)


def _constraint(goal: Goal, images: Tensor) -> Tensor:
    """The difference-of-logits ratio of the victim that is furthest from fooled."""
    logits = goal.evaluate(images)
    tops = torch.stack([victim_logits.topk(3).values for victim_logits in logits])
    return ((goal.leads(logits) + LOGIT_TOLERANCE) / (tops[..., 0] - tops[..., 2] + 1e-8)).amax(dim=0)


def _penalty_slope(constraint: Tensor, rho: Tensor, mu: Tensor) -> Tensor:
    """The derivative of the paper's penalty P2."""
    violated = mu + 2 * mu * rho * constraint + (rho * constraint) ** 2 / 2
    return torch.where(constraint >= 0, violated, mu / (1 - rho * constraint.clamp(max=0)) ** 2)


def _rate_for(images: Tensor, slope: Tensor, length: float) -> Tensor:
    """The rate at which one step, clipped to valid pixels, has this L2 length."""
    low = length / slope.flatten(1).norm(dim=1).clamp(min=1e-6)  # exact, if nothing is clipped
    high = 16 * low
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        too_long = ((images - each(middle) * slope).clamp(0, 1) - images).flatten(1).norm(dim=1) > length
        low, high = torch.where(too_long, low, middle), torch.where(too_long, middle, high)
    return (low + high) / 2


METHOD = Alma
