"""Wide 3 x 3 convolutions with under half of the multiplications: Lavin and Gray, 2016.

They are for a CPU, which is bound by multiplications. Maps come out with their channels last.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from uniattack_data.inference.fused import FusedWinograd
from uniattack_data.inference.kernels import processor
from uniattack_data.inference.packed import PackedConv
from uniattack_data.inference.schemes import FOURS, SEVENS, Scheme

NARROWEST = 32  # channels, below which moving the tiles costs more than it saves
SMALLEST = 7  # pixels a side, likewise
FEWEST_PIXELS = 700  # in a batch; under that, transforming filters that learn costs more than it saves
FILTER_COST = 48  # of transforming a filter, as so many windows multiplied by it


def optimise_frozen(network: nn.Module) -> None:
    """Speed up the layers that suit, in place. Their weights keep their names, and must no longer change."""
    for layer in _suited(network):
        layer.__class__ = WinogradConv


def optimise_trainable(network: nn.Module) -> None:
    """Send the plain layers through `convolve`, in place. Their weights keep their names."""
    for layer in _suited(network):
        if (layer.padding, layer.padding_mode, layer.bias) == ((1, 1), "zeros", None):
            layer.__class__ = _TrainableWinogradConv


def _suited(network: nn.Module) -> list[nn.Conv2d]:
    return [
        layer
        for layer in network.modules()
        if type(layer) is nn.Conv2d
        and (layer.kernel_size, layer.stride, layer.dilation, layer.groups) == ((3, 3), (1, 1), (1, 1), 1)
        and min(layer.in_channels, layer.out_channels) >= NARROWEST
        and layer.padding in ((0, 0), (1, 1))
    ]


class WinogradConv(PackedConv):
    """The choice of algorithm depends on a picture's size, and never on the batch."""

    def is_quick_in(self, dtype: torch.dtype) -> bool:
        return _fuses(dtype) or super().is_quick_in(dtype)

    def convolve(self, maps: Tensor) -> Tensor:
        margin = int(self.padding[0])
        if not _fuses(maps.dtype) or self._is_small(maps.shape[2:]):
            return super().convolve(maps)
        return self._fused(False, maps.dtype)(maps, margin, self.padding_mode)

    def gradient(self, slopes: Tensor, size: torch.Size) -> Tensor:
        if not _fuses(slopes.dtype) or self._is_small(size):
            return super().gradient(slopes, size)
        return self._fused(True, slopes.dtype)(slopes, 2 - int(self.padding[0]))

    def _is_small(self, size: torch.Size) -> bool:
        return min(size) + 2 * int(self.padding[0]) - 2 < SMALLEST

    def _fused(self, back: bool, dtype: torch.dtype) -> FusedWinograd:
        if (key := (FusedWinograd, back, dtype)) not in self.layouts:
            weights = (self.flipped(), None) if back else (self.weight, self.bias)
            self.layouts[key] = FusedWinograd(*weights, dtype)
        return self.layouts[key]


def _fuses(dtype: torch.dtype) -> bool:
    """With AMX, direct products in bfloat16 cost less than moving the tiles."""
    if dtype == torch.bfloat16:
        return processor().multiplies_pairs and not torch.cpu._is_amx_tile_supported()
    return dtype == torch.float32


def convolve(images: Tensor, weight: Tensor) -> Tensor:
    """A 3 x 3 convolution that can learn, padded by one, by whichever way is quicker."""
    count, _, height, width = images.shape
    suits = (
        not torch.compiler.is_compiling()  # an ONNX file cannot hold the compiled loops
        and images.is_cpu
        and images.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and min(weight.shape[:2]) >= NARROWEST
        and min(height, width) >= SMALLEST
        and count * height * width >= FEWEST_PIXELS
    )
    if not suits:
        return functional.conv2d(images, weight, padding=1)
    size = height, width
    scheme = min(FOURS, SEVENS, key=lambda s: count * s.products(size) + FILTER_COST * s.window**2)
    return _Winograd.apply(images, weight, scheme)


class _TrainableWinogradConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        # Scores must be those of the saved checkpoint to the last digit, and it has plain layers.
        return convolve(input, self.weight) if self.training else super().forward(input)


class _Winograd(torch.autograd.Function):
    """Every stage is linear, so backward runs their transposes. numba loads with the first call."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, scheme: Scheme) -> Tensor:
        from uniattack_data.inference.tiles import from_tiles, to_tiles

        size = images.shape[2:]
        tiles = to_tiles(images, scheme.to_tile, grid := scheme.grid(size), margin=1)
        filters = to_tiles(weight, scheme.to_filter, (1, 1))
        context.save_for_backward(tiles if weight.requires_grad else None, filters)
        context.layout = scheme, grid, size
        return from_tiles(tiles.bmm(filters.mT), scheme.from_tile, grid, size)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        from uniattack_data.inference.tiles import from_tiles, to_tiles

        tiles, filters = context.saved_tensors
        scheme, grid, size = context.layout
        products = to_tiles(gradient, scheme.from_tile.T, grid)
        of_images = None
        of_weight = None
        if context.needs_input_grad[0]:
            of_images = from_tiles(products.bmm(filters), scheme.to_tile.T, grid, size, margin=1)
        if context.needs_input_grad[1]:
            of_weight = from_tiles(products.mT.bmm(tiles), scheme.to_filter.T, (1, 1), (3, 3))
        return of_images, of_weight, None
