"""A quicker median, for the few thousand pixels that are measured in every frame."""

import numpy as np

from uniattack_data.core.records import Array


def median(values: Array) -> Array:
    """Of floats, along the first axis. Sorting uses vector instructions, and `np.median` does not."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def median_within(image: Array, zone: Array) -> Array:
    """Of each channel, over the pixels where `zone` is true."""
    return median(image.reshape(zone.size, *image.shape[2:]).compress(zone.ravel(), axis=0))
