"""Commands that audit a build, report on it and export it."""

from pathlib import Path
from typing import Annotated

import typer

import uniattack_data as uad
from uniattack_data.cli.options import DATASET, DatasetDir, Workers, app

ItsDataset = Annotated[
    Path | None, typer.Option(help="The dataset's folder. [default: the one that the manifests name]")
]
ItsManifests = Annotated[
    Path | None, typer.Option(help="The folder that protocols wrote. [default: the dataset's, or manifests]")
]


@app.command()
def audit(
    path: Annotated[
        Path | None, typer.Argument(help="Manifests, or a folder of `path label` lists. [default: manifests]")
    ] = None,
    dataset: ItsDataset = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Also write the result here.")] = None,
    root: Annotated[
        Path | None, typer.Option(help="Where the lists' paths start. [default: at or above the lists]")
    ] = None,
    identity: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="Reads a listed path, by groups named subject, donor and method."),
    ] = None,
    faces: Annotated[
        str | None, typer.Option(help="The pack whose recogniser compares people. [default: the dataset's]")
    ] = None,
    workers: Workers = None,
) -> None:
    """Check for leaks, shortcuts and holes. It reads our manifests, or anyone's lists."""
    from uniattack_data.printing import publishing, text

    result = uad.audit(
        path, dataset, json_file=json_file, root=root, identity=identity, faces=faces, workers=workers
    )
    publishing.audited(result)
    if not result.passed:
        text.say("Next: mend what failed, and audit again.")
    elif result.dataset:
        text.next_step("report", dataset=result.dataset)
    else:
        text.say(f"Next: {'give what the checks lack' if result.unchecked else 'train on these splits'}.")
    raise typer.Exit(not result.passed)


@app.command()
def report(
    dataset: DatasetDir = DATASET,
    out: Annotated[Path | None, typer.Option(help="The page. [default: DATASET/report.html]")] = None,
    manifests: ItsManifests = None,
    runs: Annotated[
        Path | None, typer.Option(help="The detectors' results. [default: runs, beside the manifests]")
    ] = None,
    people: Annotated[int, typer.Option(help="Rows of the contact sheet. 0 shows no faces.")] = 6,
    workers: Workers = None,
) -> None:
    """Show the build, its audit and its detectors on one page."""
    from uniattack_data.printing import publishing, text

    result = uad.report(dataset, out, manifests=manifests, runs=runs, people=people, workers=workers)
    publishing.reported(result)
    text.say("Next: open it in a browser; `uad-build export` packs the build for others.")


@app.command()
def export(
    format: Annotated[str, typer.Option(help="huggingface, or challenge (CVPR 2024).")] = "huggingface",
    out: Annotated[Path | None, typer.Option(help="Where it goes. [default: export/FORMAT]")] = None,
    manifests: ItsManifests = None,
    dataset: ItsDataset = None,
    protocols: Annotated[
        list[str] | None,
        typer.Option("--protocol", help="A name, or all. Repeatable. [default: the first; challenge: all]"),
    ] = None,
    runs: Annotated[
        list[Path] | None, typer.Option(help="A run, or a folder of runs, for the score file. Repeatable.")
    ] = None,
    attributes: Annotated[
        list[str] | None, typer.Option("--attribute", help="A subjects' attribute to include. Repeatable.")
    ] = None,
    name: Annotated[str, typer.Option(help="The title of the dataset card.")] = "face-attacks",
    licence: Annotated[str, typer.Option("--license", help="Such as cc-by-nc-4.0.")] = "",
    creator: Annotated[str, typer.Option(help="Who made the dataset.")] = "",
    url: Annotated[str, typer.Option(help="Where it will be published.")] = "",
) -> None:
    """Pack the build for Hugging Face or the challenge."""
    from uniattack_data.printing import publishing, text

    result = uad.export(
        format,
        out,
        manifests=manifests,
        dataset=dataset,
        protocols=protocols or (),
        runs=runs or (),
        attributes=attributes or (),
        name=name,
        licence=licence,
        creator=creator,
        url=url,
    )
    publishing.exported(result)
    if result.format == "challenge":
        text.say("Next: hand out phase1 and phase2, and keep answers to yourself.")
    else:
        text.say(f"Next: read its README.md, then datasets.load_dataset({str(result.out)!r}).")
