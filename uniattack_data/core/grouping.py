"""Sorting values into lists by a key."""

from collections import defaultdict
from collections.abc import Iterable


def lists_by_key[Key, Value](pairs: Iterable[tuple[Key, Value]]) -> defaultdict[Key, list[Value]]:
    """The values of each key, all in the order that they came. Any other key gives an empty list."""
    lists = defaultdict(list)
    for key, value in pairs:
        lists[key].append(value)
    return lists
