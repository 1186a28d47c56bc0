"""The reenactments through `forge` on real footage: seeded networks, and one that returns its input."""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import uniattack_data as uad
from benchmarks.common import bgr_frames
from benchmarks.stand_ins import reenactment_files as seeded
from uniattack_data.store.dataset import Dataset

FLOOR = 35  # dB


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("dataset", type=Path, help="an ingested dataset that may be written to")
    arguments.add_argument("variants", nargs="*", metavar="VARIANT", help=", ".join(seeded.OFFICIAL))
    arguments.add_argument(
        "--full", action="store_true", help="networks of the official size, not narrow ones"
    )
    arguments.add_argument("--frames", type=int, default=2)
    options = arguments.parse_args()
    settings = {"frames": options.frames, "unchecked": True, "workers": 1, "replace": True}
    failed = len(uad.forge([seeded.Echoed()], options.dataset, **settings).failed)
    samples = [sample for sample in Dataset(options.dataset).samples() if sample.path]
    live = {sample.video_id: sample.path for sample in samples if sample.method == "live"}
    levels = [
        level
        for sample in samples
        if sample.method == seeded.Echoed.name
        for level in map(cv2.PSNR, bgr_frames(sample.path), bgr_frames(live[sample.video_id]), strict=True)
    ]
    print(f"returning its input: {min(levels):.1f} dB at worst, {np.median(levels):.1f} median")
    for variant in options.variants:
        sizes = seeded.OFFICIAL[variant] if options.full else seeded.TINY
        with tempfile.TemporaryDirectory() as folder:
            seeded.save(Path(folder), variant, seeded.states_of(variant, sizes))
            result = uad.forge(
                [variant.partition("-")[0]], options.dataset, weights=[Path(folder)], **settings
            )
        print(f"{variant}: {len(result.failed)} of {len(live)} videos failed")
        failed += len(result.failed)
    sys.exit(failed > 0 or min(levels) < FLOOR)


if __name__ == "__main__":
    main()
