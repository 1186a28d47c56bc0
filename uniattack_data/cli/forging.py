"""Commands that forge samples and describe them."""

from typing import Annotated

import typer

import uniattack_data as uad
from uniattack_data.cli.options import (
    DATASET,
    DatasetDir,
    Device,
    Ray,
    Victims,
    Weights,
    Workers,
    app,
    assignments,
)


@app.command()
def forge(
    methods: Annotated[list[str], typer.Option("--method", help="A method, a family or paper. Repeatable.")],
    dataset: DatasetDir = DATASET,
    frames: Annotated[int | None, typer.Option(help="Forge only this many frames of each video.")] = None,
    codec: Annotated[str, typer.Option(help="lossless, or h264 at CRF 18.")] = "lossless",
    weights: Weights = None,
    victims: Victims = None,
    threshold: Annotated[float | None, typer.Option(help="The cosine at which a recogniser matches.")] = None,
    goal: Annotated[
        str, typer.Option(help="dodge: fail as the owner. impersonate: pass as the donor.")
    ] = "dodge",
    warm_start: Annotated[bool, typer.Option(help="Carry perturbations between key frames.")] = True,
    typed: Annotated[
        list[str] | None, typer.Option("--set", metavar="METHOD.KEY=VALUE", help="A setting. Repeatable.")
    ] = None,
    unchecked: Annotated[bool, typer.Option("--unchecked", help="Skip the checks; for tests only.")] = False,
    workers: Workers = None,
    device: Device = "auto",
    ray: Ray = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the time and disk.")] = False,
) -> None:
    """Write one checked sample for each live video and method."""
    from uniattack_data.printing import forging, text

    settings: dict[str, dict[str, str]] = {}
    for name, value in assignments(typed, needs_owner=True):
        method, _, key = name.rpartition(".")
        settings.setdefault(method.lower(), {})[key.replace("-", "_")] = value
    result = uad.forge(
        methods,
        dataset,
        frames=frames,
        codec=codec.lower(),
        weights=weights or [],
        victims=victims or [],
        threshold=threshold,
        goal=goal.lower(),
        warm_start=warm_start,
        settings=settings,
        unchecked=unchecked,
        workers=workers,
        device=device,
        ray=ray,
        dry_run=dry_run,
    )
    if dry_run:
        text.say(f"{result.estimate}\nNext: the same command without --dry-run.")
        return
    forging.forged(result)
    text.next_step("protocols --out manifests/", dataset=dataset)
    raise typer.Exit(bool(result.failed))


@app.command()
def methods(
    name: Annotated[str | None, typer.Argument(help="Show this method's settings.")] = None,
    dataset: DatasetDir = DATASET,
) -> None:
    """List the methods, and what each lacks."""
    from uniattack_data.printing import forging, text

    forging.methods(uad.list_methods(dataset, name), name)
    text.next_step(f"forge --method {name or 'NAME'}", dataset=dataset)


@app.command()
def status(dataset: DatasetDir = DATASET) -> None:
    """Show what a dataset holds, and what to do next."""
    from uniattack_data.printing import forging

    forging.status(uad.status(dataset), dataset)
