"""Give the commands' functions seeded damaged files, under a cap on memory and time.

python -m benchmarks.robustness.damage --pack PACK [--files 500]

A fault is any error but a BuildError, a failed row whose reason is a bare exception, a cut-off file taken as
whole, or an ok row that its video does not bear out. A hang ends the program.
"""

import argparse
import faulthandler
import random
import resource
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import av
import cv2
import psutil
import torch

import uniattack_data as uad
from uniattack_data.faces.packs import find_pack
from uniattack_data.media.decode import read_frames
from uniattack_data.stages.pipeline.recipe import read_recipe
from uniattack_data.weights.checkpoints import read_checkpoint

SECONDS_A_FILE, MORE_MEMORY = 60, 4e9
VIDEOS = {
    "mp4": "libx264",
    "mov": "mjpeg",
    "mkv": "libx264",
    "webm": "libvpx",
    "avi": "mpeg4",
    "ts": "libx264",
}
IMAGES = ("jpg", "png", "bmp", "tif", "webp")
HARMS = ("cut", "flip", "header", "zero", "drop", "repeat")


def harmed(data: bytes, harm: str, rng: random.Random) -> bytes:
    at, length, changed = rng.randrange(len(data)), rng.randint(1, 1 + len(data) // 8), bytearray(data)
    if harm in ("flip", "header"):
        for _ in range(rng.randint(1, 12)):
            changed[rng.randrange(len(data) if harm == "flip" else min(len(data), 400))] = rng.randrange(256)
    elif harm == "cut":
        del changed[at:]
    else:
        part = data[at : at + length]
        changed[at : at + length] = {"zero": bytes(len(part)), "drop": b"", "repeat": 2 * part}[harm]
    return bytes(changed)


def write_media(clip: Path) -> list[Path]:
    images = [frame.image for frame in read_frames(clip)]
    for suffix, codec in VIDEOS.items():
        with av.open(f"whole.{suffix}", "w", container_options={"movflags": "faststart"}) as out:
            stream = out.add_stream(codec, rate=25)
            stream.cctx.height, stream.cctx.width = images[0].shape[:2]
            stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            for image in (*map(av.VideoFrame.from_ndarray, images), None):
                out.mux(stream.encode(image))
    for suffix in IMAGES:
        cv2.imwrite(f"whole.{suffix}", images[0][..., ::-1])
    return [Path(f"whole.{suffix}") for suffix in (*VIDEOS, *IMAGES)]


def ingest_and_forge(path: Path, pack: Path) -> None:
    source = Path(tempfile.mkdtemp(dir="."))
    for person, clip in (("whole", Path("source/drawn-0001/talking.mp4")), ("damaged", path)):
        (source / "people" / person).mkdir(parents=True)
        shutil.copy(clip, source / "people" / person)
    (source / "people" / "subjects.csv").write_text("subject,split\nwhole,train\ndamaged,train\n")
    videos = uad.ingest(source / "people", source / "dataset", faces=str(pack), workers=1).videos
    (video,) = (video for video in videos if video.subject == "damaged")
    samples = uad.forge("live", source / "dataset", workers=1).samples if video.status == "ok" else []
    for row in (video, *(sample for sample in samples if sample.subject == "damaged")):
        assert not row.reason.partition(":")[0].endswith(("Error", "error")), row.reason
        if row.status == "failed":
            raise uad.BuildError(row.reason)
        assert row.n_frames == sum(1 for _ in read_frames(row.path))


def readers(pack: Path) -> dict[str, dict[Path, Callable[[Path], object]]]:
    """Whole files of each kind, with what reads them."""
    uad.draw_people("source", 6, frames=6, size=(128, 128), workers=1)
    uad.ingest("source", faces=str(pack), key_frames=2, workers=1)
    uad.forge("self-blend", workers=1)
    uad.protocols(crop_size=32, workers=1)
    run = uad.train_detector("p1", model="test_resnet", pretrained=False, epochs=1, device="cpu").out
    media = dict.fromkeys(
        write_media(Path("source/drawn-0000/talking.mp4")), lambda p: ingest_and_forge(p, pack)
    )
    lines = (f"live/africa/AF-{n:03}/real.rssdk/color/0001.jpg 0\n" for n in range(20))
    Path("lists").mkdir()
    for split in ("train", "test"):
        Path(f"lists/p1_{split}.txt").write_text("".join(next(lines) for _ in range(10)))
    Path("recipe.yaml").write_text(
        "source: source\nforge:\n  methods: [self-blend]\n  frames: 5\ntrain: {epochs: 2}\n"
    )
    for name, zipped in (("zipped.pth", True), ("legacy.pth", False)):
        torch.save(torch.nn.Linear(8, 8).state_dict(), name, _use_new_zipfile_serialization=zipped)
    Path("pack").mkdir()
    shutil.copyfile(find_pack(str(pack)).detector.path, "pack/detector.onnx")
    return {
        "videos": {path: read for path, read in media.items() if path.suffix[1:] in VIDEOS},
        "images": {path: read for path, read in media.items() if path.suffix[1:] in IMAGES},
        "lists": {
            Path("lists/p1_test.txt"): lambda path: uad.audit("lists"),
            Path("source/subjects.csv"): lambda path: uad.ingest("source", "other", dry_run=True),
            Path("recipe.yaml"): read_recipe,
            run / "scores_test.csv": lambda path: uad.score(run / "scores_dev.csv", path),
            Path("manifests/p1/test.csv"): lambda path: uad.audit("manifests", workers=1),
            Path("manifests/index.json"): lambda path: uad.audit("manifests", workers=1),
            Path("dataset/samples.json"): lambda path: uad.status(),
            Path("dataset/catalogue.json"): lambda path: uad.status(),
        },
        "checkpoints": {
            run / "detector.safetensors": lambda path: uad.predict("whole.png", path, device="cpu"),
            Path("zipped.pth"): read_checkpoint,
            Path("legacy.pth"): read_checkpoint,
            Path("pack/detector.onnx"): lambda path: uad.ingest(
                "source", tempfile.mkdtemp(dir="."), faces="pack", workers=1
            ),
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pack", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--files", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments, tally, faults = parser.parse_args(), Counter(), []
    rng = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        kinds = readers(arguments.pack)
        cap = int(psutil.Process().memory_info().vms + MORE_MEMORY)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for number in range(arguments.files):
            kind, harm = list(kinds)[number % len(kinds)], rng.choice(HARMS)
            path, read = rng.choice(list(kinds[kind].items()))
            whole = path.read_bytes()
            path.write_bytes(harmed(whole, harm, random.Random(rng.random())))
            faulthandler.dump_traceback_later(SECONDS_A_FILE, exit=True)
            try:
                read(path)
                assert harm != "cut" or kind == "lists", "A cut-off file was taken as whole."
                tally[kind, "read"] += 1
            except uad.BuildError:
                tally[kind, "refused"] += 1
            except Exception as error:
                faults.append(f"{number}: {path.name}, {harm}: {error!r:.200}")
            path.write_bytes(whole)
    faulthandler.cancel_dump_traceback_later()
    print(dict(sorted(tally.items())), f"{len(faults)} faults", *faults, sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
