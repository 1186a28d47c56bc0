"""Kill a build at random moments, run the same commands again, and compare with an undisturbed build.

python -m benchmarks.robustness.kills --pack PACK
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import uniattack_data as uad
from benchmarks.robustness.builds import commands, differences, fingerprint, seconds_for
from uniattack_data.core.tables import read_records
from uniattack_data.media.decode import read_frames
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.manifests import ManifestRow

BLOWS = ("kill -9 of all", "kill -9 of the command", "kill -9 of the workers", "Ctrl-C")


def strike(line: list[str], folder: Path, delay: float, blow: str) -> bool:
    """Say whether the command was still running."""
    process = psutil.Popen(
        [sys.executable, "-m", "uniattack_data", *line],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with suppress(psutil.TimeoutExpired):
        process.wait(delay)
        return False
    with suppress(psutil.NoSuchProcess, ProcessLookupError):
        if blow == "kill -9 of the command":
            process.kill()
        elif blow == "kill -9 of the workers":
            workers = [child for child in process.children() if "popen_loky" in " ".join(child.cmdline())]
            for victim in workers or [process]:
                victim.kill()
        else:
            os.killpg(process.pid, signal.SIGINT if blow == "Ctrl-C" else signal.SIGKILL)
    process.wait(120)
    return True


def assert_listed_files_are_whole(folder: Path) -> None:
    for sample in Dataset(folder / "dataset").samples():
        for path in filter(None, (sample.path, sample.mask)):
            assert sum(1 for _ in read_frames(path)) == sample.n_frames, path
    for table in folder.glob("manifests/*/[!.]*.csv"):
        assert all(next(read_frames(row.path)) for row in read_records(table, ManifestRow))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pack", type=Path, required=True)
    parser.add_argument("--kills", type=int, default=50)
    arguments, rng, tally = parser.parse_args(), random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        uad.draw_people(root / "source", 6, frames=6, size=(160, 160))
        lines = commands(root / "source", arguments.pack)
        (root / "calm").mkdir()
        lengths = [seconds_for(line, root / "calm") for line in lines]
        expected = fingerprint(root / "calm")
        while tally.total() < arguments.kills:
            folder = Path(tempfile.mkdtemp(dir=root))
            (struck,), blow = rng.choices(range(len(lines)), lengths), rng.choice(BLOWS)
            for step, line in enumerate(lines):
                if step == struck and strike(line, folder, rng.uniform(0, lengths[step]), blow):
                    tally[line[0], blow] += 1
                    assert_listed_files_are_whole(folder)
                seconds_for(line, folder)
            if changed := differences(expected, fingerprint(folder)):
                sys.exit(f"After {blow} in {lines[struck][0]}, these differ: {changed[:5]}")
    print(f"{tally.total()} kills, and each rerun gave the same {len(expected)} files: {dict(tally)}")


if __name__ == "__main__":
    main()
