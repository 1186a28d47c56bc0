"""After Wang et al., "Demiguise Attack: Crafting Invisible Semantic Adversarial Perturbations with Perceptual
Similarity", IJCAI 2021. There is no official code, and the default settings are ours."""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import Field

from uniattack_data.methods.adversarial._attack import Attack, Step
from uniattack_data.methods.adversarial._goal import Goal, each, from_tanh_space, to_tanh_space
from uniattack_data.methods.adversarial._lpips import Trunk, perceptual
from uniattack_data.weights.timm_models import weights_hash


class Demiguise(Attack, frozen=True):
    """The change that fools while staying nearest in LPIPS."""

    name = "demiguise"

    steps: int = Field(100, ge=1, description="Length of the schedule.")
    rate: float = Field(0.01, gt=0, description="Adam's learning rate.")
    weight: float = Field(1, gt=0, description="Of fooling, against LPIPS.")
    trunk: Trunk = Field(
        "alex", description="LPIPS's network: alex or vgg. resnet18 is not calibrated LPIPS."
    )

    def weights(self) -> dict[str, str]:
        return {f"perceptual-{self.trunk}": weights_hash(perceptual(self.trunk, "cpu"))}

    def steps_from(self, goal: Goal, rng: np.random.Generator, start: Step | None) -> Iterator[Step]:
        distance_to = perceptual(self.trunk, str(goal.clean.device)).distance_from(goal.clean)
        weights = to_tanh_space(start.images if start else goal.clean)
        optimiser = torch.optim.Adam([weights], self.rate)
        best, nearest = goal.clean, torch.full((len(weights),), torch.inf, device=weights.device)
        for _ in range(self.steps):
            images = from_tanh_space(weights)
            leads = goal.leads(goal.evaluate(images))
            yield Step(images.detach())
            distance = distance_to(goal.clean + goal.mask * (images - goal.clean))
            better = (leads < 0).all(dim=0) & (distance < nearest)
            best, nearest = (
                torch.where(each(better), images.detach(), best),
                torch.where(better, distance.detach(), nearest),
            )
            optimiser.zero_grad()
            (distance + self.weight * leads.relu().sum(dim=0)).sum().backward()
            optimiser.step()
        yield Step(torch.where(each(nearest.isfinite()), best, from_tanh_space(weights.detach())))


METHOD = Demiguise
