"""Winograd's convolution with fixed filters, as one kernel that keeps its tiles in the cache.

In 16 bits its products are of integers. The transforms magnify rounding about tenfold, which bfloat16 cannot
bear. Each vector of channels is scaled to a length of 32,767, so by Cauchy and Schwarz no sum can overflow.
A tile's result does not depend on the other tiles, and so not on the batch.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uniattack_data.core.records import Array
from uniattack_data.inference.kernels import (
    FLOAT,
    WORD,
    Code,
    Kernel,
    Pointer,
    Value,
    Variable,
    processor,
    weighted_sum,
)
from uniattack_data.inference.schemes import BALANCED_FOURS as SCHEME

PLACES = SCHEME.window**2
PANEL = 32  # channels come in whole multiples of this
GAP = 32  # elements after each tile, so that tiles do not compete for one set of the cache
SCALES = 48  # room for a tile's places, in whole vectors
LONGEST = 32767
CACHED_BYTES = 600_000  # of filters that stay in the second-level cache; larger ones need more tiles a pass
FEW_BLOCKS, MANY_BLOCKS = 1, 6
KEPT_BYTES = 80e6  # Transformed filters are four times the size, so larger ones are made for each call.
CACHE_LINE = 64
OUTSIDE = -1
NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class FusedWinograd:
    """A 3 x 3 convolution on a CPU. `dtype` is that of its results: float32 or bfloat16."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._outputs, self._inputs = weight.shape[:2]
        self._spare_outputs = -self._outputs % PANEL
        self._spare_inputs = -self._inputs % PANEL
        weight = functional.pad(weight.float(), (0, 0, 0, 0, 0, self._spare_inputs, 0, self._spare_outputs))
        self._bias = torch.zeros(len(weight))
        self._bias[: self._outputs] = 0 if bias is None else bias
        self._taps: Tensor | None = None
        self._input_scales = self._output_scales = torch.empty(0)
        if dtype == torch.bfloat16:
            with torch.autocast("cpu", enabled=False):
                self._quantise(weight)
        else:
            self._taps = _in_panels(weight.flatten(2).permute(2, 0, 1)).flatten(1)
            if self._taps.nbytes * PLACES / 9 <= KEPT_BYTES:
                self._filters = _to_places() @ self._taps
                self._taps = None

    def _quantise(self, weight: Tensor) -> None:
        # Each input is scaled by how much it matters, or a loud one with small weights would drown the rest.
        self._input_scales = weight.square().sum((0, 2, 3)).sqrt()
        taps = (weight / self._input_scales.clamp(min=1e-30)[:, None, None]).flatten(2).permute(2, 0, 1)
        taps = taps.contiguous()
        filters = []
        scales = []
        for row in _to_places():
            place = torch.tensordot(row, taps, 1)
            scales.append(place.norm(dim=1).clamp(min=1e-30) / LONGEST)
            pairs = place.div_(scales[-1][:, None]).round_().to(torch.int16).view(torch.int32)
            filters.append(_in_panels(pairs))
        self._filters = torch.stack(filters)
        self._output_scales = torch.stack(scales)

    def __call__(self, maps: Tensor, margin: int, mode: str = "zeros") -> Tensor:
        count, channels, height, width = maps.shape
        size = [side + 2 * margin - 2 for side in (height, width)]
        if channels != self._inputs or min(count, *size) < 1 or not maps.is_cpu:
            raise RuntimeError(f"A convolution of {self._inputs} channels is given {list(maps.shape)}.")
        pixels = (maps if maps.dtype == torch.bfloat16 else maps.float()).permute(0, 2, 3, 1)
        pixels = (
            functional.pad(pixels, (0, self._spare_inputs)) if self._spare_inputs else pixels
        ).contiguous()
        inputs = pixels.shape[3]
        outputs = len(self._bias)
        result = pixels.new_empty(count, *size, outputs, dtype=self._dtype)
        filters = self._filters if self._taps is None else _to_places() @ self._taps
        rows, columns = SCHEME.grid(size)
        tiles = count * rows * columns
        block = _block_for(tiles)
        chunk = block * (FEW_BLOCKS if filters.nbytes <= CACHED_BYTES else MANY_BLOCKS)
        sources = _sources(height, margin, mode), _sources(width, margin, mode)
        weights = filters, self._input_scales, self._output_scales, self._bias
        room = pixels.new_empty(_room(inputs, outputs, chunk)[-1], dtype=torch.float32)
        kernel = _convolution(inputs, outputs, block, chunk, pixels.dtype, self._dtype)
        zeros = _zeros(inputs, pixels.dtype)
        kernel(pixels, *sources, height, width, *weights, result, *size, rows, columns, tiles, zeros, room)
        return (result[..., : self._outputs] if self._spare_outputs else result).permute(0, 3, 1, 2)


def _to_places() -> Tensor:
    return torch.from_numpy(np.kron(SCHEME.to_filter, SCHEME.to_filter)).float()


def _in_panels(matrices: Tensor) -> Tensor:
    """From outputs x inputs to the order in which they are read: two vectors of outputs for each input."""
    return matrices.unflatten(-2, (-1, 2 * processor().lanes)).mT.contiguous()


