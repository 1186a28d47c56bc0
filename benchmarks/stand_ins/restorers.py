"""Seeded networks with the layers and widths of the restorers that the cards describe.

They are written from the papers, in the forms that export to ONNX as the authors' layers do. They stand in
for the files' cost, and cannot load their weights. `narrowing` divides every number of channels.
"""

import math
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from benchmarks.stand_ins.seeded import noise, picture, seeded_state, shapes_of
from uniattack_data.core.process import without_warnings
from uniattack_data.inference.optimise import to_tensor

STYLE = 512
ROOT_TWO = math.sqrt(2)


def leaky(x):
    return functional.leaky_relu(x, 0.2)


def resized(x, factor):
    return functional.interpolate(x, scale_factor=factor, mode="bilinear")


def conv(inputs, outputs, side=3, **settings):
    return nn.Conv2d(inputs, outputs, side, **{"padding": side // 2} | settings)


def blurred(x, before, after, gain=1.0):
    """StyleGAN2's filter, which takes each channel for a picture."""
    taps = torch.tensor([1.0, 3, 3, 1]) / 8
    x = functional.pad(x, (before, after) * 2)
    _, channels, height, width = map(int, x.shape)
    planes = functional.conv2d(x.reshape(-1, 1, height, width), gain * torch.outer(taps, taps)[None, None])
    return planes.reshape(1, channels, height - 3, width - 3)


def style_widths(size, narrowing):
    """StyleGAN2's channels at each side from 4 up."""
    return {2**n: min(512, 2**15 // 2**n) // narrowing for n in range(2, size.bit_length())}


class Modulated(nn.Module):
    """StyleGAN2's convolution, whose filters are worked out from the style in each pass."""

    def __init__(self, inputs, outputs, side=3, enlarges=False):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs, side, side))
        self.bias = nn.Parameter(torch.empty(outputs))
        self.modulation, self.enlarges = nn.Linear(STYLE, inputs), enlarges

    def forward(self, x, style):
        outputs, inputs, side, _ = shape = tuple(map(int, self.weight.shape))
        weight = self.weight[None] * (1 + self.modulation(style)).view(1, 1, inputs, 1, 1)
        if side > 1:
            weight = weight * torch.rsqrt(weight.pow(2).sum([2, 3, 4]) + 1e-8).view(1, outputs, 1, 1, 1)
        if not self.enlarges:
            return functional.conv2d(x, weight.view(shape), padding=side // 2)
        weight = weight.transpose(1, 2).reshape(inputs, outputs, side, side)
        return blurred(functional.conv_transpose2d(x, weight, stride=2), 1, 1, 4)

    def biased(self, x):
        return x + self.bias.view(1, -1, 1, 1)


class Gfpgan(nn.Module):
    """A U-Net, whose maps scale and shift half of a StyleGAN2's channels: Wang et al., 2021."""

    def __init__(self, size=512, narrowing=1):
        super().__init__()
        widths = list(style_widths(size, narrowing).values())
        halves = [width // 2 for width in widths]
        self.first, self.last = conv(3, halves[-1], 1), conv(halves[0], halves[0])
        self.to_styles = nn.Linear(16 * halves[0], 2 * len(widths) * STYLE)
        self.constant = nn.Parameter(torch.empty(1, widths[0], 4, 4))
        self.opening = nn.ModuleList([Modulated(widths[0], widths[0]), Modulated(widths[0], 3, 1)])
        self.down, self.up, self.conditions, self.levels = (nn.ModuleList() for _ in range(4))
        for coarse, fine in pairwise(halves):
            for blocks, a, b in ((self.down, fine, coarse), (self.up, coarse, fine)):
                blocks.append(nn.ModuleList([conv(a, a), conv(a, b), conv(a, b, 1, bias=False)]))
            pair = (nn.Sequential(conv(fine, fine), nn.LeakyReLU(0.2), conv(fine, fine)) for _ in range(2))
            self.conditions.append(nn.ModuleList(pair))
            layers = Modulated(2 * coarse, 2 * fine), Modulated(2 * fine, 2 * fine), Modulated(2 * fine, 3, 1)
            self.levels.append(nn.ModuleList(layers))

    def forward(self, face):
        def residual(x, layers, factor):
            return leaky(layers[1](resized(leaky(layers[0](x)), factor))) + layers[2](resized(x, factor))

        def styled(layer, x, number):
            x = layer(x, styles[:, number]) * ROOT_TWO
            grain = torch.from_numpy(0.05 * noise(f"grain{number}", (1, 1, *map(int, x.shape[2:]))))
            return leaky(layer.biased(x + grain))

        x, skips = leaky(self.first(face)), []
        for layers in reversed(self.down):
            skips.append(x := residual(x, layers, 0.5))
        x = leaky(self.last(x))
        styles = self.to_styles(x.flatten(1)).view(1, -1, STYLE)
        maps = styled(self.opening[0], self.constant, 0)
        picture = self.opening[1].biased(self.opening[1](maps, styles[:, 1]))
        for level, (wide, plain, to_colours) in enumerate(self.levels):
            x = residual(x + skips.pop(), self.up[level], 2)
            scale, shift = (layers(x) for layers in self.conditions[level])
            same, changed = styled(wide, resized(maps, 2), 2 * level + 1).split(int(x.shape[1]), 1)
            maps = styled(plain, torch.cat([same, changed * scale + shift], 1), 2 * level + 2)
            picture = to_colours.biased(to_colours(maps, styles[:, 2 * level + 3])) + resized(picture, 2)
        return 0.1 * picture


class Gpen(nn.Module):
    """A StyleGAN2 that is handed an encoder's maps in place of noise: Yang et al., 2021."""

    def __init__(self, size=512, narrowing=1):
        super().__init__()
        widths = list(style_widths(size, narrowing).values())
        steps = list(pairwise(widths))
        self.first = conv(3, widths[-1], 1)
        self.down = nn.ModuleList(conv(fine, coarse, stride=2, padding=0) for coarse, fine in reversed(steps))
        self.mapping = nn.ModuleList(nn.Linear(n, STYLE) for n in (16 * widths[0], *[STYLE] * 8))
        self.constant = nn.Parameter(torch.empty(1, widths[0], 4, 4))
        self.opening = nn.ModuleList([Modulated(widths[0], widths[0]), Modulated(2 * widths[0], 3, 1)])
        self.levels = nn.ModuleList(
            nn.ModuleList([Modulated(2 * a, b, enlarges=True), Modulated(2 * b, b), Modulated(2 * b, 3, 1)])
            for a, b in steps
        )

    def forward(self, face):
        def styled(layer, x):
            x = torch.cat([layer(x, style), 0.5 * skips[-1]], 1)
            return leaky(x + layer.bias.repeat(2).view(1, -1, 1, 1)) * ROOT_TWO

        skips = [leaky(self.first(face)) * ROOT_TWO]
        for layer in self.down:
            skips.append(leaky(layer(blurred(skips[-1], 2, 2))) * ROOT_TWO)
        style = skips[-1].flatten(1)
        for layer in self.mapping:
            style = leaky(layer(style)) * ROOT_TWO
        maps = styled(self.opening[0], self.constant)
        picture = self.opening[1].biased(self.opening[1](maps, style))
        for wide, plain, to_colours in self.levels:
            skips.pop()
            maps = styled(plain, styled(wide, maps))
            side = int(picture.shape[2])
            spread = functional.pad(picture.view(1, 3, side, 1, side, 1), (0, 1, 0, 0, 0, 1))
            enlarged = blurred(spread.view(1, 3, 2 * side, 2 * side), 2, 1, 4)
            picture = to_colours.biased(to_colours(maps, style)) + enlarged
        return 0.1 * picture


class _Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.norms = nn.ModuleList(nn.GroupNorm(min(32, n // 2), n, 1e-6) for n in (inputs, outputs))
        self.convs = nn.ModuleList([conv(inputs, outputs), conv(outputs, outputs)])
        self.skip = nn.Identity() if inputs == outputs else conv(inputs, outputs, 1)

    def forward(self, x):
        inner = x
        for norm, layer in zip(self.norms, self.convs, strict=True):
            inner = norm(inner)
            inner = layer(inner * inner.sigmoid())
        return inner + self.skip(x)


class _Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.GroupNorm(min(32, width // 2), width, 1e-6)
        self.parts, self.merge = nn.ModuleList(conv(width, width, 1) for _ in range(3)), conv(width, width, 1)

    def forward(self, x):
        normal = self.norm(x)
        queries, keys, values = (part(normal).flatten(2) for part in self.parts)
        weights = (queries.transpose(1, 2) @ keys * int(x.shape[1]) ** -0.5).softmax(2)
        return x + self.merge((values @ weights.transpose(1, 2)).reshape(x.shape))


class CodeFormer(nn.Module):
    """A VQGAN whose codes a transformer picks, with the encoder's maps mixed in: Zhou et al., 2022."""

    CODES, LAYERS, HEADS = 1024, 9, 8

    def __init__(self, _size=512, narrowing=1):
        super().__init__()
        widths = [64 * times // narrowing for times in (1, 2, 2, 4, 4, 8)]
        deep, code = widths[-1], widths[-1] // 2

        def stage(inputs, outputs, attends):
            blocks = [_Residual(inputs, outputs), _Residual(outputs, outputs)]
            return [part for block in blocks for part in ([block, _Attention(deep)] if attends else [block])]

        def middle():
            return [_Residual(deep, deep), _Attention(deep), _Residual(deep, deep)]

        def ending(inputs, outputs):
            return nn.Sequential(nn.GroupNorm(min(32, inputs // 2), inputs, 1e-6), conv(inputs, outputs))

        self.first, self.to_code = conv(3, widths[0]), nn.Sequential(*middle(), ending(deep, code))
        self.from_code, self.last = nn.Sequential(conv(code, deep), *middle()), ending(widths[0], 3)
        self.encoder, self.decoder = (
            nn.ModuleList(nn.Sequential(*stage(a, b, b == deep)) for a, b in zip(before, own, strict=False))
            for before, own in (([widths[0], *widths], widths), ([deep, *widths[::-1]], widths[::-1]))
        )
        self.shrink = nn.ModuleList(conv(n, n, stride=2, padding=0) for n in widths[:-1])
        self.enlarge = nn.ModuleList(conv(n, n) for n in widths[:0:-1])
        self.mixers = nn.ModuleDict()
        for level, n in enumerate(widths[-2:0:-1], 1):
            pair = (nn.Sequential(conv(n, n), nn.LeakyReLU(0.2), conv(n, n)) for _ in range(2))
            self.mixers[str(level)] = nn.ModuleList([_Residual(2 * n, n), *pair])
        layer = {"dropout": 0, "activation": "gelu", "norm_first": True}
        self.transformer = nn.Sequential(
            nn.Linear(code, deep),
            *(nn.TransformerEncoderLayer(deep, self.HEADS, 2 * deep, **layer) for _ in range(self.LAYERS)),
            nn.LayerNorm(deep),
            nn.Linear(deep, self.CODES, bias=False),
        )
        self.codebook = nn.Parameter(torch.empty(self.CODES, code))

    def forward(self, face, fidelity):
        def moments(x):
            return x.mean((2, 3), keepdim=True), (x.flatten(2).var(2) + 1e-5).sqrt()[..., None, None]

        x, skips = self.first(face), []
        for level, blocks in enumerate(self.encoder):
            skips.append(x := blocks(x))
            if level < len(self.shrink):
                x = self.shrink[level](functional.pad(x, (0, 1, 0, 1)))
        x = self.to_code(x)
        chosen = self.transformer(x.flatten(2).permute(2, 0, 1))[:, 0].softmax(1).topk(1, 1)[1]
        codes = (torch.zeros(len(chosen), self.CODES).scatter(1, chosen, 1) @ self.codebook).T.reshape(
            x.shape
        )
        (own_mean, own_spread), (mean, spread) = moments(codes), moments(x)
        x = self.from_code((codes - own_mean) / own_spread * spread + mean)
        for level, blocks in enumerate(self.decoder):
            x, skip = blocks(x), skips.pop()
            if str(level) in self.mixers:
                join, scale, shift = self.mixers[str(level)]
                joined = join(torch.cat([skip, x], 1))
                x = x + fidelity.float() * (0.1 * x * scale(joined) + shift(joined))
            if level < len(self.enlarge):
                x = self.enlarge[level](functional.interpolate(x, scale_factor=2.0))
        return 0.3 * self.last(x)


RESTORERS = {"gfpgan": Gfpgan, "gpen": Gpen, "codeformer": CodeFormer}


def write_restorer(name, folder, size=512, narrowing=1):
    """The ONNX file, and inputs for it."""
    network = RESTORERS[name](size, narrowing).eval().requires_grad_(False)
    network.load_state_dict(seeded_state(shapes_of(network)))
    face = 2 * to_tensor([picture(size)], "cpu").contiguous() - 1
    inputs = (face, torch.tensor([0.5], dtype=torch.double)) if name == "codeformer" else (face,)
    with without_warnings():
        torch.onnx.export(network, inputs, path := folder / f"{name}.onnx", dynamo=False, opset_version=15)
    return path, inputs
