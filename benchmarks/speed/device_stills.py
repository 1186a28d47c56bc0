"""Forging stills on a GPU: SimSwap, and each attack beside the CPU.

python -m benchmarks.speed.device_stills PORTRAITS --pack PACK [--attack NAME]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

import uniattack_data as uad
from benchmarks.common import machine
from benchmarks.stand_ins.swap_files import write_case


def forged(method: str, clean: Path, **options: Any) -> str:
    """On a copy of the dataset. The time includes starting the workers and loading their networks."""
    with tempfile.TemporaryDirectory(dir=clean.parent) as folder:
        shutil.copytree(clean, folder, dirs_exist_ok=True)
        started = time.perf_counter()
        samples = [sample for sample in uad.forge([method], folder, **options).samples if not sample.copied]
        took = time.perf_counter() - started
    return f"{took:.1f} s, {sum(sample.status == 'ok' for sample in samples)} of {len(samples)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("portraits", type=Path)
    parser.add_argument("--pack", required=True)
    parser.add_argument("--attack", action="append", default=[])
    parser.add_argument("--threshold", type=float, default=0.51)
    parser.add_argument("--workers", type=int, default=4, help="On the GPU. The CPU has one a core.")
    arguments = parser.parse_args()
    print(machine(), torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as folder:
        clean = Path(folder, "dataset")
        uad.ingest(arguments.portraits, clean, faces=arguments.pack)
        uad.forge("live", clean)
        options = {"weights": [write_case("simswap", Path(folder), full=True)], "unchecked": True}
        for _ in range(2):  # the second time, the networks are loaded
            print("simswap", forged("simswap", clean, device="cuda", workers=1, **options), flush=True)
        for name in arguments.attack:
            for place in ({"device": "cuda", "workers": arguments.workers}, {"device": "cpu"}):
                print(name, place, forged(name, clean, threshold=arguments.threshold, **place), flush=True)


if __name__ == "__main__":
    main()
