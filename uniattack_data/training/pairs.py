"""The batches of the paired recipe: each attack beside its live crop, both through one random camera."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from uniattack_data.core.records import FAMILIES, Array
from uniattack_data.detectors.base import Origin
from uniattack_data.faces.align import transform
from uniattack_data.training.backdrops import Backdrop
from uniattack_data.training.camera import RandomCamera, compressed, survives_camera
from uniattack_data.training.crops import LANDMARKS, ORIGIN, Crops, in_advance
from uniattack_data.training.options import RecipePart
from uniattack_data.training.swaps import swapped

CAMERA_SHARE = 0.5  # of the pairs: in the rest, an attack's faint traces can still be learned
BACKDROP_SHARE = 0.3
CONTROL_SHARE = 0.5  # of the live crops that stand beside a deepfake
SWAP_SHARE = 0.3  # of the deepfakes
FORGED_DONOR_SHARE = 0.4  # of the swaps' donors, which bring a generator's traces with them
COMPRESSED_OWNER_SHARE = 0.5  # of the swaps: a fake is often made on footage that is poorer than its new face

SWAP_TARGETS = np.array([1, 1, FAMILIES.index("deepfake"), Origin.FRESH_SWAP], np.float32)  # see Crops


@dataclass(frozen=True)
class _Example:
    pixels: Array  # with the mask as a fourth channel, if the detector uses masks
    targets: Array

    @property
    def crop(self) -> Array:
        return np.ascontiguousarray(self.pixels[..., :3])

    @property
    def landmarks(self) -> Array:
        """In pixels."""
        return self.targets[LANDMARKS].reshape(5, 2) * len(self.pixels)

    def showing(self, crop: Array, mask: Array | None = None) -> _Example:
        rest = self.pixels[..., 3:] if mask is None else mask[..., None]
        return replace(self, pixels=np.dstack([crop, rest])[..., : self.pixels.shape[-1]])

    def through(self, camera: RandomCamera) -> _Example:
        side, targets = len(self.pixels), self.targets.copy()
        targets[ORIGIN] = Origin.CAMERA
        targets[LANDMARKS] = transform(self.landmarks, camera.matrix(side)).ravel() / side
        mask = camera.moved(np.ascontiguousarray(self.pixels[..., 3])) if self.pixels.shape[-1] > 3 else None
        return replace(self.showing(camera(self.crop), mask), targets=targets)


class Pairs:
    """Makes batches from a table's crops, which must be in main memory.

    Args:
        crops: The training table.
        without: The parts of the recipe to leave out.
    """

    def __init__(self, crops: Crops, without: Collection[RecipePart]) -> None:
        self._crops, self._without = crops, without
        families = np.array([row.family for row in crops.rows])
        self._live = np.flatnonzero(families == "live")
        self._deepfakes = np.flatnonzero(families == "deepfake")

    def batches(self, numbers: Sequence[Array], seeds: Sequence[int]) -> Iterator[tuple[Tensor, Tensor]]:
        """The pixels and targets for each row of `numbers`: live crops, and then their attacks."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            started = (
                pool.map(self._pair, *np.split(batch, 2), np.random.default_rng(seed).spawn(len(batch) // 2))
                for batch, seed in zip(numbers, seeds, strict=True)
            )
            for pairs in in_advance(started):
                live, attacks = zip(*pairs, strict=True)
                examples = live + attacks
                yield (
                    torch.from_numpy(np.stack([example.pixels for example in examples])),
                    torch.from_numpy(np.stack([example.targets for example in examples])),
                )

    def _pair(
        self, live_number: int, attack_number: int, rng: np.random.Generator
    ) -> tuple[_Example, _Example]:
        live, attack = self._example(live_number), self._example(attack_number)
        row = self._crops.rows[attack_number]
        camera = RandomCamera.drawn(rng)
        swaps, controls = rng.random(2) < (SWAP_SHARE, CONTROL_SHARE)
        if row.control and controls and "controls" not in self._without:
            live = _Example(live.pixels, np.r_[live.targets[: LANDMARKS.start], attack.targets[LANDMARKS]])
            live = live.showing(self._crops.read(row.control))
        if row.family == "deepfake" and swaps and "swaps" not in self._without:
            live, attack = self._swap(live, row.subject, rng) or (live, attack)
        if not survives_camera(row):
            return live, attack
        if rng.random() < BACKDROP_SHARE and "backdrops" not in self._without:
            backdrop = Backdrop.drawn(live.crop, live.landmarks, rng)
            live = live.showing(backdrop(live.crop))
            if row.family == "deepfake":  # a physical attack is in a room of its own
                attack = attack.showing(backdrop(attack.crop))
        if rng.random() >= CAMERA_SHARE or "camera" in self._without:
            return live, attack
        return live.through(camera), attack.through(camera)

    def _swap(
        self, live: _Example, subject: str, rng: np.random.Generator
    ) -> tuple[_Example, _Example] | None:
        """The live crop and a fresh swap of it, unless the donor that is drawn is the same person."""
        number = int(rng.choice(self._deepfakes if rng.random() < FORGED_DONOR_SHARE else self._live))
        if self._crops.rows[number].subject == subject:
            return None
        if rng.random() < COMPRESSED_OWNER_SHARE:
            live = live.showing(compressed(live.crop, rng))
        donor = self._example(number)
        attack = live.showing(*swapped(live.crop, live.landmarks, donor.crop, donor.landmarks, rng))
        return live, replace(attack, targets=np.r_[SWAP_TARGETS, live.targets[LANDMARKS]])

    def _example(self, number: int) -> _Example:
        return _Example(*self._crops.example(number))
