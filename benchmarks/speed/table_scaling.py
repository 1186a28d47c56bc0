"""Time and memory of ingest and protocols on the tables alone, as the number of subjects grows.

    python -m benchmarks.speed.table_scaling [SUBJECTS ...]

Each subject has one live video and two forged samples, of five key frames. Everything that opens a picture
is replaced: tracks, samples and crops are empty files. Each size runs in a process of its own.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import uniattack_data as uad
from uniattack_data.core.files import key_of
from uniattack_data.core.records import LOSSLESS, FrameResult, Video
from uniattack_data.core.tables import write_records
from uniattack_data.stages.ingest import tracking
from uniattack_data.stages.protocols import cropping
from uniattack_data.store.corpus import Corpus, OwedAttack
from uniattack_data.store.dataset import Dataset

METHODS = {"live": "live", "self-blend": "deepfake", "sim-print": "physical"}
VERDICTS = [FrameResult(n, n, "verified", True, box=(8, 8, 40, 40), landmarks=(24.0,) * 10) for n in range(5)]


def track(store: Dataset, pack: Any, device: str, video: Video) -> Video:
    key = key_of(video.name)
    store.track_path(key).parent.mkdir(exist_ok=True)
    store.track_path(key).touch()
    video = replace(video, stamp=tracking.stamp_of(video), sha256=key, track_key=key)
    return replace(video, n_frames=1, n_faces=1, width=48, height=48)  # one frame cannot be motionless


def cut(job: Any, *_: Any) -> None:
    job.folder.mkdir(parents=True)
    for name in (name for files in job.files.values() for name in files.values()):
        (job.folder / name).touch()


def forge(store: Dataset) -> None:
    corpus = Corpus(store)
    verdicts = store.root / "verdicts.csv"
    write_records(verdicts, FrameResult, VERDICTS)
    samples = []
    for video in corpus.videos.values():
        for method, family in METHODS.items():
            sample = replace(
                corpus.hole(video, OwedAttack(method, family), LOSSLESS),
                key=key_of(video.video_id, method),
                inputs_key=video.track_key,
                source_hash=video.sha256,
                track_key=video.track_key,
            )
            path, record = (Path(f"{store.sample_stem(sample)}{end}") for end in (".mov", ".json"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            record.write_text("{}")
            samples.append(
                replace(sample, status="ok", reason="", path=path, verdicts=verdicts, record=record)
            )
    corpus.save_samples(samples)


def measure(subjects: int) -> dict[str, float]:
    tracking._track_video, cropping._cut = track, cut
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        source, store = Path(scratch, "source"), Dataset(Path(scratch, "dataset"))
        for number in range(subjects):
            (source / str(number)).mkdir(parents=True)
            (source / str(number) / "clip.mp4").touch()
        sheet = "".join(f"{n},{'fm'[n % 2]},{'abc'[n % 3]}\n" for n in range(subjects))
        (source / "subjects.csv").write_text(f"subject,gender,ethnicity\n{sheet}")
        ingest, protocols = uad.ingest, uad.protocols
        for run in ("", " again"):
            started = time.process_time()
            ingest(source, store.root, faces="mtcnn", workers=1)
            seconds[f"ingest{run}"] = time.process_time() - started
            if not run:
                forge(store)
            started = time.process_time()
            assert len(protocols(store.root, Path(scratch, "manifests"), workers=1).counts) == 3
            seconds[f"protocols{run}"] = time.process_time() - started
    return seconds | {"peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", type=int, nargs="*", default=[1800, 18000])
    sizes = parser.parse_args().subjects
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for size in sizes:
            figures = pool.submit(measure, size).result()
            peak = figures.pop("peak MB")
            times = (f"{name} {s:.1f} s ({1000 * s / size:.2f} ms each)" for name, s in figures.items())
            print(f"{size:,} subjects, CPU time: {', '.join(times)}; peak {peak:.0f} MB", flush=True)
