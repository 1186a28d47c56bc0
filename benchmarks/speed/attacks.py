"""CPU time for each frame on one thread, beside the usual script around the authors' code.

The script costs the same on every frame, so it is timed on one batch. Models are loaded beforehand. Ingest
and the live sample, which a dataset needs once for all its attacks, are timed apart.

python -m benchmarks.speed.attacks PACK_FOLDER REFERENCES.py FILE... [--attack NAME] [--precision fp32]
"""

import argparse
import shutil
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import torch

import uniattack_data as uad
from benchmarks.common import bgr_frames, embedding, fools, link_source, machine, one_thread_analysis, timed
from benchmarks.parity.attack_peers import BATCH, REFERENCED, PlainRecogniser, load_references, usual_attack
from uniattack_data.core.process import own_process, reuse_freed_memory
from uniattack_data.inference.batching import SharedNetwork
from uniattack_data.store.dataset import Dataset


def their_script(app: Any, attack: Any, victim: PlainRecogniser, images: list[np.ndarray], work: Path) -> int:
    """Attack, write, read back and check. Returns how many frames fool."""
    fooled = 0
    for image, template in zip(
        usual_attack(app, attack, victim, images), victim.templates.numpy(), strict=True
    ):
        cv2.imwrite(str(work / "frame.png"), image)
        fooled += fools(template, embedding(app, cv2.imread(str(work / "frame.png"))), victim.threshold)
    return fooled


def our_forge(name: str, store: Dataset, **options: Any) -> tuple[int, float]:
    """Returns the verified frames, and the victim's mean batch, padding aside."""
    batches, passes = [], SharedNetwork.passes

    def counted(network: SharedNetwork, requests: list[torch.Tensor]) -> Any:
        batches.append(sum(map(len, requests)))
        return passes(network, requests)

    # The trial of the victim loads it once more, and the script is not charged for loading either.
    with (
        patch.object(SharedNetwork, "passes", counted),
        patch("uniattack_data.stages.forge.command.check_gradients"),
    ):
        samples = uad.forge(name, store.root, workers=1, **options).samples
    return sum(sample.n_verified for sample in samples if sample.method == name), mean(batches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path)
    parser.add_argument("references", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--attack", action="append", choices=REFERENCED)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--threshold", type=float, default=0.51)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    own_process()
    reuse_freed_memory()  # for both sides
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    app, references = one_thread_analysis(arguments.pack), load_references(arguments.references)
    options = {"threshold": arguments.threshold, "precision": arguments.precision}
    clips = [bgr_frames(path) for path in arguments.files]
    images = [clips[n % len(clips)][n * 9 % len(clips[n % len(clips)])] for n in range(BATCH)]
    frames = sum(map(len, clips))
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        source, store = link_source(arguments.files, work / "source"), Dataset(work / "dataset")
        ingest = partial(uad.ingest, source, store.root, faces=str(arguments.pack), workers=1)
        ingest()
        our_forge("fgtm", store, frames=1, **options)  # loads the models
        victim = PlainRecogniser(store.settings().faces.recogniser.path, arguments.threshold)
        their_script(app, references["fgtm"], victim, images, work)
        print(f"{machine()}; {frames} frames")
        print(
            "| Attack | Their ms | Fooled | Our ms | Verified | Ratio | With live | And ingest | Mean batch |"
        )
        for name in arguments.attack or REFERENCED:
            shutil.rmtree(store.root)
            _, ingesting = timed(ingest)
            _, copying = timed(uad.forge, "live", store.root, workers=1)
            (verified, batch), attacking = timed(our_forge, name, store, **options)
            fooled, theirs = timed(their_script, app, references[name], victim, images, work)
            theirs /= BATCH
            ours = np.cumsum([attacking, copying, ingesting]) / frames
            ratios.append(theirs / ours)
            cells = (
                f"{1e3 * theirs:,.0f} | {fooled / BATCH:.0%} | {1e3 * ours[0]:,.0f} | {verified / frames:.1%}"
            )
            times = " | ".join(f"{ratio:.1f}×" for ratio in ratios[-1])
            print(f"| `{name}` | {cells} | {times} | {batch:.1f} |", flush=True)
        print("Geometric means:", *(f"{geometric_mean(column):.1f}×" for column in zip(*ratios, strict=True)))


if __name__ == "__main__":
    main()
