"""Hong et al., "Depth-Aware Generative Adversarial Network for Talking Head Video Generation", 2022."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18

from uniattack_data.inference.optimise import finite, inference, per_image
from uniattack_data.inference.packed import linear
from uniattack_data.networks.reenactment import blocks, keypoints
from uniattack_data.networks.reenactment.animator import Animator, Sizes, building_from, read_networks
from uniattack_data.networks.reenactment.blocks import conv
from uniattack_data.networks.reenactment.keypoints import DenseMotion, warp
from uniattack_data.weights.checkpoints import load_strictly, read_checkpoint

DEPTH_MEAN = 0.45
DEPTH_STD = 0.225
# From the coarsest stage: the channels that come in, that join from the encoder, and that go out.
STAGES = ((512, 256, 256), (256, 128, 128), (128, 64, 64), (64, 64, 32), (32, 0, 16))
QUERY_ROWS = 512  # their scores stay in a CPU's cache
GUIDE_FEATURES = 4


def _as_rows(maps: Tensor) -> Tensor:
    return maps.relu_().flatten(2).mT.contiguous()[:, None]


def _attended(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    columns = values.T.contiguous()
    return torch.cat([linear(linear(rows, keys).softmax(-1), columns) for rows in queries.split(QUERY_ROWS)])


class DepthAttention(nn.Module):
    """Cross-attention, with queries from the source's depth and keys and values from the warped features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_conv = conv(width, width // 8, 1)
        self.key_conv = conv(width, width // 8, 1)
        self.value_conv = conv(width, width, 1)
        self.gamma = nn.Parameter(torch.empty(1))

    def forward(self, queries: Tensor, features: Tensor) -> Tensor:
        keys = _as_rows(self.key_conv(features))
        values = _as_rows(self.value_conv(features))
        queries = queries.expand_as(keys)
        if features.is_cpu:
            attended = torch.stack(list(map(_attended, queries[:, 0], keys[:, 0], values[:, 0], strict=True)))
        else:
            # cuDNN's kernel refuses the strides of expanded queries.
            queries, keys, values = (
                rows.clone(memory_format=torch.contiguous_format) for rows in (queries, keys, values)
            )
            attended = functional.scaled_dot_product_attention(queries, keys, values, scale=1.0)[:, 0]
        maps = attended.mT.reshape(features.shape)
        return torch.addcmul(features, self.gamma, maps)


class DaganGenerator(nn.Module):
    def __init__(self, sizes: Sizes, spade: bool) -> None:
        super().__init__()
        self.spade = spade
        width = sizes.width
        self.dense_motion_network = DenseMotion(sizes.motion_width, sizes.levels, sizes.points)
        self.first, self.down_blocks = blocks.image_encoder(3, width)
        self.src_first, self.src_down_blocks = blocks.image_encoder(1, width)
        self.AttnModule = DepthAttention(4 * width)
        if spade:
            self.decoder = blocks.SpadeDecoder(width, GUIDE_FEATURES + 3, middles=3)
            self.decoder.compress = conv(4 * width, GUIDE_FEATURES)
        else:
            self.bottleneck = blocks.residuals("r", 4 * width)
            self.up_blocks = nn.Sequential(blocks.Up(4 * width, 2 * width), blocks.Up(2 * width, width))
            self.final = conv(width, 3, 7)

    def encode(self, image: Tensor, depth: Tensor) -> tuple[Tensor, Tensor]:
        """The source's features, and the attention's queries."""
        queries = _as_rows(self.AttnModule.query_conv(self.src_down_blocks(self.src_first(depth))))
        return self.down_blocks(self.first(image)).float().contiguous(), queries

    def forward(self, image: Tensor, encoded: Sequence[Tensor], flow: Tensor, occlusion: Tensor) -> Tensor:
        features, queries = encoded
        warped = (warp(features, flow) * occlusion).contiguous(memory_format=torch.channels_last)
        features = self.AttnModule(queries, warped)
        if not self.spade:
            return finite(self.final(self.up_blocks(self.bottleneck(features)))).sigmoid()
        both = torch.cat([flow.permute(0, 3, 1, 2), occlusion], dim=1)
        both = functional.interpolate(both, scale_factor=blocks.SHRINK, mode="bilinear")
        image = warp(image, both[:, :2].permute(0, 2, 3, 1)) * both[:, 2:]
        compressed = self.decoder.get_submodule("compress")(features)
        guide = torch.cat([blocks.enlarged(compressed, blocks.SHRINK), image], dim=1)
        guides = (guide[..., ::step, ::step] for step in (4, 2, 1))
        return self.decoder(features, *(g.contiguous(memory_format=torch.channels_last) for g in guides))


class DaganAnimator(Animator):
    generator: DaganGenerator

    def __init__(self, sizes: Sizes, spade: bool) -> None:
        super().__init__()
        self.variant = "spade" if spade else "plain"
        self.generator = DaganGenerator(sizes, spade)
        self.kp_detector = keypoints.KeypointDetector(4, sizes.motion_width // 2, sizes.levels, sizes.points)
        self.depth_encoder = DepthEncoder()
        self.depth_decoder = DepthDecoder()

    def depth(self, images: Tensor) -> Tensor:
        return per_image(lambda *maps: self.depth_decoder(maps), *self.depth_encoder(images))

    def _estimate_motion(self, images: Tensor) -> Tensor:
        return self.kp_detector(torch.cat([images, self.depth(images)], dim=1))

    def _animate(self, image: Tensor, motion: Tensor) -> Callable[[Tensor], Tensor]:
        dense_motion = self.generator.dense_motion_network
        thumbnail = dense_motion.down(image)
        depth = self.depth(image)
        with inference(self.device, self.precision):
            encoded = self.generator.encode(image, depth)

        @inference(self.device, self.precision)
        def render(driving: Tensor) -> Tensor:
            flow, occlusion, _ = dense_motion(dense_motion.sparse_motions(thumbnail, motion, driving))
            return per_image(partial(self.generator, image, encoded), flow, occlusion)

        return render

    def expression(self, motions: Tensor, reference: Tensor) -> Tensor:
        return keypoints.deformation(motions, reference)

    def with_expression(self, motions: Tensor, reference: Tensor, expression: Tensor) -> Tensor:
        return keypoints.deformed(motions, reference, expression)


def load_dagan(path: Path, depth_encoder: Path, depth_decoder: Path) -> DaganAnimator:
    generator, detector = read_networks(path, "generator", "kp_detector")
    with building_from(path, "DaGAN"):
        dagan = DaganAnimator(Sizes.of(generator, detector), spade="decoder.fc.weight" in generator)
    load_strictly(dagan.generator, generator, path)
    load_strictly(dagan.kp_detector, detector, path)
    load_strictly(dagan.depth_encoder, read_checkpoint(depth_encoder), depth_encoder)
    load_strictly(dagan.depth_decoder, read_checkpoint(depth_decoder), depth_decoder)
    return dagan


class DepthEncoder(nn.Module):
    """With `DepthDecoder`, a depth network in the layout of Godard et al.'s Monodepth2."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = resnet18()
        for part in self.encoder.modules():
            part.folds = [(f"conv{n}", f"bn{n}") for n in (1, 2) if hasattr(part, f"bn{n}")]

    def forward(self, images: Tensor) -> list[Tensor]:
        net = self.encoder
        maps = [net.bn1(net.conv1((images - DEPTH_MEAN) / DEPTH_STD)).relu_()]
        maps.append(net.layer1(net.maxpool(maps[0])))
        for layer in (net.layer2, net.layer3, net.layer4):
            maps.append(layer(maps[-1]))
        return maps


def _nested(inner: nn.Module) -> nn.Module:
    """The checkpoint holds each convolution one or two levels down."""
    return nn.Sequential(OrderedDict(conv=inner))


def _mirrored(inputs: int, outputs: int) -> nn.Module:
    return _nested(nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect"))


class DepthDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.decoder = nn.ModuleList()
        for inputs, joining, outputs in STAGES:
            self.decoder += [_nested(_mirrored(width, outputs)) for width in (inputs, outputs + joining)]
        self.decoder += [_mirrored(outputs, 1) for *_, outputs in STAGES[:0:-1]]  # only the first is used

    def forward(self, maps: list[Tensor]) -> Tensor:
        """Disparity at the image's size."""
        *skips, x = maps
        for stage in range(len(STAGES)):
            x = blocks.enlarged(functional.elu_(self.decoder[2 * stage](x)), 2)
            x = torch.cat([x, skips.pop()], dim=1) if skips else x
            x = functional.elu_(self.decoder[2 * stage + 1](x))
        return self.decoder[2 * len(STAGES)](x).sigmoid()
