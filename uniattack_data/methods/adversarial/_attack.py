"""The base of gradient attacks, and how one runs over a clip.

A key frame runs the published schedule, and the next frames start from its perturbation. A result that does
not survive the EOT transform is strengthened: the attack goes on through that transform.
"""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from uniattack_data.core.records import Array
from uniattack_data.inference.optimise import to_tensor
from uniattack_data.methods.adversarial._objective import EotTransform, Objective, bilinear_matrix, resample
from uniattack_data.methods.adversarial._victims import deterministic, victims_for
from uniattack_data.methods.base import Attempt, Clip, Perturbation, Perturbed

# Shares of the margin. Refining goes well past where it starts, so that the next frames need none.
ACCEPT_AT = 0.55
REFINE_TO = 0.8
ADDED_PER_FAILURE = 0.25
ADDED_IF_LOSSY = 0.4
PASSES_IN_A_ROW = 2
# A trial that passes with logits to spare stands for the next few: one for each DRIFT.
DRIFT = 1.25
MOST_UNTRIED = 4
LOWEST_PSNR = 30.5
CODEC_NOISE = 1.0  # dB that H.264 takes off that


@dataclass(frozen=True)
class Iterate:
    images: Tensor
    state: Tensor | None = None  # what else the attack needs to go on from here


class Attack(Perturbation, frozen=True):
    version = 5

    margin: float = Field(
        2.5, ge=0, le=20, description="Logits to aim past the boundary; 10 is a cosine of 1."
    )
    strengthen: bool = Field(True, description="Go on past the published schedule where that would not last.")

    @abstractmethod
    def steps_from(
        self, objective: Objective, rng: np.random.Generator, start: Iterate | None
    ) -> Iterator[Iterate]:
        """Yield each iterate just after the objective has evaluated it, and the result last.

        Args:
            objective: The clean crops, the victims and their losses.
            rng: The only source of randomness.
            start: An earlier result to go on from. With None, this is the published algorithm.
        """

    @property
    def budget(self) -> float | None:
        """The largest change of a pixel, in grey levels. With none, LOWEST_PSNR holds instead."""
        return None

    def stronger(self, failures: int) -> Self:
        """The settings to strengthen a frame with, after it has failed its check this often."""
        return self

    def is_hopeless(self, steps_taken: int, progress: float) -> bool:
        """Whether to leave the published schedule and strengthen, `progress` of the way to the margin."""
        return False

    def solve(self, objective: Objective, rng: np.random.Generator) -> Iterate:
        return deque(self.steps_from(objective, rng, None), maxlen=1)[0]

    def prepare(self, clip: Clip) -> Callable[[Attempt], Perturbed]:
        return _ClipAttack(self, clip)


