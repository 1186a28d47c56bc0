"""What every runner does around one job: one thread of arithmetic, a GPU, and a watchdog."""

import faulthandler
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import cv2

from uniattack_data.core.errors import BuildError
from uniattack_data.core.process import one_torch_thread, own_process, reuse_freed_memory
from uniattack_data.core.progress import heartbeat_listeners
from uniattack_data.media.overlap import spare_core

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
CRASHED = "The worker crashed, hung or ran out of memory on this video, on every try."
HANG_SECONDS = 1800  # several times the slowest frame of the slowest attack on one core


def in_worker[Job, Result](
    task: Callable[[Job], Result], job: Job, timeout: float, gpu: int | None = None, spare: bool = False
) -> Result:
    """Run one job in a worker process.

    Args:
        task: The function to call on `job`.
        timeout: Seconds without a heartbeat after which the process ends.
        gpu: The worker's number, which picks one of this machine's GPUs in turn.
        spare: Whether the job has a second core for decoding and encoding.
    """
    own_process()
    reuse_freed_memory()
    with _watchdog(timeout):
        if gpu is not None:
            import torch

            torch.cuda.set_device(gpu % torch.cuda.device_count())
        with one_thread(), spare_core(spare):
            return task(job)


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums come out differently on more threads, and the number of workers must not change a pixel."""
    with ExitStack() as restore:
        restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        restore.enter_context(one_torch_thread())
        yield


def hang_seconds() -> float:
    try:
        return max(1.0, float(os.environ.get("UAD_HANG_SECONDS", HANG_SECONDS)))
    except ValueError as error:
        raise BuildError("UAD_HANG_SECONDS must be a number of seconds.") from error


@contextmanager
def _watchdog(seconds: float) -> Iterator[None]:
    """End this process if it goes that long without a heartbeat. It works even inside a stuck C call."""
    with Path(os.devnull).open("w") as sink:
        rearm = partial(faulthandler.dump_traceback_later, seconds, exit=True, file=sink)
        heartbeat_listeners.append(rearm)
        rearm()
        try:
            yield
        finally:
            heartbeat_listeners.remove(rearm)
            faulthandler.cancel_dump_traceback_later()
