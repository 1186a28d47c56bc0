"""The interface of the three reenactment networks: estimate motions, then animate a source with them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from uniattack_data.core.errors import BuildError
from uniattack_data.inference.optimise import inference
from uniattack_data.inference.precision import at_safe_precision, precision_for, probes
from uniattack_data.networks.reenactment.rewrites import optimise_reenactment
from uniattack_data.weights import WeightsError
from uniattack_data.weights.checkpoints import read_checkpoint, tensors_of

SIDE = 256


@dataclass(frozen=True)
class Sizes:
    """What the authors' configuration files set, and a checkpoint's shapes give away."""

    width: int
    motion_width: int
    levels: int
    points: int

    @classmethod
    def of(cls, generator: Mapping[str, Tensor], detector: Mapping[str, Tensor]) -> Sizes:
        stem = "dense_motion_network.hourglass.decoder.up_blocks."
        levels = sum(key.startswith(stem) and key.endswith("conv.weight") for key in generator)
        motion_width = len(generator[f"{stem}{levels - 1}.conv.bias"])
        return cls(len(generator["first.conv.bias"]), motion_width, levels, len(detector["kp.bias"]))


def read_networks(path: Path, *entries: str) -> list[dict[str, Tensor]]:
    checkpoint = read_checkpoint(path)
    return [tensors_of(checkpoint, path, entry) for entry in entries]


@contextmanager
def building_from(path: Path, method: str) -> Iterator[None]:
    """Build empty layers, to sizes that are read from this file."""
    try:
        with torch.device("meta"):
            yield
    except (LookupError, TypeError) as error:
        raise WeightsError(path, f"is the wrong file: it is not a checkpoint of {method}.") from error


class Animator(nn.Module, ABC):
    """Images are N x 3 x H x W in 0..1. A motion is one row of numbers an image, and stays on the CPU."""

    variant: str
    pose_free: ClassVar[int] = 0  # how many of an expression's first numbers a turn of the head leaves alone
    generator: nn.Module
    device = "cpu"
    precision = "float32"

    def ready(self, device: str, precision: str | None = None) -> Animator:
        """After loading. Only the generator may lose precision: a keypoint's error moves the whole face."""
        self.device = device
        self.precision = precision or precision_for(device)
        for part in self.children():
            optimise_reenactment(part, device, self.precision if part is self.generator else "float32")
        return self

    def estimate_motion(self, images: Tensor) -> Tensor:
        """Each image's keypoints or pose, as one row."""
        with inference(self.device, "float32"):
            motions = self._estimate_motion(images.contiguous(memory_format=torch.channels_last)).cpu()
        if not motions.isfinite().all():
            raise BuildError("The network's keypoints are not numbers: its weights are wrong.")
        return motions

    def animate(self, image: Tensor, motion: Tensor) -> Callable[[Tensor], Tensor]:
        """Do once whatever depends only on this source. Returns a function from motions to images."""
        with inference(self.device, "float32"):
            render = self._animate(image, motion.to(self.device))
        return inference(self.device, "float32")(lambda motions: render(motions.to(self.device)))

    @abstractmethod
    def _estimate_motion(self, images: Tensor) -> Tensor: ...

    @abstractmethod
    def _animate(self, image: Tensor, motion: Tensor) -> Callable[[Tensor], Tensor]:
        """It and its result are called in float32, and switch to `precision` around the generator."""

    @abstractmethod
    def expression(self, motions: Tensor, reference: Tensor) -> Tensor:
        """How motions differ from one reference, less what is plainly the head's own movement."""

    @abstractmethod
    def with_expression(self, motions: Tensor, reference: Tensor, expression: Tensor) -> Tensor:
        """The reference's face with this expression, on the heads of `motions`."""


def safely_ready(name: str, load: Callable[[], Animator], device: str) -> Animator:
    def read() -> Animator:
        animator = load().eval().requires_grad_(False).to(device)
        animator.device = device
        return animator

    def run(animator: Animator) -> Tensor:
        motion = animator.estimate_motion(picture := probes(1, SIDE, device))
        return animator.animate(picture, motion)(motion)

    return at_safe_precision(
        name, precision_for(device), read, lambda animator, precision: animator.ready(device, precision), run
    )
