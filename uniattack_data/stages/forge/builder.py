"""Building one sample. This is the whole path of a frame:

1. `SampleBuilder.write` collects decoded frames into batches.
2. `SampleAttempt.write` has the renderer apply the method to a batch, and encodes the result.
3. `SampleAttempt.check` decodes the file again, and has the renderer judge each frame.
4. `SampleBuilder.check` asks for another attempt, or `finish` moves the best one's files into place.
"""

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import key_of, partial_path, write_json
from uniattack_data.core.progress import heartbeat
from uniattack_data.core.records import (
    FLAWS,
    Array,
    Encoding,
    FrameResult,
    Image,
    Sample,
    Track,
    Verdict,
    Video,
)
from uniattack_data.core.tables import to_cells, write_records
from uniattack_data.faces.detect import FaceDetector
from uniattack_data.faces.locate import find_face
from uniattack_data.faces.outline import Masks
from uniattack_data.faces.recognise import load_recogniser
from uniattack_data.media.decode import Frame, read_frames
from uniattack_data.media.encode import MASK_SUFFIX, SUFFIXES, Writer
from uniattack_data.media.overlap import ahead, behind
from uniattack_data.methods.base import Capture, Clip, Edit, Perturbation
from uniattack_data.stages.forge.adversarial import PerturbationRenderer
from uniattack_data.stages.forge.edits import EditRenderer, IdentityCheck
from uniattack_data.stages.forge.footage import CorpusDonor, VideoFootage
from uniattack_data.stages.forge.generators import networks_of
from uniattack_data.stages.forge.plan import Job, Task, recipe_of
from uniattack_data.stages.forge.renderers import CaptureRenderer, Judgement, Rendered, Renderer
from uniattack_data.stages.forge.selection import as_judged, chosen_frames, key_frames
from uniattack_data.stages.ingest.tracking import embedding_of

LEAST_VERIFIED = 0.5  # of the usable frames
REDRAW_BELOW = 0.9  # of the frames; with fewer good ones, a method that draws at random tries again
RETRIED_VERDICTS = ("face_lost", "unchanged", "unmatched", "not_fooled")
REASONS: dict[Verdict, str] = {
    "face_lost": "the face was no longer found",
    "unchanged": "the face changed by little more than blending it back does",
    "same_identity": "the face was nearer its owner than its donor",
    "unmatched": "the face did not match both its owner and its donor",
    "not_fooled": "the victim was not fooled",
    "clean_fools": "the clean frame already fools the victim",
    "upside_down": "the face was upside down",
    "turned": "the face was turned too far",
    "covered": "too much of the face was covered",
    "smeared": "the face had no clear features",
}


