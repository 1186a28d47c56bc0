"""A victim's network as an attack's steps run it: in batches across samples, and in 16 bits where it may."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor, nn

from uniattack_data.inference.batching import SharedNetwork, fill_linear_layers
from uniattack_data.inference.packed import pack_convolutions
from uniattack_data.inference.precision import precision_for, probes, say_plain
from uniattack_data.inference.winograd import optimise_frozen
from uniattack_data.methods.adversarial._layers import block_at, output_of

PROBE_SIDE = 112
MOST_EMBEDDING_ERROR = 0.05  # against its length, which is a cosine of 0.999
LEAST_GRADIENT_COSINE = 0.8


class StepNetwork:
    def __init__(
        self, name: str, network: nn.Module, embed: Callable[[Tensor], Tensor], device: str, asked: str | None
    ) -> None:
        """`embed` runs the frozen `network` on crops in 0..1, and `asked` is the user's dtype, if any."""
        self.network = network
        self._embed = embed
        self._device = torch.device(device)
        # On a GPU, no gain from 16 bits has been measured at these sizes.
        fastest = precision_for(device) if device == "cpu" else "float32"
        self.precision = "float32"
        expected = self._probed() if not asked and fastest != "float32" else None
        if device == "cpu":
            optimise_frozen(network)
            pack_convolutions(network)
            fill_linear_layers(network)
        self.precision = asked or fastest
        if expected and not self._agrees_with(*expected):
            say_plain(name, f"in {fastest}")
            self.precision = "float32"
        self.embed = SharedNetwork(self._embedding)
        self.features_at = cache(lambda depth: SharedNetwork(partial(self._features, depth)))

    def _embedding(self, images: Tensor) -> Tensor:
        reduced = self.precision != "float32"
        with torch.autocast(self._device.type, getattr(torch, self.precision) if reduced else None, reduced):
            return self._embed(images).float()

    def _features(self, depth: float, images: Tensor) -> Tensor:
        return output_of(block_at(self.network, depth), lambda: self._embedding(images)).float()

    @torch.enable_grad()
    def _probed(self) -> tuple[Tensor, Tensor]:
        embedding = self._embedding(picture := probes(1, PROBE_SIDE, self._device).requires_grad_())
        return embedding.detach(), torch.autograd.grad(embedding[:, ::2].sum(), picture)[0].flatten()

    def _agrees_with(self, embedding: Tensor, gradient: Tensor) -> bool:
        try:
            ours, our_gradient = self._probed()
        except RuntimeError:  # a layer lacks this type
            return False
        return bool(
            (ours - embedding).norm() <= MOST_EMBEDDING_ERROR * embedding.norm()
            and torch.cosine_similarity(our_gradient, gradient, dim=0) >= LEAST_GRADIENT_COSINE
        )
