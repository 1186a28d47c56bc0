"""Pretrained image encoders from timm or from a CLIP, and the small parts of them that are tuned."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.core.errors import BuildError
from uniattack_data.inference import packed
from uniattack_data.weights.timm_models import timm_config, timm_model

HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
FACE_DROP = 0.04  # of a view's side: how far under its middle the face's middle lies


def is_clip(name: str) -> bool:
    """Whether `name` is a CLIP's folder or hub name, and not a model that timm builds."""
    return not timm.is_model(name.removeprefix("timm/")) or (name.startswith("timm/") and "_clip_" in name)


def ring_means(maps: Tensor, rings: Sequence[float]) -> list[Tensor]:
    """The mean patch of a block's `maps`, N x rows x columns x D, in each ring around the face.

    `rings` holds their outer radii, as shares of the view's side. Every patch counts alike, however strong.
    """
    if not rings:
        return []
    y, x = ((torch.arange(side, device=maps.device) + 0.5) / side - 0.5 for side in maps.shape[1:3])
    radii = ((y[:, None] - FACE_DROP) ** 2 + x**2).sqrt().flatten()
    inside = torch.stack([(radii >= inner) & (radii < outer) for inner, outer in pairwise([0, *rings])])
    with torch.autocast(maps.device.type, enabled=False):
        patches = functional.layer_norm(maps.flatten(1, 2).float(), maps.shape[-1:])
        return list(((inside / inside.sum(1, keepdim=True).clamp(min=1)) @ patches).unbind(1))


def _summary(token: Tensor, maps: Tensor, rings: Sequence[float]) -> Tensor:
    return torch.cat([token.float(), *ring_means(maps, rings)], 1)


class TimmEncoder(nn.Module):
    """Any timm model, without its classifier. It gives a summary of each block, and then its embedding."""

    def __init__(self, name: str, pretrained: bool, side: int) -> None:
        super().__init__()
        fixed = timm.get_pretrained_cfg_value(name.removeprefix("timm/"), "fixed_input_size")
        self.model: Any = timm_model(name, pretrained, num_classes=0, **({"img_size": side} if fixed else {}))
        self.config = {name: list(timm_config(self.model)[name]) for name in ("mean", "std")}

    def forward(self, images: Tensor, rings: Sequence[float]) -> list[Tensor]:
        model = self.model
        if not hasattr(model, "forward_intermediates"):
            return [model(images)]
        if isinstance(model, VisionTransformer) and model.has_class_token:
            last, blocks = model.forward_intermediates(images, return_prefix_tokens=True)
            summaries = [_summary(prefix[:, 0], maps.permute(0, 2, 3, 1), rings) for maps, prefix in blocks]
        else:
            last, blocks = model.forward_intermediates(images)
            summaries = [_summary(maps.mean((2, 3)), maps.permute(0, 2, 3, 1), rings) for maps in blocks]
        return [*summaries, model.forward_head(last, pre_logits=True)]


class ClipEncoder(nn.Module):
    """A CLIP's image encoder. It gives a summary of each block, and then its embedding."""

    def __init__(self, clip: Any, config: dict[str, Any], side: int) -> None:
        super().__init__()
        self.config = config
        clip.set_attn_implementation("eager")  # quicker on a CPU for so few tokens
        self.model, self.projection = clip.vision_model, clip.visual_projection
        embeddings = self.model.embeddings
        if side % embeddings.patch_size:
            raise BuildError(f"input_size must be a multiple of {embeddings.patch_size} for this backbone.")
        positions, cells = embeddings.position_embedding.weight.detach(), side // embeddings.patch_size
        grid = positions[1:].T.unflatten(1, (embeddings.image_size // embeddings.patch_size, -1))
        grid = functional.interpolate(grid[None], (cells, cells), mode="bicubic", antialias=True)
        self.positions = nn.Parameter(torch.cat([positions[:1], grid[0].flatten(1).T]))
        del embeddings.position_embedding
        _replace_linears(self.model.encoder, lambda name, linear: CompactLinear(linear))

    def forward(self, images: Tensor, rings: Sequence[float]) -> list[Tensor]:
        embeddings = self.model.embeddings
        patches = embeddings.patch_embedding(images)
        first = embeddings.class_embedding.expand(patches.shape[0], 1, -1)
        tokens = torch.cat([first, patches.flatten(2).mT], 1)
        states, summaries = self.model.pre_layrnorm(tokens + self.positions), []
        for block in self.model.encoder.layers:
            states = block(states, None)
            summaries.append(_summary(states[:, 0], states[:, 1:].unflatten(1, patches.shape[2:]), rings))
        with torch.autocast(images.device.type, enabled=False):
            return [*summaries, self.projection(self.model.post_layernorm(states[:, 0].float()))]


def clip_encoder(
    name: str, pretrained: bool, side: int, prompts: Mapping[str, Sequence[str]]
) -> tuple[ClipEncoder, dict[str, Tensor]]:
    """The image encoder, and the mean text feature of each class's prompts."""
    from uniattack_data.detectors.models._clip import encode_texts, load_clip, padded_tokens

    clip, config = load_clip(
        name, pretrained, [text for texts in prompts.values() for text in texts], "backbone"
    )
    with torch.no_grad():
        features = {
            kind: encode_texts(clip, *padded_tokens(config, texts)).mean(0) for kind, texts in prompts.items()
        }
    return ClipEncoder(clip, config, side), features


class CompactLinear(nn.Linear):
    """A frozen layer kept in bfloat16, which halves the checkpoint and spares rounding it at every step."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias = nn.Parameter(linear.weight.detach().bfloat16()), linear.bias

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_autocast_enabled(input.device.type):
            return functional.linear(input, self.weight, self.bias)
        if HAS_AVX512 and not (torch.is_grad_enabled() or torch.compiler.is_exporting()):
            return packed.linear(input, self.weight.float(), self.bias)
        return functional.linear(input, self.weight.float(), self.bias)


class LowRankLinear(nn.Module):
    """A frozen layer plus a low-rank update that starts at zero: LoRA, https://arxiv.org/abs/2106.09685."""

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        self.linear = linear
        self.down = nn.Linear(linear.in_features, rank, bias=False)
        self.up = nn.Linear(rank, linear.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    @property
    def weight(self) -> Tensor:
        """For models that read a layer's weight instead of calling it."""
        return self.linear.weight + self.up.weight @ self.down.weight

    @property
    def bias(self) -> Tensor | None:
        return self.linear.bias

    def forward(self, input: Tensor) -> Tensor:
        return self.linear(input) + self.up(self.down(input))


def tune_only(encoder: nn.Module, rank: int) -> None:
    """Freeze all but the normalisation layers, and add an update of this rank to each layer of attention."""
    encoder.requires_grad_(False)
    for module in encoder.modules():
        if "Norm" in type(module).__name__:
            module.requires_grad_(True)
    if rank:
        _replace_linears(
            encoder, lambda name, linear: LowRankLinear(linear, rank) if "attn" in name else linear
        )
        if not any(isinstance(module, LowRankLinear) for module in encoder.modules()):
            raise BuildError("This backbone has no attention for a low-rank update: give --set rank=0.")


def _replace_linears(model: nn.Module, replacement: Callable[[str, nn.Linear], nn.Module]) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear):
            model.set_submodule(name, replacement(name, module))
