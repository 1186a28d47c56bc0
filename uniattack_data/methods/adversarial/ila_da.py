"""Yan, Cheung and Yeung, "ILA-DA: Improving Transferability of Intermediate Level Attack with Data
Augmentation", ICLR 2023.

https://openreview.net/forum?id=OM7doLjQbOQ
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from uniattack_data.methods.adversarial._attack import Attack, Iterate
from uniattack_data.methods.adversarial._objective import (
    Objective,
    bilinear_matrix,
    expand_to_pixels,
    gradient_of,
    project_linf,
    resample,
)

TRANSLATE, ROTATE, CROP = range(3)
REFINING_STEPS = 30


class IlaDa(Attack, frozen=True):
    """Enlarges a first attack's effect on intermediate features, under learned augmentations."""

    name = "ila-da"
    seconds_per_key_frame = 1.8

    epsilon: float = Field(7.65, ge=1, le=255, description="Largest change of a pixel, in grey levels.")
    step_size: float = Field(1, gt=0, description="Of each sign step, in grey levels.")
    first_steps: int = Field(10, ge=1, description="Steps of the first attack, on cross-entropy.")
    steps: int = Field(50, ge=0, description="Steps on the intermediate features.")
    depth: float = Field(
        0.5, gt=0, le=1, description="Where the features are taken, as a share of the blocks."
    )
    choice_rate: float = Field(5e-5, ge=0, description="Learning rate of the choice of augmentation.")
    translation: float = Field(0.1, ge=0, le=1, description="Largest shift, as a share of the side.")
    rotation: float = Field(90, ge=0, le=180, description="Largest turn, in degrees.")
    crop_area: float = Field(0.95, gt=0, le=1, description="Share of the area that a crop keeps.")

    @property
    def budget(self) -> float:
        return self.epsilon

    def stronger(self, failures: int) -> Self:
        # The budget cannot grow, so a frame that fails gets more and finer steps.
        finer = {"first_steps": REFINING_STEPS * (1 + failures), "step_size": self.step_size / (1 + failures)}
        return self.model_copy(update=finer)

    def steps_from(
        self, objective: Objective, rng: np.random.Generator, start: Iterate | None
    ) -> Iterator[Iterate]:
        images = start.images if start else objective.clean
        for _ in range(self.first_steps):
            before = images.detach().requires_grad_()
            loss = objective.cross_entropy(objective.evaluate(before))
            yield Iterate(images)
            images = self._ascend(objective, images, gradient_of(loss, before))
        # The second phase never looks at the logits, so it cannot mend a frame that has stopped fooling.
        if start is None:
            images = self._enlarge(objective, images, 2 * objective.clean - before.detach(), rng)
        yield Iterate(images)

    def _ascend(self, objective: Objective, images: Tensor, gradient: Tensor) -> Tensor:
        return project_linf(
            images + self.step_size / 255 * gradient.sign(), objective.clean, self.epsilon / 255
        )

    def _enlarge(
        self, objective: Objective, images: Tensor, base: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """The second phase: push the features further along their change from `base` to `images`."""
        reference = images
        count = len(images)
        choice = torch.ones(count, 3, requires_grad=True)
        optimiser = torch.optim.SGD(
            [choice], self.choice_rate, momentum=0.9, weight_decay=5e-4, nesterov=True
        )
        base = objective.transformed(base)
        for _ in range(self.steps):
            # A straight-through Gumbel-softmax picks each image's augmentation.
            soft = (choice + torch.from_numpy(rng.gumbel(size=(count, 3))).float()).softmax(dim=1)
            hard = torch.eye(3)[soft.argmax(dim=1)]
            gates = (hard - soft.detach() + soft).to(images.device)
            leaf = images.detach().requires_grad_()
            views = torch.stack([base, objective.transformed(reference), objective.transformed(leaf)], dim=1)
            kinds = hard.argmax(dim=1).tolist()
            views = torch.stack([self._augment(*pair, rng) for pair in zip(views, kinds, strict=True)])
            chosen = gates * hard.to(images.device)
            current = expand_to_pixels(chosen.sum(dim=1)) * views[:, 2] + expand_to_pixels(
                (gates - chosen).sum(dim=1)
            )
            with torch.no_grad():
                fixed = self._features(objective, views[:, :2].flatten(0, 1)).unflatten(0, (count, 2))
            wanted = fixed[:, 1] - fixed[:, 0]
            reached = self._features(objective, current) - fixed[:, 0]
            optimiser.zero_grad()
            (-(wanted * reached).sum()).backward()
            optimiser.step()
            assert leaf.grad is not None
            images = self._ascend(objective, images, -leaf.grad)
            old = wanted.norm(dim=1)
            new = reached.detach().norm(dim=1)
            reference = reference.lerp(images, expand_to_pixels(new / (new + old + 1e-12)))
        return images

    def _features(self, objective: Objective, transformed: Tensor) -> Tensor:
        return torch.cat(
            [victim.features(transformed, self.depth).flatten(1) for victim in objective.victims], dim=1
        )

    def _augment(self, views: Tensor, kind: int, rng: np.random.Generator) -> Tensor:
        """One random transform, the same for every view of an image."""
        size = views.shape[-1]
        places = np.arange(size)
        if kind == CROP:
            # Both sides must fit, which leaves the aspect little room.
            aspect = self.crop_area ** rng.uniform(-1, 1)
            sides = np.rint(size * np.sqrt(self.crop_area * np.array([aspect, 1 / aspect]))).astype(int)
            matrices = []
            for side in sides:
                inside = np.clip((places + 0.5) * side / size - 0.5, 0, side - 1)
                matrices.append(bilinear_matrix(rng.integers(size - side + 1) + inside, size))
            return resample(views, *matrices)
        # Both are drawn for either kind. Points are complex numbers.
        offset = np.rint(size * rng.uniform(-self.translation, self.translation, 2)) @ (1, 1j)
        angle = np.radians(rng.uniform(-self.rotation, self.rotation))
        shift = offset if kind == TRANSLATE else 0
        turn = np.exp(1j * angle) if kind == ROTATE else 1
        centre = (size - 1) / 2 * (1 + 1j)
        source = (places + 1j * places[:, None] - centre - shift) * turn + centre
        y, x = torch.tensor(np.rint([source.imag, source.real]), dtype=torch.long, device=views.device)
        in_view = (y >= 0) & (y < size) & (x >= 0) & (x < size)
        pixels = (y * size + x).where(in_view, 0).flatten()
        return views.flatten(-2).gather(-1, pixels.expand(*views.shape[:-2], -1)).view_as(views) * in_view


METHOD = IlaDa