@lru_cache(maxsize=256)
def _block_for(tiles: int) -> int:
    """How many tiles share one reading of the filters. Their sums must fit the registers."""
    choices = (12, 10, 8, 4) if processor().lanes == 16 else (6, 5, 4)
    return min(choices, key=lambda block: math.ceil(tiles / block) * (block + 1))


@lru_cache(maxsize=256)
def _sources(side: int, margin: int, mode: str) -> Tensor:
    """The row or column that each one of the padded map comes from."""
    places = np.arange(side)
    if mode == "zeros":
        padded = np.pad(places, margin, constant_values=OUTSIDE)
    else:
        padded = np.pad(places, margin, NUMPY_MODES[mode])  # type: ignore[call-overload]
    return torch.from_numpy(np.r_[padded, [OUTSIDE] * SCHEME.tile].astype(np.int64))


@cache
def _zeros(count: int, dtype: torch.dtype) -> Tensor:
    return torch.zeros(count, dtype=dtype)


@cache
def _room(inputs: int, outputs: int, chunk: int) -> list[int]:
    """Where each part of the working memory ends: tiles, products, scales, and one tile before rounding."""
    sizes = chunk * _stride(inputs), chunk * _stride(outputs), chunk * SCALES, PLACES * max(inputs, outputs)
    return np.cumsum(sizes).tolist()


def _stride(channels: int) -> int:
    return PLACES * channels + GAP


def _transformed(matrix: Array, square: Sequence[Sequence[Value]]) -> list[list[Value]]:
    """matrix @ square @ matrix.T"""
    rows = matrix.tolist()
    half = [[weighted_sum(weights, line) for weights in rows] for line in square]
    columns = [[weighted_sum(weights, column) for weights in rows] for column in zip(*half, strict=True)]
    return [list(line) for line in zip(*columns, strict=True)]


