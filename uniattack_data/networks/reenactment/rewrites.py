"""Layers that give the same numbers for less work on a CPU, and putting them in place."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import remove_spectral_norm
from torch.nn.utils.fusion import fuse_conv_bn_eval

from uniattack_data.inference.optimise import optimise
from uniattack_data.inference.packed import linear
from uniattack_data.networks.reenactment.blocks import DEPTH, Block, Modulation, VolumeConv, without_autocast

SPECTRUM_TILE = 16


def optimise_reenactment(network: nn.Module, device: str, precision: str) -> None:
    """`optimise`, after what is particular to these networks."""
    for part in list(network.modules()):
        if hasattr(part, "weight_orig"):
            remove_spectral_norm(part)
        if isinstance(part, Block):
            part.conv = fuse_conv_bn_eval(part.conv, part.norm)  # type: ignore[type-var, arg-type]
            part.norm = nn.Identity()
    for part in list(network.modules()):
        if device == "cpu":
            _rewrite(part)
        elif isinstance(part, VolumeConv):
            part.weight.data = part.weight.to(getattr(torch, precision), memory_format=torch.channels_last_3d)
    optimise(network, device, precision)


def _rewrite(part: nn.Module) -> None:
    if isinstance(part, Block):
        part.conv = _planar(part.conv, part.enlarge)
        part.enlarge = 1
    elif isinstance(part, Modulation):
        part.mlp_shared[0] = _planar(part.mlp_shared[0], part.enlarge)
        part.enlarge = 1
    for name, child in part.named_children():
        if isinstance(child, VolumeConv) and child.kernel_size == (7, 7, 7):
            setattr(part, name, SpectrumConv(child))


def _planar(layer: nn.Module, enlarge: int) -> nn.Module:
    if isinstance(layer, VolumeConv):
        flat = nn.Conv2d(3 * layer.in_channels, layer.out_channels, 3, padding=1, device="meta")
        flat.weight = nn.Parameter(layer.weight.transpose(1, 2).flatten(1, 2), False)
        flat.bias = layer.bias
        return nn.Sequential(WithNeighbours(), _planar(flat, enlarge))
    assert isinstance(layer, nn.Conv2d)
    return layer if enlarge == 1 else EnlargingConv(layer, enlarge)


class WithNeighbours(nn.Module):
    """Each slice between the one before and the one after, so that a 2D convolution does a 3D one's work."""

    def forward(self, slices: Tensor) -> Tensor:
        volume = slices.permute(0, 2, 3, 1).unflatten(0, (-1, DEPTH))
        padded = functional.pad(volume, (0, 0, 0, 0, 0, 0, 1, 1))
        stacked = torch.cat([padded[:, start : start + DEPTH] for start in range(3)], dim=-1)
        return stacked.flatten(0, 1).permute(0, 3, 1, 2)


class EnlargingConv(nn.Module):
    """A 3 x 3 convolution of an enlarged map. Each tap multiplies the small map once; the rest is adding."""

    def __init__(self, layer: nn.Conv2d, factor: int) -> None:
        super().__init__()
        assert layer.bias is not None
        self.factor = factor
        self.taps = layer.weight.permute(3, 2, 0, 1).flatten(0, 1).contiguous()
        self.bias = layer.bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.permute(0, 2, 3, 1).contiguous()
        rows = []
        for row in range(3):
            left, middle, right = (linear(pixels, self.taps[3 * column + row]) for column in range(3))
            rows.append(self._spread(left, middle.add_(self.bias) if row == 1 else middle, right, axis=2))
        return self._spread(rows[0], rows[1], rows[2], axis=1).permute(0, 3, 1, 2)

    def _spread(self, before: Tensor, centre: Tensor, after: Tensor, axis: int) -> Tensor:
        """Only the first and last copy of a pixel reach its neighbours."""
        out = centre.new_empty(*centre.shape[: axis + 1], self.factor, *centre.shape[axis + 1 :])
        first, *inner, last = out.unbind(axis + 1)
        torch.add(centre, after, out=first)
        torch.add(centre, before, out=last)
        for copy in inner:
            torch.add(first, before, out=copy)
        overlap = centre.shape[axis] - 1
        first.narrow(axis, 1, overlap).add_(before.narrow(axis, 0, overlap))
        last.narrow(axis, 0, overlap).add_(after.narrow(axis, 1, overlap))
        return out.flatten(axis, axis + 1)


class SpectrumConv(nn.Module):
    """A 7 x 7 x 7 convolution, as products of the spectra of tiles: a twelfth of the multiplications."""

    def __init__(self, layer: VolumeConv) -> None:
        super().__init__()
        assert layer.bias is not None
        self.margin = layer.kernel_size[0] // 2
        self.window = SPECTRUM_TILE + 2 * self.margin
        spectra = torch.fft.rfft2(layer.weight, (self.window,) * 2).conj().resolve_conj()
        self.spectra = spectra.permute(3, 4, 1, 2, 0).flatten(3).contiguous()
        self.bias = layer.bias.detach()[:, None, None]

    def forward(self, slices: Tensor) -> Tensor:
        with without_autocast(slices):
            return torch.cat([self._convolve(volume.float()) for volume in slices.split(DEPTH)])

    def _convolve(self, volume: Tensor) -> Tensor:
        margin = self.margin
        height, width = volume.shape[2:]
        ends = (margin, margin + -width % SPECTRUM_TILE, margin, margin + -height % SPECTRUM_TILE)
        tiles = functional.pad(volume, ends).unfold(2, self.window, SPECTRUM_TILE)
        tiles = tiles.unfold(3, self.window, SPECTRUM_TILE)
        bands = torch.stack([self._band(band) for band in tiles.unbind(2)], dim=2)
        whole = bands.permute(0, 1, 2, 4, 3, 5).flatten(4, 5).flatten(2, 3)
        return whole[..., :height, :width] + self.bias

    def _band(self, tiles: Tensor) -> Tensor:
        """From and to slice x channel x tile x row x column."""
        spectra = torch.fft.rfft2(tiles).permute(3, 4, 0, 2, 1).flatten(2, 3).contiguous()
        by_tap = (spectra @ self.spectra).unflatten(2, (DEPTH, -1)).unflatten(-1, (-1, len(self.bias)))
        total = by_tap.new_zeros(*by_tap.shape[:2], DEPTH + 2 * self.margin, tiles.shape[2], len(self.bias))
        for place, products in enumerate(by_tap.unbind(-2)):
            total.narrow(2, 2 * self.margin - place, DEPTH).add_(products)
        total = total.narrow(2, self.margin, DEPTH).permute(2, 4, 3, 0, 1)
        return torch.fft.irfft2(total, (self.window,) * 2)[..., :SPECTRUM_TILE, :SPECTRUM_TILE]