class _ClipAttack:
    def __init__(self, attack: Attack, clip: Clip) -> None:
        self._attack = attack
        self._clip = clip
        self._victims = victims_for(clip)
        self._negatives = to_tensor(clip.donor.portraits(), clip.device) if clip.donor else None
        self._warm_start: Perturbed | None = None
        self._untried = 0  # how many more frames may take it without a trial

    def __call__(self, attempt: Attempt) -> Perturbed:
        with deterministic(self._clip.device):
            result = self._perturb(attempt)
        if self._clip.target and self._clip.target.warm_start:
            self._warm_start = result
        return result

    def _perturb(self, attempt: Attempt) -> Perturbed:
        attack = self._attack
        if attempt.previous is not None and not attack.strengthen:
            return attempt.previous
        if self._untried and self._warm_start and not attempt.key and attempt.previous is None:
            self._untried -= 1
            return replace(self._warm_start, warm=True)
        self._untried = 0
        clean, mask = map(self._tensor, (attempt.crop, attempt.mask))
        transform = EotTransform(attempt.zoom)
        objective = Objective(self._victims, clean, mask, transform, attack.margin, self._negatives)
        earlier = attempt.previous or (None if attempt.key else self._warm_start)
        if earlier is None:
            iterate = self._capped(self._published(objective), objective)
            if not attack.strengthen:
                return _result(iterate, clean, warm=False, strengthened=False)
        else:
            state = None if earlier.state is None else torch.tensor(earlier.state, device=clean.device)
            iterate = Iterate((clean + self._tensor(earlier.delta)).clamp(0, 1), state)
        warm = earlier is not None and (attempt.previous is None or earlier.warm)
        self._harden(objective, attempt)
        if not attempt.failures and self._holds(objective, iterate, draws=1 if warm else PASSES_IN_A_ROW):
            return _result(iterate, clean, warm, strengthened=earlier is not None and earlier.strengthened)
        refiner = attack.stronger(attempt.failures) if attack.strengthen else attack
        iterate = _refined(refiner.steps_from(objective, self._clip.rng, iterate), objective)
        return _result(self._capped(iterate, objective), clean, warm, strengthened=attack.strengthen)

    def _published(self, objective: Objective) -> Iterate:
        for steps_taken, iterate in enumerate(self._attack.steps_from(objective, self._clip.rng, None)):
            if steps_taken == 0:
                first = objective.latest
            progress = float((first - objective.latest) / (first + objective.margin))
            if self._attack.strengthen and self._attack.is_hopeless(steps_taken, progress):
                return iterate
        return iterate

    @torch.no_grad()
    def _holds(self, objective: Objective, iterate: Iterate, draws: int) -> bool:
        for _ in range(draws):
            objective.evaluate(iterate.images)
            spare = -float(objective.latest) - ACCEPT_AT * objective.margin
            if not spare > 0:
                return False
            if spare >= DRIFT and self._attack.strengthen:  # otherwise a frame that fails has no second try
                self._untried = int(min(spare / DRIFT, MOST_UNTRIED))
                break
        return True

    def _harden(self, objective: Objective, attempt: Attempt) -> None:
        """Add jitter. For a frame that failed its check, also add the real encoder and a wider margin."""
        encode = attempt.through_codec
        objective.margin *= 1 + ADDED_PER_FAILURE * attempt.failures + (ADDED_IF_LOSSY if encode else 0)
        transform = EotTransform(attempt.zoom, self._clip.rng)
        if attempt.failures and encode:
            transform = replace(transform, codec=lambda delta: self._tensor(encode(_grey_levels(delta))))
        objective.transform = transform
        if attempt.failures and self._attack.budget is None:
            # A bolder try may reach the limit, and shrinking it only afterwards would undo it.
            objective.transform = lambda clean, delta: transform(clean, delta * self._scale(delta, objective))

    def _tensor(self, image: Array) -> Tensor:
        return to_tensor([np.atleast_3d(image)], self._clip.device).contiguous()

    def _capped(self, iterate: Iterate, objective: Objective) -> Iterate:
        delta = iterate.images.detach() - objective.clean
        if (budget := self._attack.budget) is not None:
            whole = math.floor(budget) / 255  # rounding to 8 bits would take a budget of 7.65 to 8
            return replace(iterate, images=objective.clean + delta.clamp(-whole, whole))
        return replace(
            iterate, images=objective.clean + delta * self._scale(objective.mask * delta, objective)
        )

    def _scale(self, masked_delta: Tensor, objective: Objective) -> Tensor:
        """The factor that keeps a perturbation with no budget above LOWEST_PSNR."""
        size = masked_delta.shape[-1]
        # Read at Gauss's quadrature point, it has the energy that it will have once warped into the frame.
        between = bilinear_matrix(np.arange(size) + (3 - 3**0.5) / 6, size)
        face = torch.as_tensor(objective.mask).expand_as(masked_delta) >= 0.5
        error = (resample(masked_delta, between, between)[face].square().mean() + 1e-12).sqrt()
        psnr = LOWEST_PSNR + CODEC_NOISE if self._clip.lossy else LOWEST_PSNR
        return (10 ** (-psnr / 20) / error).clamp(max=1)


def _refined(iterates: Iterator[Iterate], objective: Objective) -> Iterate:
    """Stop as soon as the jittered crop has fooled the victims enough times in a row."""
    passes = 0
    for iterate in iterates:
        passes = passes + 1 if float(objective.latest) < -REFINE_TO * objective.margin else 0
        if passes == PASSES_IN_A_ROW:
            return iterate
    return iterate


def _result(iterate: Iterate, clean: Tensor, warm: bool, strengthened: bool) -> Perturbed:
    state = None if iterate.state is None else iterate.state.detach().cpu().numpy()
    return Perturbed(_grey_levels(iterate.images - clean), state, warm, strengthened)


def _grey_levels(delta: Tensor) -> Array:
    return (255 * delta[0]).permute(1, 2, 0).contiguous().cpu().numpy()
