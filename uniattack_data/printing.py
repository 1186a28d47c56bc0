"""The summaries that commands end with."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from uniattack_data.errors import SHOWN_NAMES
from uniattack_data.records import COPIED, FAMILIES, Sample, Split

if TYPE_CHECKING:
    from uniattack_data.stages.forge import Forged
    from uniattack_data.stages.ingest import Ingested
    from uniattack_data.stages.overview import MethodInfo, Status
    from uniattack_data.stages.protocols import Protocols
    from uniattack_data.stages.run import Run, StageResult
    from uniattack_data.stages.train import Trained

RATES = ("acer", "apcer", "bpcer", "acc", "auc", "eer")

# Markup is off, so that a name such as [red] prints as typed.
console = Console(markup=False, highlight=False, emoji=False)


def say(text: str) -> None:
    console.print(text, soft_wrap=True)


def next_step(command: str, **folders: Path) -> None:
    flags = "".join(
        f" --{name} {shlex.quote(str(path))}" for name, path in folders.items() if path != Path(name)
    )
    say(f"Next: uad-build {command}{flags}")


def stage(result: StageResult) -> None:
    from uniattack_data.stages.forge import Forged
    from uniattack_data.stages.ingest import Ingested

    if isinstance(result, Ingested):
        ingested(result)
    elif isinstance(result, Forged):
        forged(result)
    else:
        protocols(result)


def ingested(result: Ingested) -> None:
    total = len(result.videos)
    frames, faces = (sum(getattr(video, name) for video in result.videos) for name in ("n_frames", "n_faces"))
    say(f"Ingested {total - len(result.failed)} of {total} videos with {result.faces}.")
    say(f"Frames with the face: {faces:,} of {frames:,}. {_splits(result.subjects)}")
    for note in result.notes:
        say(note)
    _failures([(video.name, video.reason) for video in result.failed], "videos.csv")


def forged(result: Forged) -> None:
    say(f"Samples: {result.n_made} made, {result.n_reused} already done, {len(result.failed)} failed.")
    _samples(result.samples)


def protocols(result: Protocols) -> None:
    rows = [
        [name, split, *(counts.get(family, 0) for family in FAMILIES)]
        for name, splits in result.counts.items()
        for split, counts in splits.items()
    ]
    if rows:
        say(f"Wrote {', '.join(result.counts)} to {result.out}.")
        _table(["protocol", "split", *FAMILIES], rows)
    for name, lack in result.missing.items():
        say(f"{name} was not written: {lack}.")
    for note in result.notes:
        say(note)


def trained(results: Sequence[Trained]) -> None:
    rows = []
    remarks: dict[str, str] = {}
    for metrics in (result.metrics for result in results):
        parts = {metrics["protocol"]: metrics} | {
            f"  {name}": rates for name, rates in metrics["per_method"].items()
        }
        rows += [[name, *(f"{100 * rates[rate]:.1f}" for rate in RATES)] for name, rates in parts.items()]
        if metrics["controls_flagged"] is not None:
            rows.append(["  controls flagged", "", "", f"{100 * metrics['controls_flagged']:.1f}"])
        remarks |= {name: _remark(r["simulated"], r["victim"]) for name, r in metrics["per_method"].items()}
    _table(["test, in %", *map(str.upper, RATES)], rows)
    say(" ".join(f"{name}: {remark}." for name, remark in remarks.items() if remark))
    say("Controls are live faces blended back untouched. Their rate should be near BPCER.")


def ran(result: Run) -> None:
    by_lack = defaultdict(list)
    for name, lack in result.skipped.items():
        by_lack[lack].append(name)
    for lack, names in by_lack.items():
        say(f"Not run: {', '.join(names)} ({lack}).")
    if result.trained:
        trained(result.trained)
        say(f"Scores and checkpoints: {result.trained[0].out.parent}")
    say(f"Contact sheet: {result.contact_sheet}")


def methods(infos: list[MethodInfo], name: str | None) -> None:
    if name is None:
        rows = [[i.name, i.family, i.summary + (f" Needs {i.lacks}." if i.lacks else "")] for i in infos]
        _table(["method", "family", "what it does"], rows)
        say("print, replay and mask are captured, so they are only ingested.")
        return
    (info,) = infos
    say(info.summary)
    _table(["setting", "default", "meaning"], [[key, *about] for key, about in info.settings.items()])


def status(result: Status, dataset: Path) -> None:
    failed = [video for video in result.videos if video.status == "failed"]
    say(f"Videos: {len(result.videos)}, tracked with {result.faces}. {_splits(result.subjects)}")
    _failures([(video.name, video.reason) for video in failed], "videos.csv")
    if not result.samples:
        next_step("forge --method landmark-swap", dataset=dataset)
        return
    _samples(result.samples)
    for folder, current in result.manifests.items():
        say(f"Manifests in {folder} are {'up to date' if current else 'out of date'}.")
    usable = {video.video_id for video in result.videos if video.status == "ok"}
    owed = {s.method for s in result.samples if s.record is None and s.video_id in usable} - set(COPIED)
    if owed:
        next_step("forge" + "".join(f" --method {name}" for name in sorted(owed)), dataset=dataset)
    elif current_folder := next((folder for folder, current in result.manifests.items() if current), None):
        next_step("train-detector --protocol p1", manifests=current_folder)
    else:
        next_step("protocols --out manifests/", dataset=dataset)


def _splits(subjects: dict[Split, int]) -> str:
    return f"Subjects: {', '.join(f'{count} {split}' for split, count in subjects.items())}."


def _remark(simulated: bool, victim: str) -> str:
    return "simulated" if simulated else f"against {victim}" if victim else ""


def _samples(samples: list[Sample]) -> None:
    by_method = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: (FAMILIES.index(sample.family), sample.method)):
        by_method[sample.method].append(sample)
    rows = []
    for method, own in by_method.items():
        statuses = Counter(sample.status for sample in own)
        frames = f"{sum(s.n_verified for s in own):,} of {sum(s.n_faces for s in own):,}"
        remarks = {_remark(s.simulated, s.victim) if s.checked else "unchecked" for s in own}
        rows.append([method, statuses["ok"], statuses["failed"], frames, ", ".join(sorted(remarks - {""}))])
    _table(["method", "ok", "failed", "frames verified", ""], rows)
    _failures([(s.sample_id, s.reason) for s in samples if s.status == "failed"], "samples.csv")


def _failures(failures: list[tuple[str, str]], table: str) -> None:
    for name, reason in failures[:SHOWN_NAMES]:
        say(f"Failed: {name}: {reason}")
    if len(failures) > SHOWN_NAMES:
        say(f"The other {len(failures) - SHOWN_NAMES} failures are in {table}.")


def _table(headings: list[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    console.print(table)