class SampleBuilder:
    """Takes one sample through its attempts, to its files and its record."""

    def __init__(
        self, job: Job, task: Task, track: Track, live_frames: Callable[[], Iterator[Frame]]
    ) -> None:
        self.job = job
        self.task = task
        self._keeps_unfooled = bool(task.target and task.target.keep_unfooled)
        self._track = track = as_judged(track, job.video)
        self._live_frames = live_frames
        count = task.sample.frames
        key_count = job.settings.key_frames
        every = range(len(track.boxes))
        # Asking for as many frames as there are counts as asking for the whole video, gaps and all.
        self.wanted = set(chosen_frames(track, key_count, count)) if count and count < len(every) else every
        self._keys = set(key_frames(track, key_count))
        self._stem = job.dataset.sample_stem(task.sample)
        still = job.video.kind == "still"
        self._path = self._file(".png" if still else SUFFIXES[task.sample.codec])
        self._mask_path = self._file(".mask" + (".png" if still else MASK_SUFFIX))
        self._batch: list[Frame] = []
        self._attempts: list[SampleAttempt] = []
        self._best: SampleAttempt | None = None
        self._failures: Counter[int] = Counter()
        self._donor: CorpusDonor | None = None

    def begin(self) -> None:
        encoding = self.task.sample.encoding
        self._attempts.append(
            SampleAttempt(self._path, self._mask_path, self._renderer(), encoding, self._keys)
        )

    def write(self, frame: Frame) -> None:
        # Batches are of this sample's own frames, so that other samples do not change their shapes.
        if frame.index in self.wanted:
            self._batch.append(frame)
        if len(self._batch) == self.job.batch_size:
            self._flush()

    def check(self, detector: FaceDetector) -> bool:
        """Judge the latest attempt, and say whether to make another."""
        self._flush()
        latest = self._attempts[-1]
        method = self.task.method
        # Perturbations are redone frame by frame, each from the last. Other methods draw the whole clip anew.
        by_frame = isinstance(method, Perturbation)
        latest.check(detector, self.task.sample.checked, self._best if by_frame else None)
        self._failures.update(result.frame for result in latest.results if result.verdict in RETRIED_VERDICTS)
        if self._best is None or by_frame or _rank(latest.results) >= _rank(self._best.results):
            self._best = latest
        for attempt in self._attempts:
            if attempt is not self._best:
                attempt.discard()
        if method is None or len(self._attempts) == method.attempts:
            return False
        return _needs_retry(latest.results, good_share=1 if by_frame else REDRAW_BELOW)

    def finish(self) -> Sample:
        attempt = self._best
        assert attempt is not None
        sample = _with_statistics(self.task.sample, attempt.results)
        sample = replace(sample, verdicts=self._file(".frames.csv"), record=self._file(".json"))
        if sample.checked and (reason := _failure(attempt.results, self._keeps_unfooled)):
            # The pictures are not kept: in the method's folder they would pass for attacks.
            sample = replace(sample, reason=reason)
        else:
            path = attempt.video.path.replace(self._path)
            mask = attempt.mask.path.replace(self._mask_path) if attempt.mask else None
            sample = replace(sample, status="ok", reason="", path=path, mask=mask)
        results = attempt.results
        if sample.imported:  # finding its face says nothing of its label
            results = [replace(r, verdict="imported") if r.verdict == "verified" else r for r in results]
            sample = replace(sample, n_verified=0, success_rate=None)
        write_records(self._file(".frames.csv"), FrameResult, results)
        write_json(self._file(".json"), self._record(sample, attempt.renderer))
        return sample

    def discard(self) -> None:
        for attempt in self._attempts:
            attempt.discard()

    def _flush(self) -> None:
        self._attempts[-1].write(self._batch)
        self._batch = []

    def _file(self, ending: str) -> Path:
        return Path(f"{self._stem}{ending}")

    def _renderer(self) -> Renderer:
        method = self.task.method
        track = self._track
        if method is None:
            return Renderer(track)
        job = self.job
        sample = self.task.sample
        self._donor = CorpusDonor(job, self.task.donor_videos, track) if self.task.needs_donor else None
        seed = key_of(job.settings.seed, job.video.sha256, method.name, len(self._attempts))
        clip = Clip(
            frame_size=(job.video.width, job.video.height),
            crop=method.crop.sized_for(track.landmarks[track.tracked]),
            portraits=track.portraits,
            rng=np.random.default_rng(int(seed, 16)),
            donor=self._donor,
            target=self.task.target,
            lossy=sample.codec != "lossless",
            device=job.device,
            owner=VideoFootage(job.video, track, job.batch_size),
            networks=networks_of(method, self.task.weights.files, job.device),
            earlier=[[result for result in attempt.results if result.key] for attempt in self._attempts],
        )
        if isinstance(method, Edit):
            return EditRenderer(track, method, clip, self._keys, self._identity_check(method, clip))
        if isinstance(method, Capture):
            return CaptureRenderer(track, method, clip)
        assert isinstance(method, Perturbation)
        earlier = None
        if self._attempts:
            pairs = zip(self._attempts[-1].results, self._attempts[-1].written(), strict=True)
            earlier = ((result.verdict in RETRIED_VERDICTS, written.evidence) for result, written in pairs)
        # A frame that passed keeps its perturbation, so every attempt needs the same outline.
        masks = Masks(
            track,
            np.random.default_rng(int(key_of(job.settings.seed, job.video.sha256, method.name), 16)),
            method.template_mask(),
        )
        return PerturbationRenderer(
            track, method, clip, self._keys, self._live_frames, earlier, self._failures, sample.crf, masks
        )

    def _identity_check(self, method: Edit, clip: Clip) -> IdentityCheck | None:
        job = self.job
        if self._donor is None or (file := job.settings.faces.recogniser) is None:
            return None
        people = [
            embedding_of(job.dataset, file, video.track_key) for video in (self._donor.video, job.video)
        ]
        return IdentityCheck(load_recogniser(file), method, clip, people)

    def _record(self, sample: Sample, renderer: Renderer) -> dict[str, Any]:
        job = self.job
        return recipe_of(self.task) | {
            "sample": to_cells(sample, self._stem.parent),
            "source": _origin(job.video),
            "donor_sources": [_origin(video) for video in self._donor.used] if self._donor else [],
            "faces": {"name": job.settings.faces.name, "sha256": job.settings.faces.track_key},
            "seed": job.settings.seed,
            "attempts": len(self._attempts),
            "device": job.device,
            "mask": renderer.mask_kind,
            "precision": renderer.precision,
            "notes": dict(renderer.notes),
            "batch_size": job.batch_size,
            "release": _release(),
        }


