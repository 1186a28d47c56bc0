"""Running a user's program."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from uniattack_data.core.errors import BuildError
from uniattack_data.core.progress import heartbeat

POLL_SECONDS = 1
LAST_LINES, LAST_BYTES = 5, 2000


def run_program(words: Sequence[str], folder: Path, timeout: float) -> str:
    """Run a program to its end, with no shell and no input.

    Args:
        words: The program and its arguments.
        folder: Where it runs.
        timeout: Seconds, after which it and its children are killed.

    Returns:
        A sentence with the last lines that it printed, to follow another. Empty if it printed nothing.

    Raises:
        BuildError: If it fails or takes too long. The message ends with that sentence.
    """
    deadline = time.monotonic() + timeout
    program = os.path.expanduser(words[0])  # noqa: PTH111  (a Path would drop the ./ of ./run.sh)
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [program, *words[1:]], cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            while process.poll() is None:
                if (left := deadline - time.monotonic()) <= 0:
                    raise BuildError(f"The command was stopped after {timeout:g} seconds.{_last_lines(log)}")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(min(left, POLL_SECONDS))
                heartbeat()
        finally:
            if process.poll() is None:
                kill_with_children(process.pid)
                process.wait()
        if process.returncode:
            raise BuildError(f"The command ended with status {process.returncode}.{_last_lines(log)}")
        return _last_lines(log)


def kill_with_children(pid: int) -> None:
    parent = psutil.Process(pid)
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _last_lines(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - LAST_BYTES))
    lines = (
        "".join(filter(str.isprintable, line)).strip()
        for line in log.read().decode(errors="replace").splitlines()
    )
    last = list(filter(None, lines))[-LAST_LINES:]
    return f" Its last lines: {' | '.join(last)}" if last else ""
