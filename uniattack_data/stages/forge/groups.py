"""Giving a worker several videos at once, so that their adversarial attacks fill the victim's batches."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from uniattack_data.core.devices import numbered
from uniattack_data.core.lockstep import in_lockstep
from uniattack_data.core.process import hold_torch
from uniattack_data.core.records import Sample
from uniattack_data.methods.base import Perturbation
from uniattack_data.runners import Runner
from uniattack_data.stages.forge.estimate import job_seconds
from uniattack_data.stages.forge.job import all_failed, forge_video
from uniattack_data.stages.forge.plan import Job, Task

MOST_VIDEOS = 16  # in a group: enough to refill a batch, and few enough for the progress bar to move
MOST_OPEN_PIXELS = 2e7  # in one frame of each video that is under way, which bounds a worker's memory


def forge_all(
    runner: Runner, jobs: list[Job], workers: int | None, bytes_each: float
) -> Generator[tuple[list[Job], list[Sample]]]:
    """Yield jobs with their samples as they end. The videos of a group that crashes are then tried singly."""
    groups = _grouped(jobs, workers or runner.cores)
    while groups:
        # The longest go first, so that no worker ends alone on one.
        groups.sort(key=lambda group: sum(map(job_seconds, group)), reverse=True)
        results = runner.run_jobs(
            forge_group, groups, workers, _crashed, device=runner.device, bytes_each=bytes_each
        )
        groups = []
        with closing(results):
            for group, samples in results:
                if samples is None:
                    groups += [[job] for job in group]
                else:
                    yield group, samples


def forge_group(jobs: list[Job]) -> list[Sample]:
    samples: list[Sample] = []
    attacks: list[Job] = []
    for job in jobs:
        others = [task for task in job.tasks if not _is_attack(task)]
        samples += forge_video(replace(job, tasks=others)) if others else []
        live = job.live or next(s for s in samples if s.sample_id == job.tasks[0].sample.sample_id)
        attacks += [replace(job, tasks=[task], live=live) for task in job.tasks if _is_attack(task)]
    return samples + (_attacked(attacks) if attacks else [])


def _attacked(jobs: list[Job]) -> list[Sample]:
    import torch

    from uniattack_data.inference.batching import FULL
    from uniattack_data.methods.adversarial._victims import deterministic

    def on_its_thread(job: Job) -> list[Sample]:
        torch.init_num_threads()
        return forge_video(replace(job, device=device))

    hold_torch()
    device = numbered(jobs[0].device)
    width = min(FULL, int(MOST_OPEN_PIXELS / max(job.video.width * job.video.height for job in jobs)))
    with deterministic(device):  # or the first sample to end would switch it off for the others
        made = in_lockstep(on_its_thread, sorted(jobs, key=job_seconds, reverse=True), width)
    return [sample for samples in made for sample in samples]


def _grouped(jobs: list[Job], workers: int) -> list[list[Job]]:
    attacked = sorted((job for job in jobs if any(map(_is_attack, job.tasks))), key=job_seconds)
    count = min(len(attacked), workers * math.ceil(len(attacked) / (workers * MOST_VIDEOS)))
    singles = [[job] for job in jobs if not any(map(_is_attack, job.tasks))]
    return [attacked[start::count] for start in range(count)] + singles


def _crashed(group: list[Job], reason: str) -> list[Sample] | None:
    return all_failed(group[0], reason) if len(group) == 1 else None


def _is_attack(task: Task) -> bool:
    return isinstance(task.method, Perturbation)
