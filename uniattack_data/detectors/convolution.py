"""Winograd convolutions that can learn. A CPU without half precision is bound by multiplications."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.networks.winograd import FROM_TILE, NARROWEST, TO_FILTER, TO_TILE, suits_winograd

SMALLEST = 7  # pixels a side
FEWEST_PIXELS = 700  # in a batch; under that, transforming the filters costs more than it saves


def convolve(images: Tensor, weight: Tensor) -> Tensor:
    """A 3 x 3 convolution padded by one, by whichever way is quicker."""
    count, _, height, width = images.shape
    suits = (
        images.is_cpu
        and images.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and min(weight.shape[:2]) >= NARROWEST
        and min(height, width) >= SMALLEST
        and count * height * width >= FEWEST_PIXELS
    )
    if not suits:
        return functional.conv2d(images, weight, padding=1)
    return _Winograd.apply(images, weight)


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
    def forward(context: Any, images: Tensor, weight: Tensor) -> Tensor:
        from uniattack_data.detectors.tiles import from_tiles, to_tiles

        tiles, filters = to_tiles(images, TO_TILE, margin=1), to_tiles(weight, TO_FILTER)
        context.save_for_backward(tiles, filters)
        return from_tiles(tiles.bmm(filters.mT), FROM_TILE, images.shape[2:])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        from uniattack_data.detectors.tiles import from_tiles, to_tiles

        (tiles, filters), (images_learn, weight_learns) = context.saved_tensors, context.needs_input_grad
        products, size = to_tiles(gradient, FROM_TILE.T), gradient.shape[2:]
        return (
            from_tiles(products.bmm(filters), TO_TILE.T, size, margin=1) if images_learn else None,
            from_tiles(products.mT.bmm(tiles), TO_FILTER.T, (3, 3)) if weight_learns else None,
        )
