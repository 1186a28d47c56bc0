"""Stable Diffusion's autoencoder, built by diffusers from a file of weights."""

from pathlib import Path

import torch
from diffusers import AutoencoderKL
from diffusers.models.attention_processor import AttnProcessor
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from uniattack_data.inference.optimise import inference, optimise, per_image
from uniattack_data.weights import WeightsError

WIDTHS = (128, 256, 512, 512)
# Early files, sd-vae-ft-mse among them, have the names on the left.
ATTENTION_NAMES = {".query.": ".to_q.", ".key.": ".to_k.", ".value.": ".to_v.", ".proj_attn.": ".to_out.0."}


class Autoencoder(nn.Module):
    """Pictures in 0..1, with sides in multiples of 8, to their reconstructions."""

    precision = "float32"

    def __init__(self, path: Path) -> None:
        super().__init__()
        try:
            weights = {_current_name(name): tensor.float() for name, tensor in load_file(path).items()}
            with torch.device("meta"):
                self.network = AutoencoderKL(
                    block_out_channels=WIDTHS,
                    down_block_types=("DownEncoderBlock2D",) * len(WIDTHS),
                    up_block_types=("UpDecoderBlock2D",) * len(WIDTHS),
                    layers_per_block=2,
                    latent_channels=weights["decoder.conv_in.weight"].shape[1],
                    use_quant_conv="quant_conv.weight" in weights,
                    use_post_quant_conv="post_quant_conv.weight" in weights,
                )
            self.network.load_state_dict(weights, assign=True)
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise WeightsError(
                path, "is damaged, or is not Stable Diffusion's autoencoder as diffusers saves it."
            ) from error

    def ready(self, device: str, precision: str) -> Autoencoder:
        optimise(self, device, precision)
        if device == "cpu":  # where torch's fused attention is several times slower than two products
            self.network.set_attn_processor(AttnProcessor())
        self.precision = precision
        return self

    def reconstruct(self, pictures: Tensor) -> Tensor:
        with inference(str(pictures.device), self.precision):
            return per_image(self, pictures)

    def forward(self, pictures: Tensor) -> Tensor:
        # The mode and not a draw, so that a video does not flicker.
        latents = self.network.encode(2 * pictures - 1).latent_dist.mode()
        return (self.network.decode(latents).sample.float() + 1) / 2


def _current_name(name: str) -> str:
    for old, new in ATTENTION_NAMES.items():
        name = name.replace(old, new)
    return name
