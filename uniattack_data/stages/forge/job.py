"""The one loop of write, read back, check and retry, for all that is pending on one video."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from uniattack_data.core.devices import asking_for, is_out_of_memory, numbered
from uniattack_data.core.errors import BuildError, reason_for
from uniattack_data.core.process import hold_torch
from uniattack_data.core.records import FrameResult, Sample
from uniattack_data.core.tables import read_records
from uniattack_data.faces.packs import load_models
from uniattack_data.media.decode import Frame, read_frames
from uniattack_data.media.overlap import ahead
from uniattack_data.stages.forge.builder import SampleBuilder
from uniattack_data.stages.forge.generators import networks_of
from uniattack_data.stages.forge.plan import Job, Task
from uniattack_data.stages.ingest.tracking import check_unchanged


def forge_video(job: Job) -> list[Sample]:
    job.dataset.settings()  # on a cluster, this shows that the node sees the dataset
    job = replace(job, device=numbered(job.device))
    with asking_for(job.precision):
        for task in job.tasks:  # wrong weights are no fault of this video, so they stop the command
            networks_of(task.method, task.weights.files, job.device)
        run = _VideoForge(job)
        samples = {sample.sample_id: sample for sample in run.samples()}
    if run.starved and job.batch_size > 1:
        smaller = replace(job, tasks=run.starved, live=run.live, batch_size=job.batch_size // 2)
        samples |= {sample.sample_id: sample for sample in forge_video(smaller)}
    return list(samples.values())


def all_failed(job: Job, reason: str) -> list[Sample]:
    return [replace(task.sample, reason=reason) for task in job.tasks]


class _VideoForge:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.live = job.live
        self._detector = load_models(job.settings.faces).detector
        self._active: list[SampleBuilder] = []
        self._done: list[Sample] = []
        self.starved: list[Task] = []  # those that ran out of GPU memory

    def samples(self) -> list[Sample]:
        job = self._job
        try:
            check_unchanged(job.video, job.settings.faces)
            track = job.dataset.track(job.video.track_key)
            self._active = [SampleBuilder(job, task, track, self._live_frames) for task in job.tasks]
            while self._active:
                self._attempt()
        except Exception as error:
            settled = {sample.sample_id for sample in self._done}
            self._done += [s for s in all_failed(job, reason_for(error)) if s.sample_id not in settled]
        finally:
            for builder in self._active:
                builder.discard()
        return self._done

    def _attempt(self) -> None:
        """Decode the source once, for every sample still in the making."""
        for builder in list(self._active):
            with self._alone(builder):
                builder.begin()
        hold_torch()
        wanted: set[int] = set().union(*(builder.wanted for builder in self._active))
        frames = ahead(read_frames(self._job.video.path, wanted))
        while self._active and (frame := next(frames, None)):
            for builder in list(self._active):
                with self._alone(builder):
                    builder.write(frame)
        for builder in list(self._active):
            with self._alone(builder):
                if not builder.check(self._detector):
                    self._settle(builder, builder.finish())

    @contextmanager
    def _alone(self, builder: SampleBuilder) -> Iterator[None]:
        """One method's error fails its own sample and no other."""
        try:
            yield
        except Exception as error:
            if is_out_of_memory(error):
                self.starved.append(builder.task)
            self._settle(builder, replace(builder.task.sample, reason=reason_for(error)))

    def _settle(self, builder: SampleBuilder, sample: Sample) -> None:
        self._active.remove(builder)
        builder.discard()
        self._done.append(sample)
        if builder.task.method is None:
            self.live = sample

    def _live_frames(self) -> Iterator[Frame]:
        """The live sample, numbered as the source is. It is finished first, being the first task."""
        if self.live is None or self.live.path is None or self.live.verdicts is None:
            raise BuildError("The live sample failed, so there is no clean frame to compare with.")
        results = read_records(self.live.verdicts, FrameResult)
        for result, frame in zip(results, read_frames(self.live.path), strict=True):
            yield replace(frame, index=result.frame)