@cache
def _release() -> str:
    return version("uniattack-data")


def _with_statistics(sample: Sample, results: list[FrameResult]) -> Sample:
    verdicts = Counter(result.verdict for result in results)
    n_faces = len(results) - verdicts["no_face"]
    sample = replace(sample, n_frames=len(results), n_faces=n_faces, n_verified=verdicts["verified"])
    if sample.checked and n_faces:
        sample = replace(sample, success_rate=round(sample.n_verified / n_faces, 4))
    if measured := [(r.psnr, r.ssim, r.linf) for r in results if r.psnr is not None]:
        psnr, ssim, linf = np.array(measured).T
        sample = replace(sample, psnr=round(psnr.mean(), 2), ssim=round(ssim.mean(), 4), linf=linf.max())
    if cosines := [(r.cosine_donor, r.cosine_owner) for r in results if r.cosine_owner is not None]:
        donor, owner = np.array(cosines).mean(axis=0).round(4).tolist()
        sample = replace(sample, cosine_donor=donor, cosine_owner=owner)
    return sample


def _needs_retry(results: list[FrameResult], good_share: float) -> bool:
    failed = [result for result in results if result.verdict in RETRIED_VERDICTS]
    return any(result.key for result in failed) or len(failed) > (1 - good_share) * len(results)


def _rank(results: list[FrameResult]) -> tuple[bool, int, int]:
    """Higher is better: a sample that passes, then the most verified key frames, then the most frames."""
    verified = [result for result in results if result.verdict == "verified"]
    return not _failure(results), sum(result.key for result in verified), len(verified)


def _failure(results: list[FrameResult], keep_unfooled: bool = False) -> str:
    """Why these verdicts fail a sample. Empty if they do not."""
    if keep_unfooled:
        results = [
            replace(r, verdict="verified") if r.verdict == "not_fooled" and r.linf else r for r in results
        ]
    judged: Counter[Verdict] = Counter(result.verdict for result in results if result.verdict != "no_face")
    frames = "frames"
    # A frame that was never usable is not held against the sample. One that the method smeared has a score.
    usable: Counter[Verdict] = Counter(
        r.verdict
        for r in results
        if r.verdict != "no_face" and (r.verdict not in FLAWS or r.score is not None)
    )
    judged = usable or judged
    if judged["verified"] >= LEAST_VERIFIED * judged.total():
        # Identity is asked only on key frames, so they speak for the whole clip.
        judged = Counter(result.verdict for result in results if result.key)
        frames = "key frames"
        if judged["verified"] > judged["same_identity"] + judged["unmatched"]:
            return ""
    verdict = max(REASONS, key=lambda verdict: judged[verdict])
    return f"In {judged[verdict]} of {judged.total()} {frames} {REASONS[verdict]}."


def _origin(video: Video) -> dict[str, str]:
    return {"video_id": video.video_id, "name": video.name, "sha256": video.sha256, "track": video.track_key}


@dataclass(frozen=True)
class WrittenFrame:
    """What is kept of a frame between writing it and reading it back."""

    index: int
    pts: int
    digest: int
    box: Array | None
    evidence: Any


