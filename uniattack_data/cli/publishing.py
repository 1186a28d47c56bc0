"""Commands that audit a build, report on it and export it."""

from pathlib import Path
from typing import Annotated

import typer

import uniattack_data as uad
from uniattack_data.cli.options import Workers, app

ItsDataset = Annotated[
    Path | None, typer.Option(help="The dataset's folder. [default: the one that the manifests name]")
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
    """Check manifests, ours or anyone's lists, for leaks, shortcuts and holes."""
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
