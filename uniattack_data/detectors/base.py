"""What a detector is: settings that build a network, which scores crops and knows its own loss."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional


class Origin(IntEnum):
    """Where a training crop's pixels come from."""

    STORED = 0  # its table
    SELF_BLEND = 1  # its table too, but the attack only imitates a deepfake
    FRESH_SWAP = 2
    CAMERA = 3  # any of those, through the camera model


@dataclass(frozen=True)
class Batch:
    """N training crops of side S. The first half are live, and each is paired with one of the second half."""

    crops: Tensor  # N x S x S x 3, 8-bit RGB
    labels: Tensor  # N, 1.0 for an attack
    landmarks: Tensor  # N x 5 x 2, as shares of the crop's side
    masks: Tensor  # N x S x S x 1, 255 where forged; the last axis is empty unless the detector uses masks
    has_mask: Tensor  # N, 0.0 where nobody knows which pixels were forged
    families: Tensor  # N, the place in `FAMILIES` of each attack, and the same for its live crop
    origins: Tensor  # N, each an `Origin`


class Output(NamedTuple):
    """What a network gives for N crops."""

    logits: Tensor  # N, of an attack
    features: Tensor  # N x D, for t-SNE
    extra: Tensor | None = None  # whatever else the loss needs


class Network(nn.Module, ABC):
    """Takes crops as they are stored, so that preprocessing travels with the weights.

    Attributes:
        size: The height and width that `prepare` resizes to, if any.
        config: What `Detector.rebuild` needs besides the settings. A checkpoint keeps it as JSON.
        scores_in_bfloat16: Whether scoring uses bfloat16 on hardware that has it. Training sets this.
        starting_epochs: How many passes over the training rows `start_from` wants.
    """

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.size: tuple[int, int] | None = None
        self.config: dict[str, Any] = {}
        self.scores_in_bfloat16 = False
        self.starting_epochs = 0

    def expect(self, mean: Sequence[float], std: Sequence[float], size: tuple[int, int] | None) -> None:
        """Declare what `prepare` does.

        Args:
            mean: Subtracted from red, green and blue, for pixels that run from 0 to 1.
            std: What they are then divided by.
            size: The height and width to resize to, or None to keep the crop's.
        """
        self.size = size
        self.register_buffer("mean", 255 * torch.tensor(mean)[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(std)[:, None, None])

    def prepare(self, crops: Tensor) -> Tensor:
        """Turn `crops`, N x S x S x 3 in 8 bits, into normalised images, N x 3 x height x width."""
        images = (crops.permute(0, 3, 1, 2) - self.mean) / self.std
        if self.size and images.shape[2:] != self.size:
            images = functional.interpolate(images, self.size, mode="bilinear", antialias=True)
        return images.contiguous(memory_format=torch.channels_last)

    @abstractmethod
    def forward(self, crops: Tensor) -> Output:
        """Score `crops`: N x S x S x 3, 8-bit RGB."""

    def start_from(self, batches: Iterable[Batch], margin: float) -> None:
        """Called once before training, without gradients, for a network whose start depends on the data.

        Args:
            batches: `starting_epochs` passes over the training rows, drawn as in training.
            margin: How far the crops reach past the face's box, as a share of its size.
        """

    def training_inputs(self, batch: Batch) -> tuple[Tensor, ...]:
        """The arguments of `forward` in training."""
        return (batch.crops,)

    def loss(self, output: Output, batch: Batch) -> Tensor:
        """The number to minimise, given what `forward` gave for this batch. By default, cross-entropy."""
        return functional.binary_cross_entropy_with_logits(output.logits.float(), batch.labels)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The optimiser's groups. A group may give its own `lr`."""
        return [{"params": [parameter for parameter in self.parameters() if parameter.requires_grad]}]


class Detector(BaseModel, ABC, frozen=True, extra="forbid", allow_inf_nan=False):
    """A kind of detector. Its fields are its settings.

    Attributes:
        version: Raise it when the same settings would train another network.
        uses_masks: Whether its loss reads `Batch.masks`.
        uses_landmarks: Whether its loss reads `Batch.landmarks`.
        scores_in_bfloat16: Whether `--precision bf16` also makes it score in that, for speed.
        warm_up: The share of the steps over which the learning rate rises from zero.
        largest_gradient: The norm that gradients are clipped to, if any.
    """

    version: ClassVar[int] = 1
    uses_masks: ClassVar[bool] = False
    uses_depths: ClassVar[bool] = False  # then `Batch.masks` holds depth, and `has_mask` says for which crops
    uses_landmarks: ClassVar[bool] = False
    scores_in_bfloat16: ClassVar[bool] = False
    warm_up: ClassVar[float] = 0
    largest_gradient: ClassVar[float | None] = None

    learning_rate: float = Field(3e-4, gt=0, le=1)
    weight_decay: float = Field(0.05, ge=0, le=1)

    @property
    def maps(self) -> Literal["masks", "depths"] | None:
        """What `Batch.masks` holds for it."""
        return "depths" if self.uses_depths else "masks" if self.uses_masks else None

    @abstractmethod
    def build(self, pretrained: bool) -> Network:
        """A network to train: from published weights if `pretrained`, and otherwise from random ones."""

    def rebuild(self, config: dict[str, Any]) -> Network:
        """The network with this `Network.config`, for a checkpoint to fill. It downloads nothing."""
        return self.build(pretrained=False)
