"""Train detectors on a build of some footage, and score them on real attacks from elsewhere.

python -m benchmarks.transfer.field WORK --footage FOLDER... --faces PACK --field TABLE... [--only PATTERN]

Finished runs are kept in WORK, so it can be stopped, or shared between processes with --only. Without
--footage it builds nothing, and uses WORK as it is. --print trains nothing.
"""

import argparse
import json
import re
import time
from pathlib import Path
from typing import Any, get_args

import uniattack_data as uad
from uniattack_data.core.process import own_process
from uniattack_data.training.options import RecipePart

CAPTURES = ["sim-print", "sim-replay"]
USUAL = ["landmark-swap", "morph", "vae", *CAPTURES]
OLDER = ["landmark-swap", "self-blend", "fgtm", *CAPTURES]
MANIFESTS: dict[str, dict[str, Any]] = {
    "usual": {"methods": USUAL},
    "narrow": {"methods": USUAL, "crop_margin": 0.1},
    "older": {"methods": OLDER},
    "all": {"methods": sorted({*USUAL, *OLDER})},
    "no-vae": {"methods": ["landmark-swap", "morph", *CAPTURES]},
}
QUICK = {"precision": "bf16"}  # scores three times as fast, where the hardware has it
PAPER = QUICK | {"model": "uniattackdetection", "recipe": "plain", "epochs": 1}


def short(**settings: Any) -> dict[str, Any]:
    return {"settings": {"fitting_epochs": 3} | settings}


RUNS: dict[str, dict[str, Any]] = {
    **{f"default, seed {seed}": {"seed": seed} for seed in range(3)},
    "all methods": {"manifests": "all"},
    **{f"default, {name}": {"protocol": name} for name in ("p2.1", "p2.2")},
    "short": short(),
    **{f"short, without {part}": short() | {"without": [part]} for part in get_args(RecipePart)},
    "short, plain recipe": short() | {"recipe": "plain"},
    "short, embedding only": short(skipped_blocks=1),
    "short, no rings": short(rings=False),
    "short, no traces": short(trace_steps=0),
    "short, no close view": short(face_view=5),
    **{f"short, {name} methods": short() | {"manifests": name} for name in ("older", "no-vae")},
    "short, margin 0.1": short() | QUICK | {"manifests": "narrow"},
    "short, tuned": short(tune=True) | QUICK | {"epochs": 2},
    "resnet18, plain recipe": {"model": "resnet18", "recipe": "plain", "manifests": "narrow"},
    "resnet18": {"model": "resnet18"},
    **{f"uniattackdetection, {name}": PAPER | {"protocol": name} for name in ("p1", "p2.1", "p2.2")},
    **{
        f"uniattackdetection, {variant}": PAPER | {"settings": {"variant": variant}}
        for variant in ("no-students", "no-teachers", "no-ukm", "no-visual-prompts")
    },
}


def build(work: Path, footage: list[Path], faces: str) -> None:
    dataset = work / "dataset"
    uad.ingest(footage, dataset, faces=faces)
    uad.forge(MANIFESTS["all"]["methods"], dataset, frames=5)
    for name, options in MANIFESTS.items():
        uad.protocols(dataset, work / name, **options)


def measure(work: Path, out: Path, options: dict[str, Any], tables: list[Path]) -> dict[str, Any]:
    options = {"protocol": "p1"} | options | {"manifests": work / options.get("manifests", "usual")}
    started = time.process_time()
    own = uad.train_detector(out=out, **options).metrics
    minutes = (time.process_time() - started) / 60
    field = {table.name: table.metrics for table in uad.evaluate(out, tables, workers=1).tables}
    return {"own": own, "minutes": minutes, "field": field}


def cells(result: dict[str, Any]) -> dict[str, str]:
    own, field = result["own"], result["field"]
    flagged = sum(m["bpcer"] * m["n_live"] for m in field.values()) / sum(m["n_live"] for m in field.values())
    return {
        **{f"AUC, {Path(name).stem}": f"{metrics['auc']:.3f}" for name, metrics in field.items()},
        "Real live flagged": f"{flagged:.1%}",
        "By table": ", ".join(f"{metrics['bpcer']:.0%}" for metrics in field.values()),
        "Real attacks missed": ", ".join(f"{metrics['apcer']:.0%}" for metrics in field.values()),
        "Own ACER": f"{own['acer']:.1%}",
        "Own AUC": f"{own['auc']:.3f}",
        "Own live flagged": f"{own['bpcer']:.1%}",
        "Controls flagged": f"{own['controls_flagged']:.1%}",
        "CPU minutes": f"{result['minutes']:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--footage", nargs="+", type=Path)
    parser.add_argument("--faces")
    parser.add_argument("--field", nargs="+", type=Path, required=True, help="path,label tables")
    parser.add_argument("--only", default="", help="a regular expression for the runs' names")
    parser.add_argument("--print", action="store_true")
    arguments = parser.parse_args()
    own_process()
    if arguments.footage:
        build(arguments.work, arguments.footage, arguments.faces)
    rows = []
    for name in filter(re.compile(arguments.only).search, RUNS):
        out = arguments.work / "runs" / re.sub(r"[ ,]+", "-", name)
        kept = out.parent / f"{out.name}.json"
        if not (kept.exists() or arguments.print):
            kept.write_text(json.dumps(measure(arguments.work, out, RUNS[name], arguments.field)))
        if kept.exists():
            rows.append({"Run": name} | cells(json.loads(kept.read_text())))
    for line in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)] if rows else []:
        print(f"| {' | '.join(line)} |")


if __name__ == "__main__":
    main()
