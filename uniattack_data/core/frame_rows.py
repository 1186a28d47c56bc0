"""Arrays with a row for each frame, which wait on disk so that memory does not grow with the clip."""

import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from tempfile import SpooledTemporaryFile

import numpy as np

from uniattack_data.core.records import Array

MOST_IN_MEMORY = 2**20  # bytes


class FrameRows:
    """The `rows`, which are all of one shape and type. They are read, once, when the first is asked for."""

    def __init__(self, rows: Iterable[Array]) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return self._spooled[2]

    def __getitem__(self, frame: int) -> Array:
        file, like, count = self._spooled
        file.seek(range(count)[frame] * like.nbytes)
        return np.frombuffer(file.read(like.nbytes), like.dtype).reshape(like.shape)

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    @cached_property
    def _spooled(self) -> tuple[SpooledTemporaryFile[bytes], Array, int]:
        file = SpooledTemporaryFile(MOST_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, file.close)
        row = np.empty(0)
        count = 0
        for row in self._rows:
            file.write(row.tobytes())
            count += 1
        return file, row, count
