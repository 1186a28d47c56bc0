"""The time and disk that a forge will take, from the costs in docs/benchmarks.md."""

import shutil
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from uniattack_data.stages.forge.plan import Job, Task

SECONDS_A_PIXEL = 1.1e-8  # to decode, encode and read back
SECONDS_A_SAMPLE = 0.03
BYTES_A_PIXEL = {"lossless": 0.9, "h264": 0.015}
# For a frame, on one core. Other methods count as free.
METHOD_SECONDS = {
    "simswap": 0.45,
    "insightface": 1.5,
    "facedancer": 0.5,
    "dagan": 0.8,
    "safa": 0.9,
    "oneshotth": 5.6,
}
KEY_FRAME_SECONDS = {"advdrop": 2.2, "alma": 25, "demiguise": 25, "fgtm": 0.5, "ila-da": 1.8, "ssah": 4.5}
WARM_FRAME_SECONDS = 0.15  # of any adversarial attack
GPU_GAIN = 50  # on a generator's network
WORTH_SAYING = timedelta(minutes=2)


@dataclass(frozen=True)
class Estimate:
    samples: int
    frames: int
    time: timedelta
    disk_bytes: float
    free_bytes: float

    @property
    def is_long(self) -> bool:
        return self.time > WORTH_SAYING or self.disk_bytes > self.free_bytes

    def __str__(self) -> str:
        short = (
            " That may not fit: use --frames 5 or --codec h264." if self.disk_bytes > self.free_bytes else ""
        )
        return (
            f"To forge: {self.samples:,} samples, {self.frames:,} frames. Roughly {self.time} "
            f"and {self.disk_bytes / 1e9:,.1f} GB, with {self.free_bytes / 1e9:,.0f} GB free.{short}"
        )


def estimate(jobs: list[Job], workers: int, folder: Path) -> Estimate:
    tasks = [(job, task) for job in jobs for task in job.tasks]
    seconds = sum(map(job_seconds, jobs)) / max(1, min(workers, len(jobs)))
    size = sum(_frames(job, task) * _pixels(job) * BYTES_A_PIXEL[task.sample.codec] for job, task in tasks)
    frames = sum(_frames(*pair) for pair in tasks)
    return Estimate(
        len(tasks), frames, timedelta(seconds=round(seconds)), size, shutil.disk_usage(folder).free
    )


def job_seconds(job: Job) -> float:
    total = 0.0
    for task in job.tasks:
        frames = _frames(job, task)
        each, key = (
            (WARM_FRAME_SECONDS, KEY_FRAME_SECONDS.get(task.sample.method, 1)) if task.target else (0.0, 0.0)
        )
        if task.method and task.method.name in METHOD_SECONDS:
            each = METHOD_SECONDS[task.method.name] / (1 if job.device == "cpu" else GPU_GAIN)
        total += SECONDS_A_SAMPLE + frames * (each + SECONDS_A_PIXEL * _pixels(job))
        total += key * min(frames, job.settings.key_frames)
    return total


def _frames(job: Job, task: Task) -> int:
    return min(task.sample.frames or job.video.n_frames, job.video.n_frames)


def _pixels(job: Job) -> int:
    return job.video.width * job.video.height
