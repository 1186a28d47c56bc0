"""Yan, Cheung and Yeung, "ILA-DA: Improving Transferability of Intermediate Level Attack with Data
Augmentation", ICLR 2023."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from uniattack_data.methods.adversarial._attack import Attack, Step
from uniattack_data.methods.adversarial._goal import Goal, each, gradient, within
from uniattack_data.methods.adversarial._road import resample, sampler

TRANSLATE, ROTATE, CROP = range(3)
REFINING_STEPS = 30


class IlaDa(Attack, frozen=True):
    """Enlarges a first attack's effect on intermediate features, under learned augmentations."""

    name = "ila-da"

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

    def steps_from(self, goal: Goal, rng: np.random.Generator, start: Step | None) -> Iterator[Step]:
        images = start.images if start else goal.clean
        for _ in range(self.first_steps):
            before = images.detach().requires_grad_()
            loss = goal.cross_entropy(goal.evaluate(before))
            yield Step(images)
            images = self._ascend(goal, images, gradient(loss, before))
        # The second phase never looks at the logits, so it cannot mend a frame that has stopped fooling.
        yield Step(images if start else self._enlarge(goal, images, 2 * goal.clean - before.detach(), rng))

    def _ascend(self, goal: Goal, images: Tensor, slope: Tensor) -> Tensor:
        return within(images + self.step_size / 255 * slope.sign(), goal.clean, self.epsilon / 255)

    def _enlarge(self, goal: Goal, images: Tensor, base: Tensor, rng: np.random.Generator) -> Tensor:
        reference, count = images, len(images)
        choice = torch.ones(count, 3, requires_grad=True)
        optimiser = torch.optim.SGD(
            [choice], self.choice_rate, momentum=0.9, weight_decay=5e-4, nesterov=True
        )
        for _ in range(self.steps):
            soft = (choice + torch.from_numpy(rng.gumbel(size=(count, 3))).float()).softmax(dim=1)
            hard = torch.eye(3)[soft.argmax(dim=1)]
            gates = (hard - soft.detach() + soft).to(images.device)
            tracked = images.detach().requires_grad_()
            views = torch.stack([goal.seen(version) for version in (base, reference, tracked)], dim=1)
            views = torch.stack(
                [self._augment(v, int(kind), rng) for v, kind in zip(views, hard.argmax(dim=1), strict=True)]
            )
            chosen = gates * hard.to(images.device)
            mine = each(chosen.sum(dim=1)) * views[:, 2] + each((gates - chosen).sum(dim=1))
            with torch.no_grad():
                fixed = self._features(goal, views[:, :2].flatten(0, 1)).unflatten(0, (count, 2))
            wanted, reached = fixed[:, 1] - fixed[:, 0], self._features(goal, mine) - fixed[:, 0]
            optimiser.zero_grad()
            (-(wanted * reached).sum()).backward()
            optimiser.step()
            assert tracked.grad is not None
            images = self._ascend(goal, images, -tracked.grad)
            old, new = wanted.norm(dim=1), reached.detach().norm(dim=1)
            reference = reference.lerp(images, each(new / (new + old + 1e-12)))
        return images

    def _features(self, goal: Goal, seen: Tensor) -> Tensor:
        return torch.cat([victim.features(seen, self.depth).flatten(1) for victim in goal.victims], dim=1)

    def _augment(self, views: Tensor, kind: int, rng: np.random.Generator) -> Tensor:
        """One random transform, the same for every view of an image."""
        size = views.shape[-1]
        places = np.arange(size)
        if kind == CROP:
            # Both sides must fit, which leaves the aspect little room.
            aspect = self.crop_area ** rng.uniform(-1, 1)
            sides = np.rint(size * np.sqrt(self.crop_area * np.array([aspect, 1 / aspect]))).astype(int)
            rows, columns = (
                sampler(
                    rng.integers(size - side + 1) + np.clip((places + 0.5) * side / size - 0.5, 0, side - 1),
                    size,
                )
                for side in sides
            )
            return resample(views, rows, columns)
        shift = (
            np.rint(size * rng.uniform(-self.translation, self.translation, 2))
            @ (1, 1j)
            * (kind == TRANSLATE)
        )
        turn = np.exp(1j * np.radians(rng.uniform(-self.rotation, self.rotation)) * (kind == ROTATE))
        centre = (size - 1) / 2 * (1 + 1j)
        source = (places + 1j * places[:, None] - centre - shift) * turn + centre
        y, x = torch.tensor(np.rint([source.imag, source.real]), dtype=torch.long, device=views.device)
        inside = (y >= 0) & (y < size) & (x >= 0) & (x < size)
        return views[..., y.clamp(0, size - 1), x.clamp(0, size - 1)] * inside


METHOD = IlaDa
