"""Decoding and encoding on a second thread, while a job has a core to spare. With none, it costs time."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

from uniattack_data.media.decode import Frame

FRAMES_AHEAD = 8

_has_spare_core = ContextVar("has_spare_core", default=False)


@contextmanager
def spare_core(available: bool) -> Iterator[None]:
    token = _has_spare_core.set(available)
    try:
        yield
    finally:
        _has_spare_core.reset(token)


def ahead(frames: Iterator[Frame]) -> Generator[Frame]:
    """The same frames, decoded while the caller works on earlier ones. An error comes in its turn."""
    if not _has_spare_core.get():
        yield from frames
        return
    with ThreadPoolExecutor(1) as decoder:
        coming = deque(decoder.submit(next, frames, None) for _ in range(FRAMES_AHEAD))
        while frame := coming.popleft().result():
            coming.append(decoder.submit(next, frames, None))
            yield frame


def behind[Item](store: Callable[[Item], None], items: Iterable[Item]) -> None:
    """Store each item, in order, while the next is made."""
    if not _has_spare_core.get():
        for item in items:
            store(item)
        return
    with ThreadPoolExecutor(1) as encoder:
        last: Future[None] | None = None
        for item in items:
            if last:
                last.result()
            last = encoder.submit(store, item)
        if last:
            last.result()
