"""The matrices of Winograd's convolution: Lavin and Gray, 2016."""

import math
from collections.abc import Sequence

import numpy as np


class Scheme:
    """Toom and Cook's matrices, which evaluate and interpolate polynomials at the points and at infinity."""

    def __init__(self, *points: float) -> None:
        self.window = len(points) + 1
        self.tile = len(points) - 1
        others = [np.poly(np.delete(points, place)) for place in range(len(points))]
        scales = [[np.polyval(other, point)] for other, point in zip(others, points, strict=True)]
        self.to_tile = np.array([*(np.r_[0, other] for other in others), np.poly(points)])[:, ::-1]
        self.to_filter = np.vstack([np.vander(points, 3, increasing=True) / scales, np.eye(3)[-1]])
        self.from_tile = np.vstack([np.vander(points, self.tile, increasing=True), np.eye(self.tile)[-1]]).T

    def grid(self, size: Sequence[int]) -> list[int]:
        """The rows and columns of tiles that cover an output."""
        return [-(-side // self.tile) for side in size]

    def products(self, size: Sequence[int]) -> int:
        return math.prod(self.grid(size)) * self.window**2


# Their rounding errors are 2 and 10 millionths of the output's spread.
FOURS = Scheme(0, 1, -1, 2, -2)
SEVENS = Scheme(0.25, -0.25, 0.6, -0.6, 1, -1, 2.5, -2.5)
BALANCED_FOURS = Scheme(0, 0.625, -0.625, 1.5, -1.5)  # it magnifies rounding half as much as FOURS
