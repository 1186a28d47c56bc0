"""Wide 3 x 3 convolutions with a quarter of the multiplications: F(4, 3) of Lavin and Gray, 2016."""

import torch
from torch import Tensor, nn
from torch.nn import functional

TILE, WINDOW = 4, 6
NARROWEST = 64  # channels, below which moving the tiles costs more than it saves
BLOCK_TILES = 512
_TO_TILE = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_TO_FILTER = [
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
]
_FROM_TILE = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


def _both_axes(rows: list[list[float]] | list[list[int]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


def suits_winograd(conv: nn.Conv2d) -> bool:
    plain = (conv.kernel_size, conv.stride, conv.dilation, conv.groups) == ((3, 3), (1, 1), (1, 1), 1)
    return (
        plain and conv.padding in ((0, 0), (1, 1)) and min(conv.in_channels, conv.out_channels) >= NARROWEST
    )


class WinogradConv(nn.Module):
    """Gives what `conv` gives, channels last, in float32 on a CPU."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.margin, self.padding_mode = int(conv.padding[0]), conv.padding_mode
        taps = conv.weight.detach().permute(2, 3, 1, 0).reshape(9, -1)
        self.filters = (_both_axes(_TO_FILTER) @ taps).view(-1, conv.in_channels, conv.out_channels)
        self.bias = conv.bias
        self.to_tile, self.from_tile = _both_axes(_TO_TILE), _both_axes(_FROM_TILE)

    def forward(self, x: Tensor) -> Tensor:
        mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
        x = functional.pad(x, (self.margin,) * 4, mode)
        height, width = x.shape[2] - 2, x.shape[3] - 2
        if height % TILE or width % TILE:
            x = functional.pad(x, (0, -width % TILE, 0, -height % TILE))
        windows = x.permute(0, 2, 3, 1).unfold(1, WINDOW, TILE).unfold(2, WINDOW, TILE)
        count, rows, columns = windows.shape[:3]
        out = x.new_empty(count, rows, TILE, columns, TILE, self.filters.shape[2])
        images, band = max(1, BLOCK_TILES // (rows * columns)), max(1, BLOCK_TILES // columns)
        for image in range(0, count, images):
            for row in range(0, rows, band):
                block = slice(image, image + images), slice(row, row + band)
                self._convolve(windows[block], out[block])
        return out.view(count, rows * TILE, columns * TILE, -1)[:, :height, :width].permute(0, 3, 1, 2)

    def _convolve(self, windows: Tensor, out: Tensor) -> None:
        tiles = self.to_tile @ windows.permute(4, 5, 0, 1, 2, 3).reshape(WINDOW**2, -1)
        products = tiles.view(WINDOW**2, -1, windows.shape[3]) @ self.filters
        if self.bias is not None:
            products[WINDOW + 1] += self.bias  # this position enters every output pixel once
        pixels = (self.from_tile @ products.flatten(1)).view(TILE, TILE, *windows.shape[:3], -1)
        out.copy_(pixels.permute(2, 3, 0, 4, 1, 5))
