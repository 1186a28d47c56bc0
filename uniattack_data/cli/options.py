"""The application, and the options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Build a checked, leak-free dataset of face attacks from your own videos.",
    context_settings={"max_content_width": 110},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DatasetDir = Annotated[Path, typer.Option(help="The dataset's folder.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Worker processes. [default: one a core, up to 16]")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Faces = Annotated[
    str | None,
    typer.Option(help="An insightface pack by name or folder, or mtcnn. [default: buffalo_l, else mtcnn]"),
]
Victims = Annotated[
    list[str] | None,
    typer.Option(
        "--victim", help="What to attack: pack, FILE.onnx or timm/NAME. Repeatable. [default: pack]"
    ),
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster, or on a new one with local.")
]
Weights = Annotated[list[Path] | None, typer.Option(help="A weights file, or a folder of them. Repeatable.")]
DATASET, MANIFESTS = Path("dataset"), Path("manifests")
