"""The one loop of write, read back, check and retry, for all that is pending on one video."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from uniattack_data.errors import BuildError, reason_for
from uniattack_data.faces.packs import load_models
from uniattack_data.media.decode import Frame, read_frames
from uniattack_data.records import FrameResult, Sample
from uniattack_data.stages.forge.donors import check_unchanged
from uniattack_data.stages.forge.maker import BATCH_SIZE, Maker
from uniattack_data.stages.forge.plan import Job
from uniattack_data.tables import read_records


def forge_video(job: Job) -> list[Sample]:
    return _Run(job).samples()


def all_failed(job: Job, reason: str) -> list[Sample]:
    return [replace(task.sample, reason=reason) for task in job.tasks]


class _Run:
    def __init__(self, job: Job) -> None:
        self._job, self._live = job, job.live
        self._detector = load_models(job.settings.faces).detector
        self._active: list[Maker] = []
        self._done: list[Sample] = []

    def samples(self) -> list[Sample]:
        job = self._job
        try:
            check_unchanged(job.video)
            track = job.dataset.track(job.video.track_key)
            self._active = [Maker(job, task, track, self._live_frames) for task in job.tasks]
            while self._active:
                self._attempt()
        except Exception as error:
            settled = {sample.sample_id for sample in self._done}
            self._done += [s for s in all_failed(job, reason_for(error)) if s.sample_id not in settled]
        finally:
            for maker in self._active:
                maker.discard()
        return self._done

    def _attempt(self) -> None:
        """Decode the source once, for every sample still in the making."""
        for maker in list(self._active):
            with self._alone(maker):
                maker.begin()
        frames = read_frames(self._job.video.path, set().union(*(maker.wanted for maker in self._active)))
        while self._active and (batch := list(islice(frames, BATCH_SIZE))):
            for maker in list(self._active):
                with self._alone(maker):
                    maker.write(batch)
        for maker in list(self._active):
            with self._alone(maker):
                if not maker.check(self._detector):
                    self._settle(maker, maker.finish())

    @contextmanager
    def _alone(self, maker: Maker) -> Iterator[None]:
        """One method's error fails its own sample and no other."""
        try:
            yield
        except Exception as error:
            self._settle(maker, replace(maker.task.sample, reason=reason_for(error)))

    def _settle(self, maker: Maker, sample: Sample) -> None:
        self._active.remove(maker)
        maker.discard()
        self._done.append(sample)
        if maker.task.method is None:
            self._live = sample

    def _live_frames(self) -> Iterator[Frame]:
        """The live sample, numbered as the source is. It is finished first, being the first task."""
        if self._live is None or self._live.path is None or self._live.verdicts is None:
            raise BuildError("The live sample failed, so there is no clean frame to compare with.")
        results = read_records(self._live.verdicts, FrameResult)
        for result, frame in zip(results, read_frames(self._live.path), strict=True):
            yield replace(frame, index=result.frame)
