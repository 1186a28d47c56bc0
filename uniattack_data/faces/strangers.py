"""How alike strangers look to a recogniser, and finding the faces that are more alike than that."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from uniattack_data.core.records import Array

PEOPLE_TO_MEASURE = 15
MEASURED_FACES = 1000
HEAVY_TAIL = 1.15  # look-alikes are commoner than a normal curve has it
MATCH_RATE = 0.01  # of the pairs of strangers, at a recogniser's threshold
COSINES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Strangers:
    """Their cosines are near normal after Fisher's transform."""

    centre: float
    spread: float

    @classmethod
    def assumed(cls, match: float) -> Strangers:
        """From the recogniser's threshold alone, for people too few to measure."""
        return cls(0.0, float(np.arctanh(match)) / NormalDist().inv_cdf(1 - MATCH_RATE))

    @classmethod
    def measured(cls, cosines: Array, people: int) -> Strangers:
        """By quantiles, which a few true matches cannot move. Few people measure the spread only roughly."""
        centre, upper = np.arctanh(np.quantile(cosines, [0.5, 0.9]).clip(-0.9999, 0.9999)).tolist()
        return cls(centre, (HEAVY_TAIL + 2 / people) * (upper - centre) / NormalDist().inv_cdf(0.9))

    def reach(self, rate: float) -> float:
        """The cosine that this share of their pairs reach."""
        return min(float(np.tanh(self.centre - self.spread * NormalDist().inv_cdf(rate))), 0.999)


def some_of_many(count: int) -> slice:
    """Enough faces to measure strangers by."""
    return slice(None, None, count // MEASURED_FACES + 1)


def cosine_blocks(probes: Array, gallery: Array) -> Iterator[tuple[int, Array]]:
    """The cosines of some probes at a time, with the place of the first, so that memory stays linear."""
    step = max(1, COSINES_AT_ONCE // max(len(gallery), 1))
    for start in range(0, len(probes), step):
        yield start, probes[start : start + step] @ gallery.T


def nearest(probes: Array, gallery: Array, count: int) -> Iterator[list[tuple[float, int]]]:
    """For each probe, the cosines and places of its nearest in the gallery, the nearest first."""
    count = min(count, len(gallery))
    for _, block in cosine_blocks(probes, gallery):
        places = np.argpartition(-block, count - 1, axis=1)[:, :count]
        for cosines, own in zip(np.take_along_axis(block, places, 1).tolist(), places.tolist(), strict=True):
            yield sorted(zip(cosines, own, strict=True), reverse=True)


def linked(faces: Array, threshold: float) -> list[list[int]]:
    """The places of the faces, in groups. A chain of cosines at the threshold or above joins each group."""
    group = np.arange(len(faces))
    for start, block in cosine_blocks(faces, faces):
        for place, row in enumerate(block >= threshold, start):
            if (joined := group[row][group[row] != group[place]]).size:
                group[np.isin(group, joined)] = group[place]
    groups: dict[int, list[int]] = {}
    for place, name in enumerate(group.tolist()):
        groups.setdefault(name, []).append(place)
    return list(groups.values())


def template_of(faces: list[Array]) -> Array:
    total = np.sum(faces, axis=0)
    return total / np.linalg.norm(total)
