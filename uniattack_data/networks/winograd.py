"""Wide 3 x 3 convolutions with a quarter of the multiplications: F(4, 3) of Lavin and Gray, 2016."""

from functools import lru_cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional

TILE, WINDOW = 4, 6
NARROWEST = 32  # channels, below which moving the tiles costs more than it saves
SMALLEST = 8  # pixels a side, likewise
FEWEST_TILES = 128  # in one product; narrow layers work in such blocks, which stay in the cache
KEPT_FILTERS = 512 * 512  # Transformed filters are four times the size, so wider ones are made for each call.
_matrix = partial(torch.tensor, dtype=torch.float32, device="cpu")
TO_TILE = _matrix(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
TO_FILTER = _matrix(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ]
)
FROM_TILE = _matrix(
    [
        [1, 1, 1, 1, 1, 0],
        [0, 1, -1, 2, -2, 0],
        [0, 1, 1, 4, 4, 0],
        [0, 1, -1, 8, -8, 1],
    ]
)
_TO_FILTER_2D, _FROM_TILE_2D = torch.kron(TO_FILTER, TO_FILTER), torch.kron(FROM_TILE, FROM_TILE)


def suits_winograd(conv: nn.Conv2d) -> bool:
    plain = (conv.kernel_size, conv.stride, conv.dilation, conv.groups) == ((3, 3), (1, 1), (1, 1), 1)
    wide = min(conv.in_channels, conv.out_channels) >= NARROWEST
    return plain and wide and conv.padding in ((0, 0), (1, 1))


class WinogradConv(nn.Module):
    """Gives what `conv` gives, channels last, in float32 on a CPU."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        conv.weight.data = conv.weight.data.contiguous(memory_format=torch.channels_last)
        self.conv = conv
        self._kept: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        conv, margin = self.conv, int(self.conv.padding[0])
        count, height, width = len(x), x.shape[2] + 2 * margin - 2, x.shape[3] + 2 * margin - 2
        if min(height, width) < SMALLEST:
            return conv(x)
        rows, columns = -(-height // TILE), -(-width // TILE)
        band = max(1, max(FEWEST_TILES, min(conv.in_channels, conv.out_channels)) // columns)
        blocks = _window_blocks(count, *x.shape[2:], margin, conv.padding_mode, band)
        pixels, filters = x.permute(0, 2, 3, 1).reshape(-1, conv.in_channels), self._filters()
        out = x.new_empty(count * rows, TILE, columns, TILE, conv.out_channels)
        for (sources, blanks), target in zip(blocks, out.split(band), strict=True):
            windows = pixels.index_select(0, sources).index_fill_(0, blanks, 0)
            tiles = TO_TILE.expand(WINDOW, -1, -1).bmm(
                (TO_TILE @ windows.view(WINDOW, -1)).view(WINDOW, WINDOW, -1)
            )
            products = tiles.view(WINDOW**2, -1, conv.in_channels).bmm(filters)
            if conv.bias is not None:
                products[WINDOW + 1] += conv.bias  # this position enters every output pixel once
            results = (_FROM_TILE_2D @ products.flatten(1)).view(TILE, TILE, len(target), columns, -1)
            target.copy_(results.permute(2, 0, 3, 1, 4))
        return out.view(count, rows * TILE, columns * TILE, -1)[:, :height, :width].permute(0, 3, 1, 2)

    def _filters(self) -> Tensor:
        if self._kept is not None:
            return self._kept
        taps = self.conv.weight.permute(2, 3, 0, 1)
        filters = (_TO_FILTER_2D @ taps.reshape(9, -1)).view(-1, *taps.shape[2:]).mT
        if filters[0].numel() <= KEPT_FILTERS:
            self._kept = filters
        return filters


@lru_cache(maxsize=64)
def _window_blocks(
    count: int, height: int, width: int, margin: int, mode: str, band: int
) -> list[tuple[Tensor, Tensor]]:
    """For each band of tile rows: the pixel behind each place in its windows, and the zero places."""
    numbers = torch.arange(1, count * height * width + 1, dtype=torch.float64).view(count, height, width)
    numbers = functional.pad(numbers, (margin,) * 4, "constant" if mode == "zeros" else mode)
    numbers = functional.pad(numbers, (0, (2 - numbers.shape[2]) % TILE, 0, (2 - numbers.shape[1]) % TILE))
    windows = numbers.long().unfold(1, WINDOW, TILE).unfold(2, WINDOW, TILE).flatten(0, 1)
    places = [part.permute(2, 3, 0, 1).flatten() - 1 for part in windows.split(band)]
    return [(part.clamp(min=0), (part < 0).nonzero()[:, 0]) for part in places]
