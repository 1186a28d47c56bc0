"""The paper's Table 3 on a build: P1, P2.1 and P2.2, for every model. It needs a GPU.

Finished runs are kept, so processes may share the work with --model, and a last call prints the whole table.
"""

import argparse
from pathlib import Path

import uniattack_data as uad

BOTH = ("plain", "robust")
# The last three start from random weights.
PLAN = {
    "resnet18": {"recipes": BOTH, "seeds": range(3)},
    "resnet50": {"recipes": BOTH, "seeds": range(3)},
    "vit-b16": {"recipes": BOTH},
    "cdcn": {"pretrained": False},
    "auxiliary": {"pretrained": False},
    "ffd": {"pretrained": False},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", action="append", help="Also uniattackdetection, where CLIP can be had.")
    parser.add_argument("--protocol", action="append")
    parser.add_argument("--epochs", type=int, default=30)
    arguments = parser.parse_args()
    for place, model in enumerate(arguments.model or PLAN):
        result = uad.compare_detectors(
            arguments.protocol or ["p1", "p2"],
            arguments.manifests,
            arguments.out,
            models=[model],
            epochs=arguments.epochs,
            patience=arguments.epochs,
            **PLAN.get(model, {}),
        )
        heading = [] if place else [result.columns, ["---"] * len(result.columns)]
        for row in heading + result.rows:
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
