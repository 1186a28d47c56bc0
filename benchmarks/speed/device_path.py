"""Each step on the GPU beside the same step on the CPU, with seeded weights of the published sizes.

python -m benchmarks.speed.device_path SOURCE --pack PACK
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import torch

import uniattack_data as uad
from benchmarks.common import bgr_frames, command, machine, seconds
from benchmarks.stand_ins.swap_files import write_case
from uniattack_data.faces.packs import find_pack, load_models
from uniattack_data.faces.track import track_face
from uniattack_data.media.decode import read_frames
from uniattack_data.methods.base import Clip, Editor
from uniattack_data.methods.deepfake.simswap import SimSwap
from uniattack_data.store.dataset import Dataset


class BlendedOnCpu(SimSwap, frozen=True):
    name = "blended-on-cpu"

    def prepare(self, clip: Clip) -> Editor:
        return replace(super().prepare(clip), generate=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=lambda text: Path(text).resolve())
    parser.add_argument("--pack", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--workers", type=int, default=4)
    arguments = parser.parse_args()
    source, pack, workers = arguments.source, arguments.pack, f"--workers={arguments.workers}"
    print(machine(), torch.cuda.get_device_name())
    cv2.setNumThreads(1)
    frames = list(read_frames(min(source.glob("*/*"))))
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for device in ("cpu", "cuda"):
            models = load_models(find_pack(str(pack)), device)
            each = min(seconds(track_face, frames, models) for _ in range(3)) / len(frames)
            took, _ = command(
                "ingest", source, "--faces", pack, "--device", device, "--dataset", device, workers, cwd=work
            )
            print(f"Tracking on {device}: {1e3 * each:.2f} ms a frame; ingest {took:.1f} s", flush=True)
        store, weights = Dataset(work / "cpu"), write_case("simswap", work, full=True)
        count = sum(video.n_frames for video in store.videos())
        options = {"weights": [weights], "unchecked": True, "device": "cuda", "workers": 1}
        uad.forge([SimSwap(), BlendedOnCpu()], store.root, frames=1, **options)  # loads the networks
        print(
            f"Copying alone: {1e3 * seconds(uad.forge, 'live', store.root, workers=1) / count:.1f} ms a frame"
        )
        for method in (SimSwap(), BlendedOnCpu()):
            took = seconds(uad.forge, [method], store.root, **options)
            print(f"{method.name}: {1e3 * took / count:.1f} ms a frame")
        took, _ = command(
            "forge",
            "--method=simswap",
            "--unchecked",
            "--weights",
            weights,
            "--dataset=cuda",
            workers,
            cwd=work,
        )
        print(f"The command, with live, on {arguments.workers} workers: {1e3 * took / count:.1f} ms a frame")
        paths = (
            [s.path for s in store.samples() if s.method == name] for name in ("simswap", BlendedOnCpu.name)
        )
        lowest = min(
            min(map(cv2.PSNR, *map(bgr_frames, pair), strict=True)) for pair in zip(*paths, strict=True)
        )
        print(f"The two agree to {lowest:.0f} dB at worst")


if __name__ == "__main__":
    main()
