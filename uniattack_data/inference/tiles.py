"""The transforms of Winograd's convolution, compiled. As torch calls they cost as much as its products.

An image's windows overlap by two, start at `-margin`, and hold zeros past the edge. In the loops, images are
N x H x W x C, and tiles window x window x N x rows x columns x C. An index is made unsigned where a signed
one, which may count from the end, would keep a loop from being vectorised.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numba
import numpy as np
import torch
from numba import njit, prange, uint64
from numba.np.unsafe.ndarray import to_fixed_tuple
from torch import Tensor

from uniattack_data.core.records import Array

Loop = Callable[[Array, Array, int, Array], None]


@contextmanager
def _on_torchs_threads() -> Iterator[None]:
    """Both use one OpenMP pool, which numba resizes to the whole machine when it starts."""
    threads = torch.get_num_threads()
    before = numba.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    try:
        yield
    finally:
        numba.set_num_threads(before)


@_on_torchs_threads()
def to_tiles(images: Tensor, matrix: Array, grid: Sequence[int], margin: int = 0) -> Tensor:
    """matrix @ window @ matrix.T for each window of N x C x H x W images, as places x windows x C."""
    count, channels = images.shape[:2]
    window = len(matrix)
    tiles = images.new_empty(window, window, count, *grid, channels)
    square = np.zeros((window, window), np.float32)
    square[:, : matrix.shape[1]] = matrix
    pixels = images.detach().permute(0, 2, 3, 1).contiguous().numpy()
    _loops(window)[0](pixels, square, margin, tiles.numpy())
    return tiles.view(window**2, -1, channels)


@_on_torchs_threads()
def from_tiles(
    tiles: Tensor, matrix: Array, grid: Sequence[int], size: Sequence[int], margin: int = 0
) -> Tensor:
    """Images of `size` whose windows are matrix @ tile @ matrix.T. They add up where they overlap."""
    window = matrix.shape[1]
    tiles = tiles.view(window, window, -1, *grid, tiles.shape[-1])
    shape = tiles.shape[2], tiles.shape[-1], *size
    images = torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=torch.channels_last)
    _loops(window)[1](
        tiles.numpy(), matrix.astype(np.float32, order="C"), margin, images.permute(0, 2, 3, 1).numpy()
    )
    return images


@cache
def _loops(window: int) -> tuple[Loop, Loop]:
    """The window's side is a constant of the compiled code, so that sums over it are unrolled."""
    step = window - 2

    def spread(images: Array, matrix: Array, margin: int, tiles: Array) -> None:
        count, height, _, channels = images.shape
        rows, columns = tiles.shape[3:5]
        for number in prange(count):
            lines = np.zeros((window, (columns * step + 2) * channels), np.float32)
            mixed = np.empty(lines.shape[1], np.float32)
            pixels = mixed.reshape(-1, channels)
            for row in range(rows):
                for i in range(window):
                    y = row * step - margin + i
                    if y < 0:  # only in the first row, when the lines are still zero
                        continue
                    source = images[number, min(y, height - 1)].reshape(-1)
                    target = lines[i, margin * channels :]
                    for place in range(len(source)):
                        target[place] = source[place] if y < height else np.float32(0)
                for a in range(window):
                    weights = to_fixed_tuple(matrix[a], window)
                    for place in range(len(mixed)):
                        total = np.float32(0)
                        for i in range(window):
                            total += weights[i] * lines[i, place]
                        mixed[place] = total
                    for b in range(window):
                        weights = to_fixed_tuple(matrix[b], window)
                        for column in range(columns):
                            for channel in range(channels):
                                total = np.float32(0)
                                for j in range(window):
                                    total += weights[j] * pixels[uint64(column * step + j), channel]
                                tiles[a, b, number, row, column, channel] = total

    def gather(tiles: Array, matrix: Array, margin: int, images: Array) -> None:
        count, height, _, channels = images.shape
        rows, columns = tiles.shape[3:5]
        for number in prange(count):
            strip = np.empty((window, columns * step + 2, channels), np.float32)
            lines = strip.reshape(window, -1)
            for row in range(rows):
                for a in range(window):
                    for place in range(lines.shape[1]):
                        lines[a, place] = 0
                    for j in range(len(matrix)):
                        weights = to_fixed_tuple(matrix[j], window)
                        for column in range(columns):
                            for channel in range(channels):
                                total = strip[a, uint64(column * step + j), channel]
                                for b in range(window):
                                    total += weights[b] * tiles[a, b, number, row, column, channel]
                                strip[a, uint64(column * step + j), channel] = total
                top = row * step - margin
                for i in range(max(0, -top), min(len(matrix), height - top)):
                    weights = to_fixed_tuple(matrix[i], window)
                    target = images[number, top + i].reshape(-1)
                    overlaps = row > 0 and i < len(matrix) - step
                    for place in range(len(target)):
                        total = target[place] if overlaps else np.float32(0)
                        for a in range(window):
                            total += weights[a] * lines[a, uint64(margin * channels + place)]
                        target[place] = total

    return _compiled(spread, window), _compiled(gather, window)


def _compiled(loop: Loop, window: int) -> Loop:
    """numba caches by name, and two processes that saved different code under one name could mix it up."""
    loop.__qualname__ = f"{loop.__name__}_{window}"
    return njit(loop, parallel=True, cache=True, fastmath={"contract"})
