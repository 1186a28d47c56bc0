"""Runs jobs on this machine's cores: one process a worker, one thread a process."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import cv2
import loky
from loky.process_executor import TerminatedWorkerError

Job = TypeVar("Job")
Result = TypeVar("Result")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
IDLE_SECONDS = 20
DEFAULT_WORKERS_AT_MOST = 16

# Kept between stages, so that `run` loads each model once a worker.
_idle_workers: list[Any] = []


def default_workers() -> int:
    return min(loky.cpu_count(), DEFAULT_WORKERS_AT_MOST)


def run_jobs(
    task: Callable[[Job], Result],
    jobs: Iterable[Job],
    workers: int | None,
    if_crashed: Callable[[Job, str], Result],
    ray: str | None = None,
) -> Iterator[tuple[Job, Result]]:
    """Yield each job with its result, as it ends. One worker means this process."""
    waiting = deque(jobs)
    workers = workers or default_workers()
    if workers == 1:
        yield from ((job, _on_one_thread(task, job)) for job in waiting)
        return
    # Each worker has an executor to itself, so a crash takes down only the job that caused it.
    running: dict[Future[Result], tuple[Job, Any]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                job, worker = waiting.popleft(), _idle_workers.pop() if _idle_workers else _new_worker()
                running[worker.submit(_on_one_thread, task, job)] = job, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, worker = running.pop(future)
                if isinstance(future.exception(), TerminatedWorkerError):
                    worker.shutdown()
                    yield job, if_crashed(job, "The worker crashed or ran out of memory on this video.")
                else:
                    _idle_workers.append(worker)
                    yield job, future.result()
    finally:
        for _, worker in running.values():
            worker.shutdown(kill_workers=True)


def release_workers() -> None:
    while _idle_workers:
        _idle_workers.pop().shutdown()


def _new_worker() -> Any:
    return loky.ProcessPoolExecutor(
        1, timeout=IDLE_SECONDS, env=ONE_THREAD, initializer=_leave_ctrl_c_to_parent
    )


def _leave_ctrl_c_to_parent() -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # loky would restart a worker whose memory grew, and ours grow by design when they load a model.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def _on_one_thread(task: Callable[[Job], Result], job: Job) -> Result:
    with _one_thread():
        return task(job)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums come out differently on more threads, and the number of workers must not change a pixel."""
    torch = sys.modules.get("torch")
    before = cv2.getNumThreads(), torch.get_num_threads() if torch else 0
    cv2.setNumThreads(1)
    if torch:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before[0])
        if torch:
            torch.set_num_threads(before[1])
