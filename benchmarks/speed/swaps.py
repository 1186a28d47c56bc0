"""Frames a second of each swap beside its authors' per-frame loop, at full size, on one thread or one GPU.

python -m benchmarks.speed.swaps [--peers PEERS] [--device cuda] [--case simswap]

Both sides crop, run the network and paste into a 720p frame. Both are given the landmarks, although the
authors' loops detect in every frame. See swap_peers.py for PEERS. Where a peer cannot run, our own network
stands in for it, unaccelerated and a frame at a time, with no pasting. "Unpasted" is the peer's network
alone. The limit divides the device's rate for matrix products by the operations of direct convolution.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.parity.swap_peers import NoPeer, Scene, run_peer
from benchmarks.stand_ins.swap_files import CASES, method_and_paths, scene, write_case
from uniattack_data.core.process import own_process
from uniattack_data.faces.align import transform
from uniattack_data.faces.blend import Region, face_mask, fit_mask
from uniattack_data.inference.optimise import to_tensor
from uniattack_data.methods.base import BATCH
from uniattack_data.methods.deepfake._swap import Swapper

FRAME = (1280, 720)


def least_seconds(work: Callable[[], object], device: str, repeats: int) -> float:
    """On one thread, CPU time is wall time less the other programs'. `work` must wait for the GPU."""
    clock, times = time.process_time if device == "cpu" else time.perf_counter, []
    for _ in range(repeats):
        started = clock()
        work()
        times.append(clock() - started)
    return min(times)


def peak_flops(device: str, precision: str) -> float:
    side = 1536 if device == "cpu" else 8192
    matrix = torch.randn(side, side, device=device).to(getattr(torch, precision))
    return 2 * side**3 / least_seconds(lambda: (matrix @ matrix)[0, 0].item(), device, 5)


def counted(work: Callable[[], list[np.ndarray]]) -> tuple[list[np.ndarray], float]:
    """The faces that `work` makes, and its floating-point operations for each."""
    with FlopCounterMode(display=False) as counter:
        faces = work()
    return faces, counter.get_total_flops() / len(faces)


def our_loop(swapper: Swapper, identity: torch.Tensor, scenes: list[Scene]) -> list[np.ndarray]:
    crop = swapper.crop
    faces = swapper.swap([crop.align(*scene) for scene in scenes], identity)
    forged = []
    for (frame, landmarks), face in zip(scenes, faces, strict=True):
        matrix = crop.matrix(landmarks)
        region = Region.of(fit_mask(face_mask(), crop, transform(landmarks, matrix)), matrix, frame.shape)
        forged.append(region.placed(region.blended(frame, face), frame))
    return forged


def measure(case: str, folder: Path, peers: Path | None, device: str) -> str:
    method, paths = method_and_paths(case, write_case(case, folder, full=True))
    repeats = 1 if device == "cpu" else 20
    donor, scenes = scene(BATCH, FRAME), [scene(index, FRAME) for index in range(BATCH)]
    swapper, plain = method.load(paths, device), method.read(paths).generator.to(device)
    identity = swapper.identity([swapper.donor_crop.align(*donor)])
    crops = [swapper.crop.align(*scene) for scene in scenes]
    exact, direct = counted(
        lambda: replace(swapper, generator=plain, precision="float32").swap(crops[:1], identity)
    )
    try:
        theirs = run_peer(
            peers, method.name, folder, donor, scenes[: 2 if device == "cpu" else BATCH], device
        )
        peer, loop, network = "authors' code", theirs["seconds"].min(), theirs["network"].min()
    except NoPeer as reason:
        with torch.no_grad():
            face = to_tensor(crops[:1], device).contiguous()
            loop = network = least_seconds(lambda: plain(face, identity).cpu(), device, repeats + 1)
        peer = f"plain network ({reason})"
    faces = swapper.swap(crops, identity)
    ours = least_seconds(lambda: our_loop(swapper, identity, scenes), device, repeats) / BATCH
    peak = peak_flops(device, swapper.precision)
    cells = [
        *(case, swapper.precision, f"{1 / ours:.2f}", f"{1 / loop:.2f}", f"{loop / ours:.1f}x"),
        *(f"{1 / network:.2f}", f"{min(cv2.PSNR(faces[0], exact[0]), 99):.0f}"),
        f"{peak / direct:.2f} ({direct / 1e9:.0f} GFLOP)",
    ]
    return f"| {' | '.join(cells)} | {peer} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--case", action="append", choices=CASES)
    arguments = parser.parse_args()
    own_process()  # as a worker does
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    print("| Swap | Precision | Ours | Theirs | Ratio | Unpasted | dB | Limit, direct | Peer |")
    for case in arguments.case or CASES:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(case, Path(folder), arguments.peers, arguments.device), flush=True)


if __name__ == "__main__":
    main()
