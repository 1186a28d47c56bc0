"""TI-DI-AITM: Zou et al., "Making Adversarial Examples More Transferable and Indistinguishable", 2022."""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from uniattack_data.methods.adversarial._attack import Attack, Goal

KERNEL_SIGMAS = 3


class Fgtm(Attack, frozen=True):
    """Adam-like tanh steps on blurred gradients of randomly resized faces."""

    name = "fgtm"

    epsilon: float = Field(16, gt=0, le=255, description="Largest change of a pixel, in grey levels.")
    steps: int = Field(10, ge=1, description="Length of the schedule.")
    mu1: float = Field(1.5, gt=0, description="Weight of each gradient in the first moment.")
    mu2: float = Field(1.9, gt=0, description="Weight of each squared gradient in the second moment.")
    beta1: float = Field(0.9, gt=0, lt=1, description="Shapes the growth of the step size.")
    beta2: float = Field(0.99, gt=0, lt=1, description="Shapes the growth of the step size.")
    gain: float = Field(1.3, gt=0, description="Scale inside the tanh.")
    kernel_radius: int = Field(4, ge=0, le=32, description="Radius of the gradient's blur; 0 is none.")
    enlargement: float = Field(330 / 299, ge=1, le=2, description="Largest random resize; 1 is none.")

    def iterates(self, goal: Goal, start: Tensor, rng: np.random.Generator) -> Iterator[Tensor]:
        epsilon, times = self.epsilon / 255, np.arange(1, self.steps + 1)
        weights = (1 - self.beta1**times) / np.sqrt(1 - self.beta2**times)
        low, high = (goal.clean - epsilon).clamp(min=0), (goal.clean + epsilon).clamp(max=1)
        images, first, second = start, torch.zeros_like(start), torch.zeros_like(start)
        for step_size in epsilon * weights / weights.sum():
            images = images.detach().requires_grad_()
            loss = goal.cross_entropy(self._resized(goal.seen(images), rng))
            gradient = self._blurred(torch.autograd.grad(loss, images)[0])
            first, second = first + self.mu1 * gradient, second + self.mu2 * gradient**2
            step = torch.tanh(self.gain * first / (second.sqrt() + 1e-7))
            images = (images.detach() + float(step_size) * step).clamp(low, high)
            yield images

    def _resized(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        size = images.shape[-1]
        canvas = round(size * self.enlargement)
        if canvas == size:
            return images
        side = int(rng.integers(size, canvas))
        left, top = map(int, rng.integers(canvas - side, size=2))
        padding = (left, canvas - side - left, top, canvas - side - top)
        return functional.interpolate(functional.pad(functional.interpolate(images, side), padding), size)

    def _blurred(self, gradient: Tensor) -> Tensor:
        radius = self.kernel_radius
        taps = torch.exp(-(torch.linspace(-KERNEL_SIGMAS, KERNEL_SIGMAS, 2 * radius + 1) ** 2) / 2)
        kernel = torch.outer(taps, taps).to(gradient.device) / taps.sum() ** 2
        return functional.conv2d(gradient, kernel.expand(3, 1, -1, -1), padding=radius, groups=3)


METHOD = Fgtm
