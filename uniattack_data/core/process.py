"""Process-wide state. Only the command and its workers change it for good; the library puts it back."""

import ctypes
import logging
import os
import platform
import random
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

M_TRIM_THRESHOLD = -1  # from glibc's malloc.h
M_MMAP_MAX = -4

_is_ours = False
_one_thread_blocks: list[ExitStack] = []


def own_process() -> None:
    """Set up a process that runs nothing but this package. Call it before torch is imported."""
    global _is_ours
    _is_ours = True
    # torch's threads would otherwise spin for so long that one busy core makes training 30 times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def reuse_freed_memory() -> None:
    """Keep glibc from mapping each large array afresh, which can take as long as the arithmetic.

    It cannot be undone, so it does nothing in a caller's process.
    """
    if _is_ours and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Keep torch to one thread for the block, without the seconds that importing it takes."""
    with ExitStack() as restore:
        _one_thread_blocks.append(restore)
        restore.callback(_one_thread_blocks.pop)
        hold_torch()
        yield


def hold_torch() -> None:
    """Call it wherever a job may have been the first to import torch."""
    torch = sys.modules.get("torch")
    if torch and _one_thread_blocks and torch.get_num_threads() > 1:
        _one_thread_blocks[-1].callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)


@contextmanager
def default_environment(**variables: str) -> Iterator[None]:
    """Set these environment variables for the block, unless they are set already."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def errors_only(logger_name: str) -> Iterator[None]:
    """Hide a library's warnings and notices for the block."""
    logger = logging.getLogger(logger_name)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def without_warnings(module: str = "") -> Iterator[None]:
    """Hide the warnings of one package, or of all, for the block.

    `warnings.catch_warnings` puts back a whole list, so two threads that overlap in it hide them for good.
    """
    filters = cast(list[object], warnings.filters)
    rule = ("ignore", None, Warning, re.compile(module), 0)
    filters.insert(0, rule)
    try:
        yield
    finally:
        filters.remove(rule)


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch (on the CPU and on `device`) for the block."""
    import numpy as np
    import torch

    python_state = random.getstate()
    numpy_state = np.random.get_state()
    gpus = [device] if device.startswith("cuda") else []
    with torch.random.fork_rng(gpus):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
