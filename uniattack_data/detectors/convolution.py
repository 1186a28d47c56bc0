"""Winograd convolutions that can learn. A CPU without half precision is bound by multiplications."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.networks.winograd import (
    FEWEST_TILES,
    FROM_TILE,
    NARROWEST,
    TILE,
    TO_FILTER,
    TO_TILE,
    WINDOW,
    suits_winograd,
    window_blocks,
)

SMALLEST = 7  # pixels a side
FEWEST_PIXELS = 700  # in a batch; under that, transforming the filters costs more than it saves


def convolve(images: Tensor, weight: Tensor) -> Tensor:
    """A 3 x 3 convolution padded by one, by whichever way is quicker."""
    count, _, height, width = images.shape
    suits = (
        images.is_cpu
        and not torch.is_autocast_enabled("cpu")
        and min(weight.shape[:2]) >= NARROWEST
        and min(height, width) >= SMALLEST
        and count * height * width >= FEWEST_PIXELS
    )
    if not suits:
        return functional.conv2d(images, weight, padding=1)
    learns = torch.is_grad_enabled() and (images.requires_grad or weight.requires_grad)
    return _Winograd.apply(images, weight, learns)


def quicken_convolutions(network: nn.Module) -> None:
    """Send the plain 3 x 3 layers through `convolve`. Their weights keep their names."""
    for layer in network.modules():
        if type(layer) is not nn.Conv2d or not suits_winograd(layer):
            continue
        if (layer.padding, layer.padding_mode, layer.bias) == ((1, 1), "zeros", None):
            layer.__class__ = _Quick


class _Quick(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return convolve(input, self.weight)


class _Winograd(torch.autograd.Function):
    """Every stage is linear, so backward runs their transposes."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, learns: bool) -> Tensor:
        count, inputs, height, width = images.shape
        rows, columns = -(-height // TILE), -(-width // TILE)
        band = max(1, max(FEWEST_TILES, min(weight.shape[:2])) // columns)
        blocks = window_blocks(count, height, width, 1, "zeros", band)
        pixels = images.permute(0, 2, 3, 1).reshape(-1, inputs)
        filters = (TO_FILTER @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(WINDOW**2, -1, inputs)
        out = images.new_empty(count * rows, TILE, columns, TILE, len(weight))
        kept = []
        for (sources, blanks), target in zip(blocks, out.split(band), strict=True):
            windows = pixels.index_select(0, sources).index_fill_(0, blanks, 0)
            tiles = _both_axes(TO_TILE, windows).view(WINDOW**2, -1, inputs)
            results = FROM_TILE @ tiles.bmm(filters.mT).flatten(1)
            target.copy_(results.view(TILE, TILE, len(target), columns, -1).permute(2, 0, 3, 1, 4))
            kept += [tiles] if learns else []
        context.save_for_backward(filters, *kept)
        context.layout = blocks, band, rows, columns
        whole = out.view(count, rows * TILE, columns * TILE, -1)
        return whole[:, :height, :width].contiguous().permute(0, 3, 1, 2).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (filters, *kept), (blocks, band, rows, columns) = context.saved_tensors, context.layout
        (count, outputs, height, width), inputs = gradient.shape, filters.shape[-1]
        gradient = gradient.permute(0, 2, 3, 1)
        if height % TILE or width % TILE:
            gradient = functional.pad(gradient, (0, 0, 0, -width % TILE, 0, -height % TILE))
        parts = gradient.reshape(count * rows, TILE, columns, TILE, outputs).split(band)
        of_pixels, of_filters = gradient.new_zeros(count * height * width, inputs), torch.empty_like(filters)
        for number, ((sources, blanks), part, tiles) in enumerate(zip(blocks, parts, kept, strict=True)):
            results = part.permute(1, 3, 0, 2, 4).reshape(TILE**2, -1)
            products = (FROM_TILE.T @ results).view(WINDOW**2, -1, outputs)
            of_filters.baddbmm_(products.mT, tiles, beta=min(number, 1))
            windows = _both_axes(TO_TILE.T, products.bmm(filters)).view(-1, inputs)
            of_pixels.index_add_(0, sources, windows.index_fill_(0, blanks, 0))
        of_weight = (TO_FILTER.T @ of_filters.flatten(1)).view(3, 3, outputs, inputs)
        return (
            of_pixels.view(count, height, width, inputs).permute(0, 3, 1, 2),
            of_weight.permute(2, 3, 0, 1),
            None,
        )


def _both_axes(matrix: Tensor, windows: Tensor) -> Tensor:
    return matrix.expand(WINDOW, -1, -1).bmm((matrix @ windows.view(WINDOW, -1)).view(WINDOW, WINDOW, -1))
