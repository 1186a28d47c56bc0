"""Lines and tables that every summary is made of."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from uniattack_data.core.errors import SHOWN_NAMES
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import FAMILIES, Sample, Split, Video

# Markup is off, so that a name such as [red] prints as typed.
console = Console(markup=False, highlight=False, emoji=False)


def say(*lines: str) -> None:
    for line in lines:
        console.print(line, soft_wrap=True)


def next_step(command: str, **folders: Path) -> None:
    flags = "".join(
        f" --{name} {shlex.quote(str(path))}" for name, path in folders.items() if path != Path(name)
    )
    say(f"Next: uad-build {command}{flags}")


def table(headings: list[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        grid.add_row(*map(str, row))
    console.print(grid)


def failures(failed: list[tuple[str, str]], listed_in: str) -> None:
    for name, reason in failed[:SHOWN_NAMES]:
        say(f"Failed: {name}: {reason}")
    if len(failed) > SHOWN_NAMES:
        say(f"The other {len(failed) - SHOWN_NAMES} failures are in {listed_in}.")


def missing_sources(videos: list[Video]) -> None:
    for video in videos[:SHOWN_NAMES]:
        say(f"{'Unreadable' if video.presence == 'unreadable' else 'Missing'}: {video.name}: {video.reason}")
    if videos:
        say(
            f"Videos that are missing or unreadable: {len(videos):,}. Their samples are kept, and stay "
            "usable. Ingest finds a file that has moved, and `uad-build prune` drops one that is gone."
        )


def splits(subjects: dict[Split, int]) -> str:
    return f"Subjects: {', '.join(f'{count} {split}' for split, count in subjects.items())}."


def remark(simulated: bool, victim: str) -> str:
    return "simulated" if simulated else f"against {victim}" if victim else ""


def count(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def sample_table(samples: list[Sample]) -> None:
    several = len({sample.encoding for sample in samples}) > 1

    def title(sample: Sample) -> str:
        marks = ["imported"] if sample.imported else []
        marks += [sample.encoding.name] if several else []
        return sample.method + (f" ({', '.join(marks)})" if marks else "")

    ordered = sorted(samples, key=lambda sample: (FAMILIES.index(sample.family), sample.method))
    rows = []
    for method, own in lists_by_key((title(sample), sample) for sample in ordered).items():
        statuses = Counter(sample.status for sample in own)
        frames = f"{sum(s.n_verified for s in own):,} of {sum(s.n_faces for s in own):,}"
        remarks = {remark(s.simulated, s.victim) if s.checked else "unchecked" for s in own}
        unconfirmed = Counter(check for s in own if s.status == "ok" for check in s.not_checked)
        remarks |= {f"{check} not checked in {count:,}" for check, count in unconfirmed.items()}
        rows.append([method, statuses["ok"], statuses["failed"], frames, ", ".join(sorted(remarks - {""}))])
    table(["method", "ok", "failed", "frames verified", ""], rows)
    failures([(s.sample_id, s.reason) for s in samples if s.status == "failed"], "samples.csv")
