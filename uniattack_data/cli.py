"""The `uad-build` command: arguments only. Each command is one call into the package."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import uniattack_data as uad
from uniattack_data.errors import BuildError, is_disk_full

app = typer.Typer(
    help="Build a checked, leak-free dataset of face attacks from your own videos.",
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
DATASET, MANIFESTS = Path("dataset"), Path("manifests")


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
    from uniattack_data import printing

    result = uad.ingest(
        source, dataset, layout=layout, faces=faces, seed=seed, key_frames=key_frames, workers=workers
    )
    printing.ingested(result)
    printing.next_step("forge --method landmark-swap", dataset=dataset)
    raise typer.Exit(bool(result.failed))


@app.command()
def forge(
    methods: Annotated[list[str], typer.Option("--method", help="A method, a family or paper. Repeatable.")],
    dataset: DatasetDir = DATASET,
    frames: Annotated[int | None, typer.Option(help="Forge only this many frames of each video.")] = None,
    codec: Annotated[str, typer.Option(help="lossless, or h264 at CRF 18.")] = "lossless",
    victims: Victims = None,
    threshold: Annotated[float | None, typer.Option(help="The cosine at which a recogniser matches.")] = None,
    goal: Annotated[
        str, typer.Option(help="dodge: fail as the owner. impersonate: pass as the donor.")
    ] = "dodge",
    warm_start: Annotated[bool, typer.Option(help="Carry perturbations between key frames.")] = True,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="METHOD.KEY=VALUE", help="A setting. Repeatable.")
    ] = None,
    unchecked: Annotated[bool, typer.Option("--unchecked", help="Skip the checks; for tests only.")] = False,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Write one checked sample for each live video and method."""
    from uniattack_data import printing

    result = uad.forge(
        methods,
        dataset,
        frames=frames,
        codec=codec.lower(),
        victims=victims or [],
        threshold=threshold,
        goal=goal.lower(),
        warm_start=warm_start,
        settings=_settings(settings or []),
        unchecked=unchecked,
        workers=workers,
        device=device,
    )
    printing.forged(result)
    printing.next_step("protocols --out manifests/", dataset=dataset)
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
    from uniattack_data import printing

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
    printing.protocols(result)
    if not result.counts:
        raise BuildError("No protocol could be filled.")
    printing.next_step(f"train-detector --protocol {next(iter(result.counts))}", manifests=out)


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
    from uniattack_data import printing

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
    printing.trained([result])
    printing.say(f"Next: read {result.out / 'metrics.json'}, or train on another protocol.")


@app.command()
def run(
    source: Annotated[Path, typer.Argument(help="A folder of people, or a YAML recipe.")],
    dataset: Annotated[Path | None, typer.Option(help="The dataset's folder. [default: dataset]")] = None,
    manifests: Annotated[Path | None, typer.Option(help="Where manifests go. [default: manifests]")] = None,
    faces: Faces = None,
    victims: Victims = None,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Ingest, forge, write protocols and train. Run it again to resume."""
    from uniattack_data import printing

    result = uad.run(
        source,
        dataset,
        manifests=manifests,
        faces=faces,
        victims=victims or (),
        workers=workers,
        device=device,
        report=printing.stage,
    )
    printing.ran(result)
    printing.say("Next: look at the contact sheet, then train your own detector on the manifests.")
    raise typer.Exit(result.failed)


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Where everything goes.")] = Path("demo"),
    people: Annotated[int, typer.Option(min=6, help="How many people to draw.")] = 12,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Draw synthetic people, and run a whole build on them."""
    from uniattack_data import printing
    from uniattack_data.stages.demo import NOTICE

    printing.say(NOTICE)
    result = uad.demo(out, people=people, workers=workers, device=device, report=printing.stage)
    printing.ran(result)
    printing.next_step("run YOUR_FOLDER")
    raise typer.Exit(result.failed)


@app.command()
def methods(
    name: Annotated[str | None, typer.Argument(help="Show this method's settings.")] = None,
    dataset: DatasetDir = DATASET,
) -> None:
    """List the methods, and what each lacks."""
    from uniattack_data import printing

    printing.methods(uad.list_methods(dataset, name), name)
    printing.next_step(f"forge --method {name or 'NAME'}", dataset=dataset)


@app.command()
def status(dataset: DatasetDir = DATASET) -> None:
    """Show what a dataset holds, what failed, and what to do next."""
    from uniattack_data import printing

    printing.status(uad.status(dataset), dataset)


def _settings(assignments: list[str]) -> dict[str, dict[str, str]]:
    settings: dict[str, dict[str, str]] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        method, _, key = name.strip().rpartition(".")
        if not (equals and method and key):
            raise BuildError(f"--set {assignment} is not of the form METHOD.KEY=VALUE.")
        settings.setdefault(method.lower(), {})[key.replace("-", "_")] = value.strip()
    return settings


def main() -> None:
    try:
        app()
    except BuildError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if is_disk_full(error):
            sys.exit("Error: The disk is full: free some space and run the same command to go on.")
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.")
    except ImportError as error:
        if "libGL" not in str(error) and "libg" not in str(error):
            raise
        sys.exit("Error: OpenCV needs libGL and GLib: on Debian or Ubuntu, install libgl1 and libglib2.0-0.")
