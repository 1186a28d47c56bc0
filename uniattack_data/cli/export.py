"""`uad-build export`."""

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.text import count, say, table
from uniattack_data.core.records import SPLITS
from uniattack_data.stages.export.options import ExportOptions

NEXT = {
    "huggingface": "read its README.md, then datasets.load_dataset('{out}').",
    "challenge": "hand out phase1 and phase2, and keep answers to yourself.",
    "deepfakebench": "copy its two folders into DeepfakeBench's own, and set lmdb: False there.",
    "onnx": "read {out}/detector.json for the crop and the threshold.",
}


@command(ExportOptions)
def export(options: ExportOptions) -> None:
    """Pack the build for others, or a trained detector as ONNX."""
    result = uad.export(**dict(options))
    say(f"Exported to {result.out}, in the {result.format} format.")
    if result.counts:
        table(["pictures", *SPLITS], ([name, *map(count, n.values())] for name, n in result.counts.items()))
    say(*result.notes)
    say(f"Next: {NEXT[result.format].format(out=result.out)}")
