"""After Wang et al., "Demiguise Attack: Crafting Invisible Semantic Adversarial Perturbations with Perceptual
Similarity", IJCAI 2021. There is no official code, and the default settings are ours.

https://arxiv.org/abs/2107.01396
"""

from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from uniattack_data.core.errors import BuildError, is_disk_full
from uniattack_data.inference.packed import pack_convolutions
from uniattack_data.methods.adversarial._attack import Attack, Iterate
from uniattack_data.methods.adversarial._objective import (
    Objective,
    expand_to_pixels,
    from_tanh_space,
    to_tanh_space,
)
from uniattack_data.methods.adversarial._victims import freeze
from uniattack_data.weights.checkpoints import read_checkpoint
from uniattack_data.weights.timm_models import IMAGENET_MEAN, IMAGENET_STD, timm_model, weights_hash

Trunk = Literal["alex", "vgg", "resnet18"]

TAPS = {"alex": (1, 4, 7, 9, 11), "vgg": (3, 8, 15, 22, 29), "resnet18": (2, 4, 5, 6, 7)}


class Lpips(nn.Module):
    """The perceptual distance of Zhang et al. (2018), with the clean image's features computed once."""

    def __init__(self, layers: nn.Sequential, trunk: Trunk) -> None:
        super().__init__()
        self.taps = TAPS[trunk]
        self.layers = layers[: self.taps[-1] + 1]
        # As buffers, these are part of the hash that goes into a sample's key.
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD)[:, None, None])
        self.channel_weights = nn.ParameterList(_channel_weights(trunk))

    def features(self, images: Tensor) -> list[Tensor]:
        maps = (images - self.mean) / self.std
        tapped = []
        for place, layer in enumerate(self.layers):
            maps = layer(maps)
            if place in self.taps:
                tapped.append(maps * (maps.square().sum(dim=1, keepdim=True) + 1e-12).rsqrt())
        return tapped

    def distance_from(self, clean: Tensor) -> Callable[[Tensor], Tensor]:
        before = self.features(clean)

        def distance(images: Tensor) -> Tensor:
            parts = zip(self.features(images), before, self.channel_weights, strict=True)
            by_layer = [(weight * (a - b) ** 2).sum(dim=1).mean(dim=(1, 2)) for a, b, weight in parts]
            return torch.stack(by_layer).sum(dim=0)

        return distance


@cache
def _lpips(trunk: Trunk, device: str) -> Lpips:
    network = freeze(Lpips(_layers(trunk), trunk), device)
    if device == "cpu":
        pack_convolutions(network)
    return network


def _layers(trunk: Trunk) -> nn.Sequential:
    if trunk == "vgg":
        return nn.Sequential(*timm_model("vgg16.tv_in1k").get_submodule("features").children())
    if trunk == "resnet18":
        return nn.Sequential(*timm_model("resnet18.a1_in1k").children())
    from torchvision.models import AlexNet_Weights, alexnet

    try:
        return alexnet(weights=AlexNet_Weights.IMAGENET1K_V1).features
    except (OSError, RuntimeError) as error:
        if is_disk_full(error):
            raise
        raise BuildError(
            f"LPIPS's AlexNet could not be downloaded: put {AlexNet_Weights.IMAGENET1K_V1.url} in "
            f"{torch.hub.get_dir()}/checkpoints, or choose --set demiguise.trunk=vgg."
        ) from error


def _channel_weights(trunk: Trunk) -> list[Tensor]:
    if trunk == "resnet18":  # LPIPS has none for it
        return [torch.tensor(1 / channels) for channels in (64, 64, 128, 256, 512)]
    path = distribution("lpips").locate_file(f"lpips/weights/v0.1/{trunk}.pth")
    weights = read_checkpoint(Path(str(path)))
    return [weights[f"lin{place}.model.1.weight"] for place in range(len(TAPS[trunk]))]


class Demiguise(Attack, frozen=True):
    """The change that fools while staying nearest in LPIPS."""

    name = "demiguise"
    seconds_per_key_frame = 25

    steps: int = Field(100, ge=1, description="Length of the schedule.")
    rate: float = Field(0.01, gt=0, description="Adam's learning rate.")
    weight: float = Field(1, gt=0, description="Of fooling, against LPIPS.")
    trunk: Trunk = Field(
        "alex", description="LPIPS's network: alex or vgg. resnet18 is not calibrated LPIPS."
    )

    def weights(self) -> dict[str, str]:
        return {f"perceptual-{self.trunk}": weights_hash(_lpips(self.trunk, "cpu"))}

    def steps_from(
        self, objective: Objective, rng: np.random.Generator, start: Iterate | None
    ) -> Iterator[Iterate]:
        distance_to = _lpips(self.trunk, str(objective.clean.device)).distance_from(objective.clean)
        weights = to_tanh_space(start.images if start else objective.clean)
        optimiser = torch.optim.Adam([weights], self.rate)
        best = objective.clean
        nearest = torch.full((len(weights),), torch.inf, device=weights.device)
        for _ in range(self.steps):
            images = from_tanh_space(weights)
            logit_margins = objective.logit_margins(objective.evaluate(images))
            yield Iterate(images.detach())
            distance = distance_to(objective.clean + objective.mask * (images - objective.clean))
            better = (logit_margins < 0).all(dim=0) & (distance < nearest)
            best = torch.where(expand_to_pixels(better), images.detach(), best)
            nearest = torch.where(better, distance.detach(), nearest)
            optimiser.zero_grad()
            (distance + self.weight * logit_margins.relu().sum(dim=0)).sum().backward()
            optimiser.step()
        yield Iterate(
            torch.where(expand_to_pixels(nearest.isfinite()), best, from_tanh_space(weights.detach()))
        )


METHOD = Demiguise
