"""A table's crops as batches on a device. They are decoded once if they fit, and otherwise a batch ahead."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import FAMILIES, Array, Image
from uniattack_data.detectors.base import Batch, Origin
from uniattack_data.faces.depth import DEPTH
from uniattack_data.media.images import read_image
from uniattack_data.store.manifests import ManifestRow
from uniattack_data.training.camera import RandomCamera, survives_camera

KEPT_BYTES = 1 << 30  # of one table, in main memory
KEPT_SHARE_OF_GPU = 0.15
DECODED_AT_ONCE = 256
LARGEST_SHIFT = 0.06  # of the crop's side
ORIGIN, LANDMARKS = 3, slice(4, None)  # of a row of targets
# The manifests of 0.1.0 have no landmarks, so they get those of a frontal face, as shares of its box.
USUAL_LANDMARKS = np.array([(0.33, 0.4), (0.67, 0.4), (0.5, 0.58), (0.37, 0.75), (0.63, 0.75)])


class Crops:
    """A table's pixels, and its targets: the label, has_mask, the family's number, origin and landmarks.

    Args:
        rows: The table.
        size: The side of its crops.
        margin: Their margin.
        device: Where batches are wanted.
        maps: What pixels hold as a fourth channel, if anything: the forged part, or the face's depth.
        camera: Whether each video's crops pass through a fixed draw of the camera model.
    """

    def __init__(
        self,
        rows: Sequence[ManifestRow],
        size: int,
        margin: float,
        device: torch.device,
        maps: Literal["masks", "depths"] | None = None,
        camera: bool = False,
    ) -> None:
        self.rows, self.margin, self.device, self._camera = rows, margin, device, camera
        self._shape = (size, size, 4 if maps else 3)
        self._depths = maps == "depths"
        usual = ((USUAL_LANDMARKS + margin) / (1 + 2 * margin)).ravel()
        targets = [
            (
                row.label,
                has_depth(row) if self._depths else has_mask(row),
                FAMILIES.index(row.family),
                Origin.SELF_BLEND if row.method == "self-blend" else Origin.STORED,
                *(np.divide(row.landmarks, size) if row.landmarks else usual),
            )
            for row in rows
        ]
        self._targets = torch.tensor(targets, dtype=torch.float32, device=device)
        self._kept: Tensor | None = None
        room = KEPT_SHARE_OF_GPU * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else KEPT_BYTES
        if len(rows) * np.prod(self._shape) <= room:
            self._kept = torch.empty(len(rows), *self._shape, dtype=torch.uint8, device=device)
            parts = in_parts(np.arange(len(rows)), DECODED_AT_ONCE)
            for part, pixels in zip(parts, self._decoded(parts), strict=True):
                self._kept[part[0] : part[-1] + 1] = pixels

    @property
    def labels(self) -> Array:
        return np.array([row.label for row in self.rows])

    def batches(self, numbers: Sequence[Array]) -> Iterator[tuple[Tensor, Tensor]]:
        if not numbers:
            return
        # One upload for all: each would make the host wait for the GPU.
        indices = torch.as_tensor(np.concatenate(numbers), device=self.device).split(list(map(len, numbers)))
        kept = self._kept
        pixels = self._decoded(numbers) if kept is None else (kept[index] for index in indices)
        yield from zip(pixels, (self._targets[index] for index in indices), strict=True)

    def example(self, number: int) -> tuple[Array, Array]:
        """One row's pixels and targets, of crops in main memory."""
        pixels = self._pixels(self.rows[number]) if self._kept is None else self._kept[number].numpy()
        return pixels, self._targets[number].numpy()

    def _decoded(self, numbers: Sequence[Array]) -> Iterator[Tensor]:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for loading in in_advance(
                pool.map(self._pixels, [self.rows[n] for n in part]) for part in numbers
            ):
                yield torch.from_numpy(np.stack(list(loading))).to(self.device)

    def _pixels(self, row: ManifestRow) -> Array:
        crop = self.read(row.path)
        if self._camera and survives_camera(row):
            crop = RandomCamera.of_video(row)(crop)
        if self._shape[-1] == 3:
            return crop
        whole = np.full(crop.shape[:2], 255 * row.label, np.uint8)
        path = row.mask
        if self._depths:
            path = row.path.with_suffix(DEPTH) if has_depth(row) else None
        return np.dstack([crop, self.read(path)[..., 0] if path else whole])

    def read(self, path: Path) -> Image:
        try:
            image = read_image(path)
        except BuildError as error:
            raise BuildError(f"{path} is damaged: delete it and run `uad-build protocols` again.") from error
        if image.shape[:2] != self._shape[:2]:
            raise BuildError(f"{path} is not {self._shape[0]} pixels square, as these manifests' crops are.")
        return image


def has_mask(row: ManifestRow) -> bool:
    """Nothing of a live crop is forged, and all of a physical attack's is."""
    return row.family in ("live", "physical") or row.mask is not None


def has_depth(row: ManifestRow) -> bool:
    """A live crop has one beside it if its dataset has a face mesh."""
    return not row.label and row.path.with_suffix(DEPTH).exists()


def in_parts(numbers: Array, size: int) -> list[Array]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def in_advance[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Take each item one turn before it is needed, so that the work that taking it starts is under way."""
    waiting: list[Item] = []
    for item in items:
        yield from waiting
        waiting = [item]
    yield from waiting


def as_batch(pixels: Tensor, targets: Tensor) -> Batch:
    return Batch(
        pixels[..., :3],
        targets[:, 0],
        targets[:, LANDMARKS].unflatten(1, (5, 2)),
        pixels[..., 3:],
        targets[:, 1],
        targets[:, 2],
        targets[:, ORIGIN],
    )


def augmented(pixels: Tensor, targets: Tensor, in_pairs: bool = False) -> Batch:
    """Mirror and shift by whole pixels. With `in_pairs`, the two halves of the batch move alike.

    Mirrored landmarks keep their order, so a pair's left and right change places.
    """
    count, size, device = len(pixels), pixels.shape[1], pixels.device
    reach = round(LARGEST_SHIFT * size)
    shifts = torch.randint(-reach, reach + 1, (2, count, 1), device=device)
    mirrored = torch.rand(count, 1, device=device) < 0.5
    if in_pairs:
        shifts, mirrored = shifts[:, : count // 2].repeat(1, 2, 1), mirrored[: count // 2].repeat(2, 1)
    columns, rows = (torch.arange(size, device=device) + shifts).clamp(0, size - 1)
    columns = torch.where(mirrored, columns.flip(1), columns)
    moved = pixels[torch.arange(count, device=device)[:, None, None], rows[:, :, None], columns[:, None, :]]
    x, y = targets[:, LANDMARKS].unflatten(1, (5, 2)).permute(2, 0, 1) - shifts / size
    landmarks = torch.stack([torch.where(mirrored, 1 - x, x), y], 2)
    return as_batch(moved, torch.cat([targets[:, : LANDMARKS.start], landmarks.flatten(1)], 1))