class SampleAttempt:
    """One try at a sample, in partial files: render and write its frames, read them back, and judge each."""

    def __init__(
        self, path: Path, mask_path: Path, renderer: Renderer, encoding: Encoding, keys: set[int]
    ) -> None:
        self.renderer = renderer
        self.video = Writer(partial_path(path), *encoding)
        self.mask = Writer(partial_path(mask_path)) if renderer.writes_mask else None
        self.results: list[FrameResult] = []  # once checked
        self._keys = keys
        self._lossless = encoding.codec == "lossless"
        # On disk, so that memory does not grow with the clip. It has no name, so only we can have written it.
        self._log = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        self._count = 0

    def write(self, frames: list[Frame]) -> None:
        behind(self._store, zip(frames, self.renderer.render(frames), strict=True))

    def written(self) -> Iterator[WrittenFrame]:
        self._log.seek(0)
        return (pickle.load(self._log) for _ in range(self._count))

    def check(self, detector: FaceDetector, judged: bool, earlier: SampleAttempt | None) -> None:
        """A frame that passed in the `earlier` attempt, and reads back the same, is not judged again."""
        for writer in filter(None, (self.video, self.mask)):
            writer.close()
        passed = earlier._passed() if earlier and self._lossless else {}
        read = ahead(read_frames(self.video.path))
        for written, frame in zip(self.written(), read, strict=False):
            if self._lossless and _digest(frame.image) != written.digest:
                raise BuildError(f"Frame {written.index} did not read back as it was written.")
            known = passed.get((written.index, written.digest))
            self.results.append(known or self._judge(written, frame.image, detector, judged))
        if len(self.results) < self._count or next(read, None) is not None:
            raise BuildError("The file read back has another number of frames than was written.")

    def discard(self) -> None:
        with suppress(OSError):
            self._log.close()
        for writer in filter(None, (self.video, self.mask)):
            with suppress(Exception):  # whatever stopped the attempt has been reported already
                writer.close()
            writer.path.unlink(missing_ok=True)

    def _passed(self) -> dict[tuple[int, int], FrameResult]:
        pairs = zip(self.written(), self.results, strict=True)
        return {
            (frame.index, frame.digest): result for frame, result in pairs if result.verdict == "verified"
        }

    def _store(self, pair: tuple[Frame, Rendered]) -> None:
        frame, rendered = pair
        pts = self.video.write(rendered.image, frame, intra=frame.index in self._keys)
        if self.mask is not None:
            mask = np.zeros(frame.image.shape[:2], np.uint8)
            if rendered.region is not None:
                mask[rendered.region.window] = rendered.region.mask
            self.mask.write(mask, frame)
        written = WrittenFrame(frame.index, pts, _digest(rendered.image), rendered.box, rendered.evidence)
        pickle.dump(written, self._log)
        self._count += 1
        heartbeat()

    def _judge(
        self, written: WrittenFrame, image: Image, detector: FaceDetector, judged: bool
    ) -> FrameResult:
        key = written.index in self._keys
        face = None
        if written.box is None:
            judgement = Judgement("no_face")
        elif not judged:
            judgement = Judgement("unchecked", measures=self.renderer.measure(written.index, image))
        elif flaw := self.renderer.flaw(written.index):
            judgement = Judgement(flaw)
        elif self.renderer.needs_face(key) and (face := find_face(detector, image, written.box)) is None:
            judgement = Judgement("face_lost")
        else:
            judgement = self.renderer.judge(written.index, image, face, written.evidence)
        details: dict[str, Any] = judgement.measures | self.renderer.marks(written.evidence)
        if face and key:
            details["alignment"] = self.renderer.alignment(written.index)
            details["box"] = tuple(round(float(value), 2) for value in face.box)
            details["landmarks"] = tuple(round(float(value), 2) for value in face.landmarks.ravel())
        score = judgement.score and round(judgement.score, 4)
        return FrameResult(written.index, written.pts, judgement.verdict, key, score, **details)


def _digest(image: Image) -> int:
    return xxhash.xxh3_64_intdigest(image.data)
