"""Commands that train and judge detectors."""

from pathlib import Path
from typing import Annotated

import typer

import uniattack_data as uad
from uniattack_data.cli.options import MANIFESTS, Device, app


@app.command()
def train_detector(
    protocol: Annotated[str, typer.Option(help="p1, p2.1 or p2.2.")],
    manifests: Annotated[Path, typer.Option(help="The folder that protocols wrote.")] = MANIFESTS,
    model: Annotated[str, typer.Option(help="Any timm model.")] = "resnet18",
    epochs: Annotated[int, typer.Option(help="Passes over the training rows.")] = 5,
    batch_size: Annotated[int, typer.Option(help="Crops a step; half are live.")] = 16,
    pretrained: Annotated[bool, typer.Option(help="Start from the model's published weights.")] = True,
    seed: Annotated[int, typer.Option(help="Decides the order and the new layer's start.")] = 0,
    out: Annotated[Path | None, typer.Option(help="Where results go. [default: runs/PROTOCOL-MODEL]")] = None,
    device: Device = "auto",
) -> None:
    """Train a detector on a protocol, and evaluate it on the test split."""
    from uniattack_data.printing import detectors, text

    result = uad.train_detector(
        protocol,
        manifests,
        out,
        model=model,
        epochs=epochs,
        batch_size=batch_size,
        pretrained=pretrained,
        seed=seed,
        device=device,
    )
    detectors.trained([result])
    text.say(f"Next: read {result.out / 'metrics.json'}, or train on another protocol.")
