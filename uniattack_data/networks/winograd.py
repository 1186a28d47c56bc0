"""Wide 3 x 3 convolutions with a quarter of the multiplications: F(4, 3) of Lavin and Gray, 2016.

They are for float32 on a CPU, which is bound by multiplications. Maps come out with their channels last.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

NARROWEST = 32  # channels, below which moving the tiles costs more than it saves
SMALLEST = 8  # pixels a side, likewise
FEWEST_PRODUCTS = 4e6  # of one tap, likewise
FEWEST_PIXELS = 700  # in a batch; under that, transforming filters that learn costs more than it saves
KEPT_FILTERS = 512 * 512  # Transformed filters are four times the size, so wider ones are made for each call.
TO_TILE = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
TO_FILTER = np.array(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ]
)
FROM_TILE = np.array(
    [
        [1, 1, 1, 1, 1, 0],
        [0, 1, -1, 2, -2, 0],
        [0, 1, 1, 4, 4, 0],
        [0, 1, -1, 8, -8, 1],
    ]
)


def quicken_frozen(network: nn.Module) -> None:
    """Speed up the layers that suit, in place. Their weights keep their names, and must no longer change."""
    for layer in _suited(network):
        layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        layer.__class__ = WinogradConv


def quicken_learning(network: nn.Module) -> None:
    """Send the plain layers through `convolve`, in place. Their weights keep their names."""
    for layer in _suited(network):
        if (layer.padding, layer.padding_mode, layer.bias) == ((1, 1), "zeros", None):
            layer.__class__ = _Learning


def _suited(network: nn.Module) -> list[nn.Conv2d]:
    return [
        layer
        for layer in network.modules()
        if type(layer) is nn.Conv2d
        and (layer.kernel_size, layer.stride, layer.dilation, layer.groups) == ((3, 3), (1, 1), (1, 1), 1)
        and min(layer.in_channels, layer.out_channels) >= NARROWEST
        and layer.padding in ((0, 0), (1, 1))
    ]


class WinogradConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        (count, _, height, width), margin = input.shape, int(self.padding[0])
        products = count * height * width * self.in_channels * self.out_channels
        if min(height, width) + 2 * margin - 2 < SMALLEST or products < FEWEST_PRODUCTS:
            return super().forward(input)
        if margin and self.padding_mode != "zeros":
            input, margin = functional.pad(input, (1, 1, 1, 1), self.padding_mode), 0
        return _Winograd.apply(input, self.weight, margin, self.bias, self._filters)

    @cached_property
    def _filters(self) -> Tensor | None:
        from uniattack_data.networks.tiles import to_tiles

        kept = self.in_channels * self.out_channels <= KEPT_FILTERS
        return to_tiles(self.weight, TO_FILTER, (1, 1)) if kept else None


def convolve(images: Tensor, weight: Tensor) -> Tensor:
    """A 3 x 3 convolution that can learn, padded by one, by whichever way is quicker."""
    count, _, height, width = images.shape
    suits = (
        images.is_cpu
        and images.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and min(weight.shape[:2]) >= NARROWEST
        and min(height, width) >= SMALLEST - 1  # a batch makes it pay at the 7 x 7 that classifiers end with
        and count * height * width >= FEWEST_PIXELS
    )
    return (
        _Winograd.apply(images, weight, 1, None, None)
        if suits
        else functional.conv2d(images, weight, padding=1)
    )


class _Learning(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return convolve(input, self.weight)


class _Winograd(torch.autograd.Function):
    """Every stage is linear, so backward runs their transposes. numba loads with the first call."""

    @staticmethod
    def forward(
        context: Any, images: Tensor, weight: Tensor, margin: int, bias: Tensor | None, filters: Tensor | None
    ) -> Tensor:
        from uniattack_data.networks.tiles import WINDOW, from_tiles, grid_of, to_tiles

        size = [side + 2 * margin - 2 for side in images.shape[2:]]
        tiles = to_tiles(images, TO_TILE, grid := grid_of(size), margin)
        filters = to_tiles(weight, TO_FILTER, (1, 1)) if filters is None else filters
        context.save_for_backward(tiles if weight.requires_grad else None, filters)
        context.layout = grid, images.shape[2:], margin
        products = tiles.bmm(filters.mT)
        if bias is not None:
            products[WINDOW + 1] += bias  # this position enters every output pixel once
        return from_tiles(products, FROM_TILE, grid, size)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        from uniattack_data.networks.tiles import from_tiles, to_tiles

        (tiles, filters), (grid, size, margin) = context.saved_tensors, context.layout
        products, of_images, of_weight = to_tiles(gradient, FROM_TILE.T, grid), None, None
        if context.needs_input_grad[0]:
            of_images = from_tiles(products.bmm(filters), TO_TILE.T, grid, size, margin)
        if context.needs_input_grad[1]:
            of_weight = from_tiles(products.mT.bmm(tiles), TO_FILTER.T, (1, 1), (3, 3))
        return of_images, of_weight, None, None, None
