"""Commands that take people in and write their protocols."""

from pathlib import Path
from typing import Annotated

import typer

import uniattack_data as uad
from uniattack_data.cli.options import DATASET, MANIFESTS, DatasetDir, Faces, Workers, app
from uniattack_data.errors import BuildError


@app.command()
def ingest(
    source: Annotated[Path, typer.Argument(help="A folder with one folder for each person.")],
    dataset: DatasetDir = DATASET,
    layout: Annotated[str, typer.Option(help="How the folder is laid out.")] = "plain",
    faces: Faces = None,
    seed: Annotated[int | None, typer.Option(help="Decides splits, pairs and draws. [default: 0]")] = None,
    key_frames: Annotated[
        int | None, typer.Option(help="Frames a sample for protocols. [default: 5]")
    ] = None,
    workers: Workers = None,
) -> None:
    """Find the face in every frame, then split and pair the subjects."""
    from uniattack_data.printing import corpus, text

    result = uad.ingest(
        source, dataset, layout=layout, faces=faces, seed=seed, key_frames=key_frames, workers=workers
    )
    corpus.ingested(result)
    text.next_step("forge --method landmark-swap", dataset=dataset)
    raise typer.Exit(bool(result.failed))


@app.command()
def protocols(
    dataset: DatasetDir = DATASET,
    out: Annotated[Path, typer.Option(help="Where the manifests and crops go.")] = MANIFESTS,
    style: Annotated[str, typer.Option(help="strict: nobody is in two splits.")] = "strict",
    methods: Annotated[
        list[str] | None, typer.Option("--method", help="Use only this method or family. Repeatable.")
    ] = None,
    simulated: Annotated[
        bool, typer.Option("--simulated", help="Keep simulated captures beside real ones.")
    ] = False,
    crop_size: Annotated[int, typer.Option(help="The side of a crop, in pixels.")] = 224,
    crop_margin: Annotated[float, typer.Option(help="Added around the face, as a share of its size.")] = 0.1,
    workers: Workers = None,
) -> None:
    """Write the manifests of P1, P2.1 and P2.2, and their face crops."""
    from uniattack_data.printing import corpus, text

    result = uad.protocols(
        dataset,
        out,
        style=style,
        methods=methods or (),
        simulated=simulated,
        crop_size=crop_size,
        crop_margin=crop_margin,
        workers=workers,
    )
    corpus.protocols(result)
    if not result.counts:
        raise BuildError("No protocol could be filled.")
    text.next_step(f"train-detector --protocol {next(iter(result.counts))}", manifests=out)
