"""What the gradient attacks share: the goal that they descend, and the way they run over a clip."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uniattack_data.methods.adversarial._victims import Victim, lead, to_tensor, victims_for
from uniattack_data.methods.base import Attempt, Clip, Perturbation, Perturbed

REFINING_STEPS = 30


class Goal:
    """Fool every victim on a batch of clean crops in 0..1, changing only what the mask lets through."""

    def __init__(self, victims: list[Victim], clean: Tensor, mask: Tensor) -> None:
        self.victims, self.clean, self.mask = victims, clean, mask
        self.labels = [victim.labels(clean) for victim in victims]

    def seen(self, images: Tensor) -> Tensor:
        return self.clean + self.mask * (images - self.clean)

    def cross_entropy(self, seen: Tensor) -> Tensor:
        pairs = zip(self.victims, self.labels, strict=True)
        return torch.stack(
            [functional.cross_entropy(v.logits(seen), y, reduction="sum") for v, y in pairs]
        ).sum()

    @torch.no_grad()
    def reached(self, images: Tensor, boldness: float) -> bool:
        pairs = zip(self.victims, self.labels, strict=True)
        return all(
            bool((lead(v.logits(self.seen(images)), y) < -boldness * v.margin).all()) for v, y in pairs
        )


class Attack(Perturbation, frozen=True):
    @abstractmethod
    def iterates(self, goal: Goal, start: Tensor, rng: np.random.Generator) -> Iterator[Tensor]:
        """Run the published schedule from `start`, yielding the images after each step."""

    def prepare(self, clip: Clip) -> Callable[[Attempt], Perturbed]:
        victims = victims_for(clip)
        carried: Tensor | None = None

        def perturb(attempt: Attempt) -> Perturbed:
            nonlocal carried
            clean = to_tensor(attempt.crop, clip.device)
            goal = Goal(victims, clean, to_tensor(attempt.mask, clip.device))
            if attempt.previous is not None:
                carried = to_tensor(attempt.previous.delta, clip.device)
            elif attempt.key or carried is None:
                carried = deque(self.iterates(goal, clean, clip.rng), maxlen=1)[0] - clean
            images = (clean + carried).clamp(0, 1)
            steps = islice(self.iterates(goal, images, clip.rng), REFINING_STEPS)
            while not goal.reached(images, 1 + attempt.failures) and (step := next(steps, None)) is not None:
                images = step
            carried = images - clean
            return Perturbed((255 * carried[0]).permute(1, 2, 0).contiguous().cpu().numpy())

        return perturb