@cache
def _convolution(
    inputs: int, outputs: int, block: int, chunk: int, given: torch.dtype, made: torch.dtype
) -> Kernel:
    integers = made == torch.bfloat16
    kind = torch.int32 if integers else torch.float32
    words = inputs // 2 if integers else inputs
    tile_stride = _stride(inputs) // 2 if integers else _stride(inputs)

    def body(
        code: Code,
        pixels: Pointer,
        row_sources: Pointer,
        column_sources: Pointer,
        height: Value,
        width: Value,
        filters: Pointer,
        input_scales: Pointer,
        output_scales: Pointer,
        bias: Pointer,
        result: Pointer,
        result_height: Value,
        result_width: Value,
        rows: Value,
        columns: Value,
        count: Value,
        zeros: Pointer,
        room: Pointer,
    ) -> None:
        tiles = room.viewed(kind)
        products, scales, spare = (room + end for end in _room(inputs, outputs, chunk)[:3])

        def corner(tile: Value) -> tuple[Value, Value, Value]:
            """Its picture, top and left. A block that is not full repeats the last tile."""
            tile = tile.at_most(count - 1)
            line = tile // columns
            return line // rows, line % rows * SCHEME.tile, tile % columns * SCHEME.tile

        for first in code.loop(count, chunk):
            present = (count - first).at_most(chunk)
            blocks = (present + (block - 1)) // block
            for number in code.loop(blocks * block):
                picture, top, left = corner(first + number)
                window = pixels + picture * height * width * inputs, row_sources + top, column_sources + left
                tile = tiles + number * tile_stride
                target = spare if integers else tile
                code.call(_spreading(given, integers), *window, width, inputs, zeros, input_scales, target)
                if integers:
                    code.call(_rounding(), spare, inputs, tile, scales + number * SCALES)
            # The next row of tiles is fetched meanwhile, as multiplying leaves the memory idle.
            coming = (first + columns + chunk) * SCHEME.tile**2
            streams = (pixels + (coming + width) * inputs, inputs), (result + coming * outputs, outputs)
            multiply(code, tiles, filters, products, blocks, scales, output_scales, streams)
            for number in code.loop(present):
                picture, top, left = corner(first + number)
                target = result + ((picture * result_height + top) * result_width + left) * outputs
                edges = result_height - top, result_width - left
                source = products + number * _stride(outputs)
                code.call(_gathering(made), source, bias, outputs, target, result_width, *edges, spare)

    def multiply(
        code: Code,
        tiles: Pointer,
        filters: Pointer,
        products: Pointer,
        blocks: Value,
        scales: Pointer,
        output_scales: Pointer,
        streams: Sequence[tuple[Pointer, int]],
    ) -> None:
        lanes = code.lanes
        halves = 0, lanes
        ahead = code.like(blocks, 2 * lanes) // blocks  # the blocks share the fetching of the next panel
        panels = outputs // (2 * lanes)
        for place in code.loop(PLACES):
            for output in code.loop(outputs, 2 * lanes):
                panel = filters + (place * outputs + output) * words
                for turn in code.loop(blocks):
                    done = (place * panels + output // (2 * lanes)) * blocks + turn
                    for stream, channels in streams:
                        share = math.ceil(block * SCHEME.tile**2 * channels / (PLACES * panels))
                        for line in range(0, share, CACHE_LINE // stream.dtype.itemsize):
                            (stream + done * share + line).prefetch()
                    start = turn * block
                    own = tiles + start * tile_stride + place * words
                    coming = panel + 2 * lanes * words + turn * words * ahead
                    zero = code.full(0, WORD if integers else FLOAT)
                    sums = {key: Variable(zero) for key in product(range(block), halves)}
                    for word in code.loop(words):
                        (coming + word * ahead).prefetch()
                        weights = {half: (panel + word * 2 * lanes + half).read() for half in halves}
                        for row in range(block):
                            value = (own + word)[row * tile_stride].in_every_lane()
                            for half, weight in weights.items():
                                total = sums[row, half].get()
                                sums[row, half].set(
                                    total.plus_pairs(weight, value) if integers else total + weight * value
                                )
                    target = products + start * _stride(outputs) + place * outputs + output
                    for (row, half), variable in sums.items():
                        total = variable.get()
                        if integers:
                            of_tile = (scales + start * SCALES + place)[row * SCALES].in_every_lane()
                            of_filter = (output_scales + place * outputs + output + half).read()
                            total = total.cast("sitofp", FLOAT) * of_tile * of_filter
                        (target + (row * _stride(outputs) + half)).write(total)

    floats = torch.float32
    indices = torch.int64
    return Kernel(
        body,
        *(given, indices, indices, int, int),
        *(kind, floats, floats, floats),
        *(made, int, int, int, int, int),
        *(given, floats),
    )


@cache
def _spreading(given: torch.dtype, scaled: bool) -> Kernel:
    """From a window of pixels to a tile."""

    def body(
        code: Code,
        picture: Pointer,
        row_sources: Pointer,
        column_sources: Pointer,
        width: Value,
        channels: Value,
        zeros: Pointer,
        scales: Pointer,
        tile: Pointer,
    ) -> None:
        rows = [row_sources[n] for n in range(SCHEME.window)]
        columns = [column_sources[n] for n in range(SCHEME.window)]
        window = [
            [(picture + (y * width + x) * channels).unless((y | x) < 0, zeros) for x in columns] for y in rows
        ]
        for channel in code.loop(channels, code.lanes):
            square = _transformed(SCHEME.to_tile, [[(p + channel).read() for p in line] for line in window])
            scale = (scales + channel).read() if scaled else None
            for column, row in product(range(SCHEME.window), repeat=2):
                value = square[row][column] * scale if scale else square[row][column]
                (tile + channels * (row * SCHEME.window + column) + channel).write(value)

    return Kernel(body, given, torch.int64, torch.int64, int, int, given, torch.float32, torch.float32)


@cache
def _rounding() -> Kernel:
    """From a tile in float32 to integers, and the size of one step at each place."""

    def body(code: Code, tile: Pointer, channels: Value, integers: Pointer, steps: Pointer) -> None:
        halves = range(0, PANEL, code.lanes)
        for start in range(0, SCALES, code.lanes):
            (steps + start).write(code.full(0))
        for place in code.loop(PLACES):
            squares = [Variable(code.full(1e-37)) for _ in halves]
            for channel in code.loop(channels, PANEL):
                for half, variable in zip(halves, squares, strict=True):
                    value = (tile + place * channels + channel + half).read()
                    variable.set(variable.get() + value * value)
            steps[place] = weighted_sum([1] * len(halves), [variable.get() for variable in squares]).total()
        for start in range(0, SCALES, code.lanes):
            (steps + start).write((steps + start).read().root() * (1 / LONGEST))
        for place in code.loop(PLACES):
            step = steps[place]
            scale = (code.like(step, 1) / step).in_every_lane()
            for channel in code.loop(channels, PANEL):
                for half in halves:
                    offset = place * channels + channel + half
                    (integers + offset).write((tile + offset).read() * scale)

    return Kernel(body, torch.float32, int, torch.int16, torch.float32)


@cache
def _gathering(made: torch.dtype) -> Kernel:
    """From a tile's products to its pixels. Those past the edge are written to `nowhere`."""

    def body(
        code: Code,
        products: Pointer,
        bias: Pointer,
        channels: Value,
        corner: Pointer,
        width: Value,
        rows_left: Value,
        columns_left: Value,
        nowhere: Pointer,
    ) -> None:
        targets = {
            (y, x): (corner + (width * y + x) * channels).unless(
                (rows_left < y + 1) | (columns_left < x + 1), nowhere
            )
            for x, y in product(range(SCHEME.tile), repeat=2)
        }
        places = np.arange(PLACES).reshape(SCHEME.window, -1).tolist()
        for channel in code.loop(channels, code.lanes):
            tile = [[(products + channels * place + channel).read() for place in line] for line in places]
            square = _transformed(SCHEME.from_tile, tile)
            shift = (bias + channel).read()
            for (y, x), target in targets.items():
                (target + channel).write(square[y][x] + shift)

    return Kernel(body, torch.float32, torch.float32, int, made, int, int, int, made)
