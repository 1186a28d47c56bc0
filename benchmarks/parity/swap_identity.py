"""How many landmark-swap samples are nearer their donor than their owner, by plain FaceAnalysis.get.

python -m benchmarks.parity.swap_identity PACK_FOLDER DATASET
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.common import embedding, face_analysis
from uniattack_data.core.records import Sample
from uniattack_data.media.decode import read_at
from uniattack_data.stages.protocols.cropping import key_frames_of
from uniattack_data.store.dataset import Dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path)
    parser.add_argument("dataset", type=Dataset)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    app, samples = face_analysis(arguments.pack), arguments.dataset.samples()

    def middle_face(sample: Sample) -> np.ndarray:
        frames = key_frames_of(sample)
        (image,) = read_at(sample.path, [frames[len(frames) // 2].pts])
        return embedding(app, np.ascontiguousarray(image[..., ::-1]))

    people = defaultdict(list)
    for sample in samples:
        if sample.method == "live":
            people[sample.subject].append(middle_face(sample))
    swaps = [(sample, middle_face(sample)) for sample in samples if sample.method == "landmark-swap"]
    nearer = sum(max(people[s.donor_subject] @ face) > max(people[s.subject] @ face) for s, face in swaps)
    print(f"{nearer} of {len(swaps)} are nearer the donor")


if __name__ == "__main__":
    main()
