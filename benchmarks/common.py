"""Timing, memory and judging helpers shared by the benchmarks."""

import platform
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import loky
import numpy as np
import psutil


def machine() -> str:
    return f"{loky.cpu_count()} cores in use, {platform.machine()}, Python {platform.python_version()}"


def seconds(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result, and this process's CPU seconds."""
    started = time.process_time()
    return work(*arguments, **options), time.process_time() - started


def command(*arguments: object, cwd: Path, check: bool = True) -> tuple[float, float]:
    """Run uad-build. Returns its seconds, start-up included, and its largest process's peak in MB."""
    started, peak = time.perf_counter(), 0
    line = [sys.executable, "-m", "uniattack_data", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(line, cwd=cwd, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, *(p.memory_info().rss for p in (process, *process.children(recursive=True))))
                process.wait(0.1)
        if check and process.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(line)} failed:\n{log.read()[-2000:]}")
    return time.perf_counter() - started, peak / 1e6


def face_analysis(pack: Path, threads: int | None = None) -> Any:
    """insightface as scripts use it. One detection at 640 is quicker than its default of two sizes."""
    import onnxruntime
    from insightface.app import FaceAnalysis

    warnings.simplefilter("ignore", FutureWarning)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or loky.cpu_count()  # its own default ignores `taskset`
    app = FaceAnalysis(str(pack), providers=["CPUExecutionProvider"], sess_options=options)
    app.prepare(ctx_id=0, det_size=(640, 640))
    return app


@cache
def one_thread_analysis(pack: Path) -> Any:
    return face_analysis(pack, threads=1)


def link_source(clips: list[Path], folder: Path) -> Path:
    """Make a source of these clips, all in one split so that a few people are enough."""
    for clip in clips:
        (folder / clip.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / clip.parent.name / clip.name).symlink_to(clip.resolve())
    rows = sorted({f"{clip.parent.name},train\n" for clip in clips})
    (folder / "subjects.csv").write_text("subject,split\n" + "".join(rows))
    return folder


def embedding(app: Any, image: np.ndarray) -> np.ndarray | None:
    faces = app.get(image)
    return faces[0].normed_embedding if faces else None


def fools(clean: np.ndarray | None, forged: np.ndarray | None, threshold: float) -> bool:
    """A face that is no longer detected is a failure."""
    return clean is not None and forged is not None and bool(clean @ forged < threshold)


def bgr_frames(path: Path) -> list[np.ndarray]:
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames
