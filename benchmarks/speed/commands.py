"""Time every command and its function, on a small input and on ten times as much, beside a peer or a floor.

python -m benchmarks.speed.commands [--pack PACK] [SOURCE ...]

With no sources it draws two. A ratio is the other's time over ours: above 1 we are faster than a peer, and 1
is the best possible against a floor. Against a command, the other side also pays for its imports.
"""

import argparse
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path

import uniattack_data as uad
from benchmarks.common import command, face_analysis, machine, seconds
from benchmarks.speed.command_peers import References
from uniattack_data.faces.packs import find_pack
from uniattack_data.runners.local import release_workers
from uniattack_data.store.dataset import Dataset

PEOPLE = {"small": 6, "tenfold": 60}
FRAMES, SIZE = 10, (288, 352)
METHODS = ("landmark-swap", "self-blend", "sim-print")
RUN = Path("runs/p1-resnet18-plain")
TABLE = Path("manifests/p1/test.csv")

Step = tuple[str, Callable[[], object], str, Callable[[], float]]


def steps(source: Path, pack: Path, other: References) -> Iterator[Step]:
    """Each command line, the same as a function, and what to hold them against."""
    flags = " ".join(f"--method {method}" for method in METHODS)
    scores, clips = [RUN / f"scores_{split}.csv" for split in ("dev", "test")], other.clips
    yield "ingest SOURCE --faces PACK", lambda: uad.ingest(source, faces=str(pack)), "peer", other.tracking
    yield f"forge {flags}", lambda: uad.forge(METHODS), "peer", lambda: len(METHODS) * other.swapping()
    yield "protocols", uad.protocols, "peer", other.cropping
    yield "audit", uad.audit, "floor", other.auditing
    yield (
        "train-detector --protocol p1 --model resnet18 --recipe plain --epochs 1",
        lambda: uad.train_detector("p1", model="resnet18", recipe="plain", epochs=1),
        "peer",
        other.training,
    )
    yield f"score --dev {scores[0]} --test {scores[1]}", lambda: uad.score(*scores), "peer", other.scoring
    yield "predict CLIPS", lambda: uad.predict(clips), "peer", other.predicting
    yield f"evaluate {RUN} {TABLE}", lambda: uad.evaluate(RUN, [TABLE]), "peer", other.evaluating
    recogniser = find_pack(str(pack)).recogniser.path
    yield (
        f"transferability {recogniser}",
        lambda: uad.transferability(recogniser),
        "floor",
        other.auditing,
    )
    yield "prune", uad.prune, "floor", other.reading_tables
    yield "report", uad.report, "floor", other.reading_pictures
    yield "export", uad.export, "floor", other.copying_crops
    yield "status", uad.status, "floor", other.reading_tables
    yield "methods", uad.list_methods, "floor", other.reading_tables
    yield "weights", uad.list_weights, "floor", other.reading_tables
    person = next(iter(Dataset("dataset").subjects()))
    yield (
        f"remove-subject {person} --yes",
        lambda: uad.remove_subject(person, confirm=bool),
        "floor",
        other.reading_tables,
    )


def measure(name: str, source: Path, pack: Path, work: Path) -> None:
    other = References(face_analysis(pack), sorted(source.glob("*/*")), work / "scratch")
    meanings = {"SOURCE": [source], "PACK": [pack], "CLIPS": other.clips}
    for folder in ("command", "python", "scratch"):
        (work / folder).mkdir(parents=True)
    with chdir(work / "python"):
        for line, function, kind, reference in steps(source, pack, other):
            words = [word for typed in line.split() for word in meanings.get(typed, [typed])]
            # Audit may find look-alikes, and forge a sample that fails its check.
            by_command, peak = command(*words, cwd=work / "command", check=words[0] not in ("audit", "forge"))
            by_function = seconds(function)
            release_workers()
            theirs = reference()
            started = theirs + other.start_up(words[0])
            print(
                f"| `{words[0]}` | {name} | {by_command:.2f} | {by_function:.2f} | {peak:.0f} "
                f"| {kind} | {started / by_command:.2f} | {theirs / by_function:.2f} |",
                flush=True,
            )
    shutil.rmtree(work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, nargs="*")
    parser.add_argument("--pack", default="buffalo_l", help="An insightface pack, by name or folder.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    pack = Path(find_pack(arguments.pack).detector.path).parent
    with tempfile.TemporaryDirectory() as folder:
        sources = {path.name: path.resolve() for path in arguments.sources}
        for name, people in ({} if sources else PEOPLE).items():
            uad.draw_people(sources.setdefault(name, Path(folder, name)), people, frames=FRAMES, size=SIZE)
        print(
            machine(),
            "| Command | Input | Command, s | Python, s | Peak MB | Against | Ratios | |",
            sep="\n",
        )
        for name, source in sources.items():
            measure(name, source, pack, Path(folder, "work"))
        for line in ("--help", "demo", "run demo.yaml"):
            if line.startswith("run"):
                shutil.copy(Path(uad.__file__).parent / "stages" / "pipeline" / "demo.yaml", folder)
            took, peak = command(*line.split(), cwd=Path(folder))
            print(f"| `{line}` | | {took:.2f} | | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
