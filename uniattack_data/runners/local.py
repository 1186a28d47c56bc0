"""Runs jobs on this machine's cores: one process a worker, one thread of arithmetic a process."""

import atexit
import os
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import cast

import cloudpickle
import loky.backend
import psutil
from threadpoolctl import ThreadpoolController

from uniattack_data.core.devices import fitting_on
from uniattack_data.core.programs import kill_with_children
from uniattack_data.media.overlap import spare_core
from uniattack_data.runners.task import CRASHED, ONE_THREAD, hang_seconds, in_worker, one_thread

IDLE_SECONDS = 20
DEFAULT_WORKERS_AT_MOST = 16
TRIES = 2
GPU_BYTES = 1e9  # of a worker's CUDA context and kernels, before any network


class _Worker:
    """A process that runs one job at a time, so that a crash takes down only that job.

    loky starts it without running the caller's script again. Its executor is not used, since that
    restarts any worker whose memory grows, as ours do when they load a model.
    """

    def __init__(self) -> None:
        context = loky.backend.get_context("loky")
        self.folder = Path.cwd()
        self.pipe, far_end = context.Pipe()
        with far_end:
            self.process = context.Process(target=_serve, args=(far_end, os.getpid()), env=ONE_THREAD)
            self.process.start()

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            if self.process.is_alive():
                kill_with_children(self.process.pid)
        self.process.join()


# Workers are kept between stages, so that `run` loads each model once a worker.
_workers: dict[int, _Worker] = {}
_idle_timers: list[threading.Timer] = []


@atexit.register
def release_workers() -> None:
    """End the idle workers now, and free their memory."""
    _cancel_idle_timers()
    _end_workers()


def default_workers(bytes_each: float = 1, device: str = "cpu") -> int:
    fitting = int(psutil.virtual_memory().available / bytes_each)
    if device != "cpu":
        fitting = min(fitting, fitting_on(device, GPU_BYTES + bytes_each))
    return max(1, min(loky.cpu_count(), DEFAULT_WORKERS_AT_MOST, fitting))


def run_jobs[Job, Result](
    task: Callable[[Job], Result],
    jobs: Iterable[Job],
    workers: int | None,
    if_crashed: Callable[[Job, str], Result],
    *,
    device: str = "cpu",
    bytes_each: float = 1,
) -> Generator[tuple[Job, Result]]:
    """Yield each job with its result, as it ends. An exception in `task` is raised here.

    Args:
        task: The function to call on each of `jobs`.
        workers: How many processes. 1 means this process, and None one a core, as far as memory allows.
        if_crashed: Makes the result of a job that ended its worker on every try, given the reason.
        device: Where the jobs compute. With `cuda`, workers take the visible GPUs in turn.
        bytes_each: The memory that one worker needs, on the host and on its GPU.
    """
    cores = loky.cpu_count()
    if workers == 1:
        libraries = ThreadpoolController()
        for job in jobs:
            with libraries.limit(limits=1, user_api="blas"), one_thread(), spare_core(cores > 1):
                result = task(job)
            yield job, result
        return
    _cancel_idle_timers()
    waiting = deque((job, 1) for job in jobs)
    free = list(reversed(range(workers or default_workers(bytes_each, device))))
    running: dict[Connection, tuple[Job, int, int]] = {}
    try:
        while waiting or running:
            while waiting and free:
                spare = 2 * (len(running) + min(len(waiting), len(free))) <= cores
                job, tries = waiting.popleft()
                slot = free.pop()
                call = cloudpickle.dumps(
                    (task, job, hang_seconds(), slot if device == "cuda" else None, spare)
                )
                pipe = _worker_in(slot).pipe
                running[pipe] = job, tries, slot
                with suppress(ConnectionError):  # the crash shows when the reply is read
                    pipe.send_bytes(call)
            pipe = cast(Connection, wait(list(running))[0])
            job, tries, slot = running.pop(pipe)
            free.append(slot)
            try:
                result, error = pipe.recv()
            except EOFError, OSError:
                _workers.pop(slot).kill()
                if tries < TRIES:
                    waiting.append((job, tries + 1))
                else:
                    yield job, if_crashed(job, CRASHED)
                continue
            if error is not None:
                raise error
            yield job, result
    finally:
        for _, _, slot in running.values():
            _workers.pop(slot).kill()
        timer = threading.Timer(IDLE_SECONDS, _end_workers)
        timer.daemon = True
        timer.start()
        _idle_timers.append(timer)


def _worker_in(slot: int) -> _Worker:
    kept = _workers.get(slot)
    # A kept worker would read relative paths from the folder where it was started.
    if kept and not (kept.process.is_alive() and kept.folder == Path.cwd()):
        _workers.pop(slot).kill()
    if slot not in _workers:
        _workers[slot] = _Worker()
    return _workers[slot]


def _cancel_idle_timers() -> None:
    while _idle_timers:
        timer = _idle_timers.pop()
        timer.cancel()
        timer.join()


def _end_workers() -> None:
    while _workers:
        _workers.popitem()[1].kill()


def _serve(pipe: Connection, parent: int) -> None:
    """Run the jobs that arrive. Leave Ctrl-C to the parent and die with it: it holds the dataset's lock."""

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        while call := pipe.recv_bytes():
            try:
                reply = cloudpickle.dumps((in_worker(*cloudpickle.loads(call)), None))
            except BaseException as error:
                error.add_note(traceback.format_exc())
                reply = cloudpickle.dumps((None, error))
            pipe.send_bytes(reply)
