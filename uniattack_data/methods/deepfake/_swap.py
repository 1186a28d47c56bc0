"""What the face swaps share: the donor's identity once a clip, then the owner's faces in batches."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field

from uniattack_data.core.records import Image
from uniattack_data.faces.align import Crop
from uniattack_data.methods.base import Clip, Editor, Generator


@dataclass(frozen=True)
class Swapper:
    """A swap's networks. Pictures pass through them as RGB tensors in 0..1."""

    generator: Any  # a torch module, from faces and an identity to faces
    crop: Crop
    recogniser: Callable[[Any], Any]
    donor_crop: Crop
    latent: Callable[[Any], Any] = lambda identity: identity  # what the generator takes of an identity
    device: str = "cpu"
    precision: str = "float32"

    def identity(self, portraits: Sequence[Image]) -> Any:
        """The portraits' mean direction at their mean length. Of one portrait, its own vector."""
        from uniattack_data.inference.optimise import inference, to_tensor

        with inference(self.device, "float32"):
            vectors = self.recogniser(to_tensor(portraits, self.device)).to(self.device)
            mean = vectors.mean(0, keepdim=True)
            return self.latent(mean * vectors.norm(dim=1).mean() / mean.norm())

    def generate(self, faces: Any, identity: Any) -> Any:
        from uniattack_data.inference.optimise import inference

        with inference(self.device, self.precision):
            return self.generator(faces, identity)

    def swap(self, crops: Sequence[Image], identity: Any) -> list[Image]:
        from uniattack_data.inference.optimise import to_images, to_tensor

        return to_images(self.generate(to_tensor(crops, self.device), identity))


class Swap(Generator, frozen=True):
    version = 3
    swaps_identity = True

    donor_frames: int = Field(
        4, ge=1, le=32, description="How many donor frames the identity is averaged over."
    )
    full_precision: bool = Field(False, description="As --precision fp32, for this method alone.")

    @abstractmethod
    def read(self, paths: Mapping[str, Path]) -> Swapper:
        """The networks as published, on the CPU."""

    def load(self, paths: Mapping[str, Path], device: str) -> Swapper:
        from torch import nn

        from uniattack_data.inference.optimise import optimise, to_images
        from uniattack_data.inference.precision import at_safe_precision, precision_for, probes

        def read() -> Swapper:
            swapper = replace(self.read(paths), device=device)
            for network in (swapper.generator, swapper.recogniser):
                if isinstance(network, nn.Module):
                    network.eval().to(device)
            return swapper

        def ready(swapper: Swapper, precision: str) -> Swapper:
            optimise(swapper.generator, device, precision)
            return replace(swapper, precision=precision)

        def run(swapper: Swapper) -> Any:
            identity = swapper.identity(to_images(probes(1, swapper.donor_crop.size, "cpu")))
            return swapper.generate(probes(1, swapper.crop.size, device), identity)

        fastest = "float32" if self.full_precision else precision_for(device)
        return at_safe_precision(self.name, fastest, read, ready, run)

    def prepare(self, clip: Clip) -> Editor:
        assert clip.donor is not None
        swapper: Swapper = clip.networks
        donor = clip.donor.faces(swapper.donor_crop, self.donor_frames)
        identity = swapper.identity(donor.crops)
        return Editor(
            lambda faces: swapper.swap(faces.crops, identity),
            crop=swapper.crop,
            precision=swapper.precision,
            notes={"crop_size": swapper.crop.size, "donor_frames": list(donor.frames)},
            generate=lambda faces, _landmarks, _frames: swapper.generate(faces, identity),
        )
