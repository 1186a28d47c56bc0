"""Progress with time left, on standard error."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from operator import length_hint

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

LOG_SECONDS = 15

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
heartbeat_listeners: list[Callable[[], None]] = []


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar. A log file gets a line now and then instead."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        speed_estimate_period=3600,
        disable=not console.is_terminal,
    )
    task = bar.add_task(title, total=total)
    started = logged = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal logged
        bar.advance(task, amount)
        done, now = bar.tasks[0].completed, time.monotonic()
        if bar.disable and 0 < done < total and now - logged > LOG_SECONDS:
            logged = now
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            console.print(f"{title}: {done / total:.0%}, {left} left")

    with bar:
        yield advance


def with_progress[Item](title: str, items: Iterable[Item], total: int = 0) -> Iterator[Item]:
    """The items, each counted once the loop is done with it. A generator needs its `total`."""
    with progress(title, total or length_hint(items)) as advance:
        for item in items:
            yield item
            advance(1)


def heartbeat() -> None:
    """Report that a frame was finished, so that a worker's watchdog does not take the job for hung."""
    for listener in heartbeat_listeners:
        listener()
