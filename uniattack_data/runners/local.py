"""Runs jobs on this machine's cores: one process a worker, one thread a process."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import loky
import psutil
from loky.process_executor import TerminatedWorkerError

from uniattack_data.progress import hang_seconds
from uniattack_data.runners.task import CRASHED, ONE_THREAD, Job, Result, in_worker, one_thread

IDLE_SECONDS = 20
DEFAULT_WORKERS_AT_MOST = 16
TRIES = 2

# By slot. Kept between stages, so that `run` loads each model once a worker.
_workers: dict[int, Any] = {}
_folder: list[Path] = []
_timers: list[threading.Timer] = []


def default_workers(bytes_each: float = 1) -> int:
    fitting = int(psutil.virtual_memory().available / bytes_each)
    return max(1, min(loky.cpu_count(), DEFAULT_WORKERS_AT_MOST, fitting))


def run_jobs(
    task: Callable[[Job], Result],
    jobs: Iterable[Job],
    workers: int | None,
    if_crashed: Callable[[Job, str], Result],
    *,
    spread_over_gpus: bool = False,
    bytes_each: float = 1,
) -> Generator[tuple[Job, Result]]:
    """Yield each job with its result, as it ends. Asking for one worker means this process."""
    if workers == 1:
        for job in jobs:
            with one_thread():
                result = task(job)
            yield job, result
        return
    _keep_workers()
    if _folder != [Path.cwd()]:  # a kept worker would read relative paths from where it was started
        release_workers()
        _folder[:] = [Path.cwd()]
    waiting, patience = deque((job, 1) for job in jobs), hang_seconds()
    free = list(reversed(range(workers or default_workers(bytes_each))))
    running: dict[Future[Result], tuple[Job, int, int]] = {}
    try:
        while waiting or running:
            while waiting and free:
                (job, tries), slot = waiting.popleft(), free.pop()
                future = _submit(slot, task, job, patience, slot if spread_over_gpus else None)
                running[future] = job, tries, slot
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, tries, slot = running.pop(future)
                free.append(slot)
                if not isinstance(future.exception(), TerminatedWorkerError):
                    yield job, future.result()
                elif tries < TRIES:
                    waiting.append((job, tries + 1))
                else:
                    yield job, if_crashed(job, CRASHED)
    finally:
        for _, _, slot in running.values():
            _workers.pop(slot).shutdown(kill_workers=True)
        _timers.append(timer := threading.Timer(IDLE_SECONDS, _shut_down))
        timer.daemon = True
        timer.start()


def release_workers() -> None:
    _keep_workers()
    _shut_down()


def _keep_workers() -> None:
    while _timers:
        (timer := _timers.pop()).cancel()
        timer.join()


def _shut_down() -> None:
    while _workers:
        _workers.popitem()[1].shutdown()


def _submit(slot: int, *arguments: Any) -> Future[Any]:
    """Each slot has an executor to itself, so a crash takes down only the job that caused it."""
    with suppress(KeyError, TerminatedWorkerError):
        return _workers[slot].submit(in_worker, *arguments)
    # Not loky's own timeout: it can miss the death of a worker that it has restarted, and wait for ever.
    _workers[slot] = loky.ProcessPoolExecutor(1, env=ONE_THREAD, initializer=_follow, initargs=(os.getpid(),))
    return _workers[slot].submit(in_worker, *arguments)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and die with it: it holds the dataset's lock."""

    def wait_then_exit() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    threading.Thread(target=wait_then_exit, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # loky would restart a worker whose memory grew, and ours grow by design when they load a model.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
