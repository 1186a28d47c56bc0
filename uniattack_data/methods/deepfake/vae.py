"""The face, encoded and decoded by a latent-diffusion autoencoder.

It carries the decoder's traces and nothing else: Rajan et al., https://arxiv.org/abs/2410.11835.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from uniattack_data.faces.align import Crop
from uniattack_data.methods.base import Clip, Editor, Generator
from uniattack_data.weights.files import WeightFile

PAGE = "https://huggingface.co/stabilityai/sd-vae-ft-mse"
FILE = "diffusion_pytorch_model.safetensors"
LATENT_CELL = 8  # pixels
PROBE_SIZE = 64
SHRINKAGE = 0.75  # a smooth face can come back too exactly to pass the check, and a smaller one does not


class Vae(Generator, frozen=True):
    """The subject's own face, reconstructed by Stable Diffusion's autoencoder."""

    name = "vae"
    version = 2
    attempts = 3
    seconds_per_frame = 0.9
    files = (
        WeightFile(
            "autoencoder",
            (FILE,),
            PAGE,
            "MIT",
            url=f"{PAGE}/resolve/main/{FILE}",
            sha256="a1d993488569e928462932c8c38a0760b874d166399b14414135bd9c42df5815",
            also_in="~/.cache/huggingface/hub/models--stabilityai--sd-vae-ft-mse/snapshots",
            common_name=True,
        ),
    )

    max_size: int = Field(192, ge=64, le=512, description="A larger face is reduced to this many pixels.")

    @property
    def needs_donor(self) -> bool:
        return False

    def load(self, paths: Mapping[str, Path], device: str) -> Any:
        from uniattack_data.inference.precision import at_safe_precision, precision_for, probes
        from uniattack_data.networks.autoencoder import Autoencoder

        return at_safe_precision(
            self.name,
            precision_for(device, training=True),  # some of these autoencoders overflow float16
            lambda: Autoencoder(paths["autoencoder"]).eval().to(device),
            lambda network, precision: network.ready(device, precision),
            lambda network: network.reconstruct(probes(1, PROBE_SIZE, device)),
        )

    def prepare(self, clip: Clip) -> Editor:
        from uniattack_data.inference.optimise import to_images, to_tensor

        size = min(clip.crop.size, self.max_size) * SHRINKAGE ** len(clip.earlier)
        crop = Crop(clip.crop.spec, LATENT_CELL * round(size / LATENT_CELL))
        reconstruct = clip.networks.reconstruct
        return Editor(
            lambda faces: to_images(reconstruct(to_tensor(faces.crops, clip.device))),
            crop=crop,
            precision=clip.networks.precision,
            notes={"crop_size": crop.size},
            generate=lambda faces, _landmarks, _frames: reconstruct(faces),
        )


METHOD = Vae
