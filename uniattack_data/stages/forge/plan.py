"""Working out which samples a forge owes, and which of them already exist."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from uniattack_data.core.devices import Precision
from uniattack_data.core.files import key_of
from uniattack_data.core.records import Sample, Video
from uniattack_data.methods.base import BATCH, Method
from uniattack_data.methods.victim_specs import Target
from uniattack_data.stages.forge.options import ForgeOptions
from uniattack_data.stages.forge.variants import Variant, Weights
from uniattack_data.store.corpus import Corpus, OwedAttack
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.presence import looked_for
from uniattack_data.store.sample_files import files_of_sample, names_in
from uniattack_data.store.settings import Settings
from uniattack_data.store.splits import donors_in_order

DONOR_VIDEOS = 8


@dataclass(frozen=True)
class Task:
    sample: Sample  # the row as far as it is known beforehand
    variant: Variant
    donor_videos: list[Video]

    @property
    def method(self) -> Method | None:
        return self.variant.method

    @property
    def target(self) -> Target | None:
        return self.variant.target

    @property
    def weights(self) -> Weights:
        return self.variant.weights

    @property
    def needs_donor(self) -> bool:
        return self.variant.needs_donor


@dataclass(frozen=True)
class Job:
    """All that is pending for one video."""

    dataset: Dataset
    settings: Settings
    video: Video
    tasks: list[Task]
    live: Sample | None  # the video's own copy, unless it is the first of the tasks
    device: str
    precision: Precision = "auto"
    batch_size: int = BATCH


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    settled: list[Sample] = field(default_factory=list)
    impossible: list[Sample] = field(default_factory=list)  # failed rows, for want of a source
    damaged: list[Sample] = field(default_factory=list)  # stored, but with files missing


def recipe_of(task: Task) -> dict[str, object]:
    """Everything besides the inputs that decides a sample's pixels and verdicts."""
    sample = task.sample
    return task.variant.recipe | {
        "method": sample.method,
        "codec": sample.codec,
        "crf": sample.crf,
        "frames": sample.frames,
        "checked": sample.checked,
        "extra_donor": bool(sample.extra_donor),
    }


class Planner:
    """Asking for less than exists is no work, and nothing that exists is planned away."""

    def __init__(self, corpus: Corpus, stored: list[Sample], options: ForgeOptions) -> None:
        self._corpus = corpus
        self._options = options
        self._on_disk = {f"{folder}/{name}" for folder, name in names_in(corpus.dataset.root, "samples/*")}
        self._finished: dict[tuple[str, str], list[Sample]] = defaultdict(list)
        for sample in filter(None, map(corpus.as_it_stands, (s for s in stored if s.record))):
            if sample.encoding == corpus.encoding_of(corpus.videos[sample.video_id], options.encoding):
                self._finished[sample.video_id, sample.method].append(sample)
        self._looked_for = cache(looked_for)
        self._plan = Plan()

    def plan(self, variants: list[Variant], device: str) -> Plan:
        corpus = self._corpus
        options = self._options
        result = self._plan
        copy_frames = options.frames and max(options.frames, options.copied_frames or 0)
        for video in corpus.videos.values():
            if video.status == "failed":
                continue
            copying = Variant(OwedAttack(video.method, video.family), replacing=options.replace)
            live = next(iter(self._enough(video, copying, copy_frames)), None)
            tasks = [] if live else [self._task(video, copying, copy_frames)]
            result.settled += [live] if live else []
            for variant in variants if video.family == "live" else ():
                tasks += self._attack_tasks(video, variant)
            if tasks and (source := self._looked_for(video)).presence != "present":
                reason = f"Its source cannot be read. {source.reason}"
                result.impossible += [replace(task.sample, reason=reason) for task in tasks]
            elif tasks:
                result.jobs.append(
                    Job(corpus.dataset, corpus.settings, video, tasks, live, device, options.precision)
                )
        return result

    def _attack_tasks(self, video: Video, variant: Variant) -> Iterator[Task]:
        frames = self._options.frames
        found = self._enough(video, variant, frames)
        if not variant.needs_donor:
            self._plan.settled += found[:1]
            yield from () if found else [self._task(video, variant, frames)]
            return
        paired = self._corpus.subjects[video.subject].donor_subject
        extras = {sample.donor_subject: sample for sample in reversed(found) if sample.extra_donor}
        first = next(
            (s for s in found if s.donor_subject == paired and not s.extra_donor), extras.pop(paired, None)
        )
        # A donor's missing videos leave the sample of an earlier donor in use.
        if first is None and not self._videos_of(paired):
            first = next((sample for sample in found if not sample.extra_donor), None)
        yield from () if first else [self._task(video, variant, frames, paired)]
        wanted = self._options.donors - 1
        self._plan.settled += [*filter(None, [first]), *list(extras.values())[:wanted]]
        if len(extras) < wanted:
            others = [
                name for name in donors_in_order(self._corpus.subjects, video.subject) if name != paired
            ]
            fresh = (name for name in others if name not in extras and self._videos_of(name))
            for _, donor in zip(range(wanted - len(extras)), fresh, strict=False):
                yield self._task(video, variant, frames, donor, extra=True)

    def _enough(self, video: Video, variant: Variant, frames: int | None) -> list[Sample]:
        """The stored samples that hold all that is asked for, the best first."""
        checked = variant.method is None or not self._options.unchecked
        found = []
        for sample in self._finished.get((video.video_id, variant.attack.name), ()):
            if not self._on_disk.issuperset(path.as_posix() for path in files_of_sample(sample)):
                self._plan.damaged.append(sample)
            elif (
                sample.track_key == video.track_key
                and (
                    sample.frames is None
                    or sample.frames >= (frames or video.n_frames)
                    or video.kind == "still"
                )
                and (sample.checked == checked or (sample.checked and sample.status == "ok"))
                and variant.accepts(sample)
            ):
                found.append(sample)
        return sorted(found, key=self._corpus.merit, reverse=True)

    def _videos_of(self, donor: str) -> list[Video]:
        readable = (v for v in self._corpus.live.get(donor, ()) if self._looked_for(v).presence == "present")
        return [video for _, video in zip(range(DONOR_VIDEOS), readable, strict=False)]

    def _task(
        self, video: Video, variant: Variant, frames: int | None, donor: str = "", extra: bool = False
    ) -> Task:
        donor_videos = self._videos_of(donor)
        settings = self._corpus.settings
        tracks = [v.track_key for v in donor_videos]
        sample = replace(
            self._corpus.hole(
                video, variant.attack, self._options.encoding, key_of(tracks)[:6] if extra else ""
            ),
            victim=variant.target.name if variant.target else "",
            checked=variant.method is None or not self._options.unchecked,
            frames=frames,
            donor_subject=donor or video.donor_subject,
            donor_videos=tuple(v.video_id for v in donor_videos),
            source_hash=video.sha256,
            inputs_key=key_of(video.track_key, tracks or None, settings.seed, settings.key_frames),
        )
        if (
            settings.faces.recogniser_added and donor
        ):  # so that it leaves the files of an unchecked swap alone
            sample = replace(sample, inputs_key=key_of(sample.inputs_key, "identity"))
        task = Task(sample, variant, donor_videos)
        return replace(task, sample=replace(sample, key=key_of(sample.inputs_key, recipe_of(task))))
