"""Tracking and forging, beside the loop that people write with insightface.

python -m benchmarks.speed.pipeline SOURCE PACK_FOLDER
"""

import argparse
import shutil
import tempfile
import warnings
from collections import deque
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import av
import cv2
import numpy as np

import uniattack_data as uad
from benchmarks.common import command, face_analysis, link_source, machine, seconds
from uniattack_data.faces.mesh_pack import find_mesh_pack, load_mesh_models
from uniattack_data.faces.packs import find_pack, load_models
from uniattack_data.faces.track import Follower, track_face
from uniattack_data.media.decode import read_frames
from uniattack_data.media.encode import LOSSLESS, Writer

FURTHER_METHODS = ("self-blend", "sim-print", "sim-replay")


def free_swapper() -> Any:
    """insightface's INSwapper around a network that costs nothing."""
    from insightface.model_zoo.inswapper import INSwapper

    swapper = INSwapper.__new__(INSwapper)
    swapper.session = SimpleNamespace(run=lambda names, inputs: [inputs["target"]])
    swapper.input_names, swapper.output_names = ["target", "source"], ["output"]
    swapper.input_size, swapper.input_mean, swapper.input_std = (128, 128), 0.0, 255.0
    swapper.emap = np.eye(512, dtype=np.float32)
    return swapper


def usual_loop(app: Any, clips: list[Path], out: Path) -> None:
    swapper = free_swapper()
    encoder, layout, options = LOSSLESS
    for clip in clips:
        with av.open(clip) as source, av.open(out, "w") as sink:
            video = source.streams.video[0]
            stream = sink.add_stream(encoder, rate=video.average_rate, options=dict(options))
            stream.cctx.width, stream.cctx.height = video.cctx.width, video.cctx.height
            stream.cctx.pix_fmt = layout
            for frame in source.decode(video):
                image = frame.to_ndarray(format="bgr24")
                for face in app.get(image)[:1]:
                    image = swapper.get(image, face, face)
                sink.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
            sink.mux(stream.encode())


def least_work(clips: list[Path], pack: Path, out: Path) -> None:
    """One decode, the face and its mesh, and one file that is read back. No swap, and no covers."""
    models, mesh = load_models(find_pack(str(pack))), load_mesh_models(find_mesh_pack(True, None)).mesh
    for clip in clips:
        follower, writer, fit = Follower(models), Writer(out, "lossless"), None
        for frame in read_frames(clip):
            face = follower.face_in(frame)
            fit = mesh.near(frame.image, fit.points) if fit else mesh.from_box(frame.image, face)
            writer.write(frame.image, frame)
        writer.close()
        deque(read_frames(out), maxlen=0)


def tracking(app: Any, clips: list[Path], pack: Path) -> None:
    models = load_models(find_pack(str(pack)))
    print("| Clip | `FaceAnalysis.get` ms | Ours ms | Ratio | Landmark error | Their jitter | Ours |")
    for clip in clips:
        frames = list(read_frames(clip))
        images = [cv2.cvtColor(frame.image, cv2.COLOR_RGB2BGR) for frame in frames]
        found: list[Any] = []
        theirs = seconds(found.extend, (app.get(image)[0].kps for image in images)) / len(frames)
        ours = seconds(track_face, frames, models) / len(frames)
        reference, track = np.array(found), track_face(frames, models).landmarks
        eyes = np.linalg.norm(reference[:, 0] - reference[:, 1], axis=-1).mean()
        offsets = (track - reference, np.diff(reference, 2, axis=0), np.diff(track, 2, axis=0))
        shares = " | ".join(f"{np.linalg.norm(offset, axis=-1).mean() / eyes:.1%}" for offset in offsets)
        name = "x".join(map(str, images[0].shape[1::-1]))
        print(f"| {name} | {1e3 * theirs:.0f} | {1e3 * ours:.1f} | {theirs / ours:.0f}x | {shares} |")


def forging(app: Any, clips: list[Path], pack: Path, work: Path) -> None:
    source = link_source(clips, work / "source")
    frames = sum(1 for clip in clips for _ in read_frames(clip))
    peer = seconds(usual_loop, app, clips, work / "peer.mov")

    def row(name: str, by_command: float, by_api: float) -> None:
        cells = (f"{1e3 * time / frames:.1f} | {peer / time:.1f}x" for time in (by_command, by_api))
        print(f"| {name} | {' | '.join(cells)} |")

    print(f"\nThe usual loop: {1e3 * peer / frames:.0f} ms a frame, over {frames} frames")
    floor = seconds(least_work, clips, pack, work / "floor.mov")
    print(f"The floor: {1e3 * floor / frames:.1f} ms a frame, {peer / floor:.1f}x")
    print("| Work | Command ms | Ratio | Python ms | Ratio |")
    api = work / "api"
    first = command("ingest", source, "--faces", pack, cwd=work)[0]
    first += command("forge", "--method", "landmark-swap", cwd=work)[0]
    row(
        "ingest, live and landmark-swap",
        first,
        seconds(uad.ingest, source, api, faces=str(pack)) + seconds(uad.forge, "landmark-swap", api),
    )
    for method in FURTHER_METHODS:
        row(
            f"{method}, added later",
            command("forge", "--method", method, cwd=work)[0],
            seconds(uad.forge, method, api),
        )
    for dataset in (work / "dataset", api):
        for method in FURTHER_METHODS:
            shutil.rmtree(dataset / "samples" / method)
    together = command("forge", *(f"--method={method}" for method in FURTHER_METHODS), cwd=work)[0]
    count = len(FURTHER_METHODS)
    row("each, the three in one forge", together / count, seconds(uad.forge, FURTHER_METHODS, api) / count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("pack", type=Path)
    parser.add_argument("--min-height", type=int, default=720)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    paths = sorted(arguments.source.glob("*/*"))
    clips = [path for path in paths if len(next(read_frames(path)).image) >= arguments.min_height]
    pack = arguments.pack.resolve()
    app = face_analysis(pack)
    print(machine())
    tracking(app, clips, pack)
    with tempfile.TemporaryDirectory() as work:
        forging(app, clips, pack, Path(work))


if __name__ == "__main__":
    main()
