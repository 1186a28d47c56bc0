"""Each generator on a GPU, in ms a face, with seeded weights of the published sizes.

python -m benchmarks.speed.device_generators [NAME...]

The times include copying the pictures back. The PSNR is against the same network in float32 on the CPU.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import seconds
from benchmarks.stand_ins import reenactment_files, restorers
from benchmarks.stand_ins.seeded import picture
from benchmarks.stand_ins.swap_files import CASES, method_and_paths, write_case
from uniattack_data.core.devices import asked_dtype, asking_for
from uniattack_data.inference.optimise import to_tensor
from uniattack_data.methods.base import BATCH
from uniattack_data.methods.cards.graphs import Graph
from uniattack_data.networks.reenactment.animator import SIDE

TURNS = 5

Run = Callable[[int], np.ndarray]  # so many pictures, from 0 to 1
Load = Callable[[str], Run]  # on a device


def faces(size: int, device: str) -> torch.Tensor:
    return to_tensor([picture(size, seed) for seed in range(BATCH)], device)


def swap(name: str, folder: Path) -> Load:
    method, paths = method_and_paths(name, write_case(name, folder, full=True))

    def load(device: str) -> Run:
        swapper = method.load(paths, device)
        identity, batch = (
            swapper.identity([picture(swapper.donor_crop.size)]),
            faces(swapper.crop.size, device),
        )
        return lambda count: swapper.generate(batch[:count], identity).float().cpu().numpy()

    return load


def reenactment(name: str, folder: Path) -> Load:
    states = reenactment_files.states_of(name, reenactment_files.OFFICIAL[name])
    paths = reenactment_files.save(folder, name, states)

    def load(device: str) -> Run:
        animator, batch = reenactment_files.load(name, paths, device, asked_dtype()), faces(SIDE, device)
        animate = animator.animate(batch[-1:], animator.estimate_motion(batch[-1:]))
        return lambda count: animate(animator.estimate_motion(batch[:count])).float().cpu().numpy()

    return load


def card(name: str, folder: Path) -> Load:
    path, inputs = restorers.write_restorer(name, folder)

    def load(device: str) -> Run:
        model = Graph(path)
        feed = dict(zip(model.inputs, map(torch.Tensor.numpy, inputs), strict=True))
        if device != "cpu":
            model.speed_up(feed, None, 0.5, device)
        return lambda count: np.concatenate([model.run(feed) / 2 + 0.5 for _ in range(count)])

    return load


GENERATORS = {
    **dict.fromkeys(CASES, swap),
    **dict.fromkeys(reenactment_files.OFFICIAL, reenactment),
    **dict.fromkeys(restorers.RESTORERS, card),
}


def cells(load: Load, device: str) -> list[str]:
    with asking_for("fp32"):
        exact = load("cpu")(1)
    found = []
    for precision in ("fp32", "fp16"):
        with asking_for(precision):
            run = load(device)
        times = [min(seconds(run, count) for _ in range(TURNS)) / count for count in (1, BATCH)]
        error = np.square(run(1) - exact).mean()
        found += [", ".join(f"{1e3 * time:.1f}" for time in times), f"{-10 * np.log10(error + 1e-14):.0f}"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=GENERATORS, help=", ".join(GENERATORS))
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    print(f"| Network | float32, alone and in {BATCH} | PSNR | float16, likewise | PSNR |")
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            load = GENERATORS[name](name, Path(folder))
            print(f"| `{name}` | {' | '.join(cells(load, arguments.device))} |", flush=True)


if __name__ == "__main__":
    main()
